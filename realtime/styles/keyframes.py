"""Validating keyframes as users write them, and loading their styles and masks."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypedDict
from weakref import WeakValueDictionary

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import expand_path
from brushcam.core.times import Time, check_time
from brushcam.masks.modes import MASK_NAMES, Mask, load_mask
from brushcam.masks.providers import MaskProvider, MaskSource
from brushcam.styles.cache import StyleCache
from brushcam.styles.presets import load_preset, omit_overridden
from brushcam.styles.settings import CHANGE_KEYS, SETTING_ALIASES, SETTINGS
from brushcam.styles.style import Style
from brushcam.styles.timeline import Keyframe

_loaded_masks = WeakValueDictionary[Hashable, MaskProvider]()


class SettingChanges(TypedDict, total=False):
    """The keywords of `Stylizer.fade_to` that change a setting other than the style."""

    alpha: float
    texture: float
    person_alpha: float | None
    person_color: float
    preserve_color: float
    match_color: bool
    mask: MaskSource | None
    size: int | None
    steady: float
    react: str | None
    react_band: str
    react_floor: float


def load_changes(values: Mapping[str, Any], previous_style: Style, cache: StyleCache) -> dict[str, Any]:
    """Convert `CHANGE_KEYS` to fields of `RenderSettings`. `weights` alone apply to the blend `previous_style`."""
    changes: dict[str, Any] = {}
    for key, value in values.items():
        name = SETTING_ALIASES.get(key, key)
        if name not in CHANGE_KEYS:
            raise InvalidArgumentError(f"unknown key {key!r:.60}: the settings are {'/'.join(CHANGE_KEYS)}")
        if name != key and name in values:
            raise InvalidArgumentError(f"{key} is another name for {name}: give only one")
        if name == "mask":
            changes[name] = _load_shared_mask(value, cache)
        elif name in SETTINGS:
            changes[SETTINGS[name].field_name] = SETTINGS[name].validate_value(value)
    if "style" in values or "weights" in values:
        sources = values.get("style", previous_style.blended_styles or previous_style)
        changes["style"] = cache.load_blend(sources, values.get("weights"))
    if not changes:
        raise InvalidArgumentError(f"no setting is changed: give one of {'/'.join(CHANGE_KEYS)}")
    return changes


def load_keyframes(entries: Any, default_fade: Time, style: Style, cache: StyleCache) -> list[Keyframe]:
    """Each entry has `at`, may have `fade`, and has changes or a `preset`. `style` precedes the first.

    Raises `BrushcamError`.
    """
    if not (isinstance(entries, Sequence) and all(isinstance(entry, Mapping) for entry in entries)):
        raise InvalidArgumentError(f"timeline must be a path or a list of dicts, not {entries!r:.60}", "timeline")
    keyframes = []
    for number, entry in enumerate(entries, 1):
        values = dict(entry)
        try:
            if "at" not in values:
                raise InvalidArgumentError("the key 'at', which is its time, is missing")
            at, fade = check_time("at", values.pop("at")), check_time("fade", values.pop("fade", default_fade))
            changes = load_changes(_expand_preset(values), style, cache)
        except BrushcamError as error:
            raise type(error)(f"keyframe {number}: {error}") from error
        style = changes.get("style", style)
        keyframes.append(Keyframe.from_times(at, fade, changes))
    return keyframes


def _expand_preset(values: dict[str, Any]) -> dict[str, Any]:
    if "preset" not in values:
        return values
    preset = load_preset(values.pop("preset"))
    return omit_overridden(preset, [SETTING_ALIASES.get(key, key) for key in values]) | values


def _load_shared_mask(source: Any, owner: StyleCache) -> Mask | None:
    """The keyframes of one stylizer share a file's mask, until the file changes. A video mask serves one stream."""
    if not isinstance(source, str | os.PathLike) or source in MASK_NAMES:
        return load_mask(source)
    path = expand_path(source).absolute()
    try:
        status = (path if path.exists() else path.parent).stat()  # a sequence changes with its directory
    except OSError, ValueError:
        return load_mask(source)
    key = owner, path, status.st_mtime_ns, status.st_size
    mask = _loaded_masks.get(key) or load_mask(source)
    assert isinstance(mask, MaskProvider)
    _loaded_masks[key] = mask
    return mask
