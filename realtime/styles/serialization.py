"""Render settings as JSON values, keyed by the keywords of `Stylizer`. Presets and remote control share this form."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import expand_path
from brushcam.core.validation import check_path
from brushcam.masks.modes import MASK_MODES
from brushcam.masks.providers import MaskSource
from brushcam.styles.library import list_user_styles
from brushcam.styles.settings import CHANGE_KEYS, SETTINGS
from brushcam.styles.style import NO_STYLE, Style
from brushcam.styles.timeline import StyleTimeline

_WEIGHT_DIGITS = 6


class SettingsOwner(Protocol):
    """The part of `Stylizer` that holds the render settings."""

    timeline: StyleTimeline

    @property
    def mask(self) -> MaskSource | None: ...


def serialize_settings(stylizer: SettingsOwner) -> dict[str, Any]:
    """Return `CHANGE_KEYS`, with a name or an absolute path for each style and the mask.

    Raises `InvalidArgumentError` if a style or the mask has neither, such as an array.
    """
    settings = stylizer.timeline.final_settings
    weights = settings.style.blend_weights
    return {
        "style": [_serialize_style(style) for style in settings.style.blended_styles or [settings.style]],
        "weights": weights and [round(weight, _WEIGHT_DIGITS) for weight in weights],
        **settings.to_values(),
        "mask": _serialize_mask(stylizer.mask),
    }


def validate_settings(values: Any) -> dict[str, Any]:
    """Return all of `CHANGE_KEYS`, with defaults for those that `values` omits. Raises `InvalidArgumentError`.

    No style or mask is loaded, so their files may be missing.
    """
    if not isinstance(values, Mapping):
        raise InvalidArgumentError(f"settings must be an object, not {values!r:.60}")
    if unknown_keys := values.keys() - set(CHANGE_KEYS):
        raise InvalidArgumentError(f"unknown key {min(unknown_keys)!r:.60}: the settings are {'/'.join(CHANGE_KEYS)}")
    styles, weights, mask = (values.get(key) for key in ("style", "weights", "mask"))
    if not (isinstance(styles, list) and styles):
        raise InvalidArgumentError(f"style must be a list of names and paths, not {styles!r:.60}", "style")
    for style in styles:
        check_path("style", style)
    if not isinstance(weights, list | None):
        raise InvalidArgumentError(f"weights must be a list of numbers, not {weights!r:.60}", "weights")
    if mask is not None:
        check_path("mask", mask)
    scalars = {
        name: setting.validate_value(values.get(name, setting.default))
        for name, setting in SETTINGS.items()
        if name != "mask"  # which here may also be a path
    }
    return {"style": styles, "weights": weights, "mask": mask, **scalars}


def omit_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` without the entries of `SETTINGS` that have their default."""
    return {key: value for key, value in values.items() if key not in SETTINGS or value != SETTINGS[key].default}


def _serialize_style(style: Style) -> str:
    if style.blended_styles:
        raise InvalidArgumentError(f"the style {style.name} is a blend inside a blend, which cannot be stored")
    if style.files:
        user_file = list_user_styles().get(style.name)
        is_shadowed = style.name == NO_STYLE or style.name in style.model.manifest.builtin_vectors
        is_user_style = user_file is not None and style.files == (user_file.resolve(),)
        return style.name if is_user_style and not is_shadowed else str(style.files[0])
    if style.name != NO_STYLE and style.name not in style.model.manifest.builtin_vectors:
        raise InvalidArgumentError("a style that is an array or a PIL image cannot be stored: give its file")
    return style.name


def _serialize_mask(mask: MaskSource | None) -> str | None:
    if mask is None or (isinstance(mask, str) and mask in MASK_MODES):
        return mask
    if not isinstance(mask, str | os.PathLike):
        raise InvalidArgumentError("a mask that is an array, a PIL image or a provider cannot be stored: give its file")
    return str(expand_path(mask).absolute())
