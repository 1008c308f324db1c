"""The render settings, defined once. The Python keywords, the CLI options and the studio derive from `SETTINGS`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.validation import check_boolean, check_number
from brushcam.imaging.resize import DEFAULT_SHORT_EDGE, MAX_SHORT_EDGE, MIN_SHORT_EDGE, STREAM_SHORT_EDGE
from brushcam.masks.modes import MASK_NAMES, NO_MASK, Mask
from brushcam.masks.providers import MaskProvider
from brushcam.media.audio.loudness import BANDS
from brushcam.styles.style import Style


@dataclass(frozen=True)
class Setting:
    """One single-valued field of `RenderSettings`."""

    field_name: str
    public_name: str  # the Python keyword and the studio's key; with dashes, the CLI option
    value_type: type
    description: str
    minimum: float = 0
    maximum: float = 1
    choices: tuple[str, ...] = ()  # of a str
    is_switch: bool = False  # a float whose 0 and 1 are False and True

    @property
    def default(self) -> Any:
        return vars(RenderSettings)[self.field_name]

    def validate_value(self, value: Any) -> Any:
        """Return `value` as `value_type`, or None if that is the default. Raises `InvalidArgumentError`."""
        if value is None and self.default is None:
            return None
        if self.choices:
            if not (isinstance(value, str) and value in self.choices):
                raise InvalidArgumentError(
                    f"{self.public_name} must be {'/'.join(self.choices)}, not {value!r:.60}", self.public_name
                )
            return None if value == NO_MASK else value
        if self.is_switch and not isinstance(value, bool | np.bool):
            amount = check_number(self.public_name, value, 0, 1)
            return bool(amount) if amount.is_integer() else amount
        if self.value_type is not bool and not self.is_switch:
            return check_number(self.public_name, value, self.minimum, self.maximum, self.value_type is int)
        return check_boolean(self.public_name, value)


_SIZE_DESCRIPTION = (
    "The short side to stylize at: smaller is faster, with bolder strokes. "
    f"By default, up to {DEFAULT_SHORT_EDGE} for an image and {STREAM_SHORT_EDGE} for a video, with the same strokes."
)
_PRESERVE_COLOR_DESCRIPTION = "Keep each object's own color, and stylize only brightness: fully, or by this amount."
_REACT_CHOICES = ("none", "strength", "texture")  # fields of `RenderSettings`
SETTINGS = {
    setting.public_name: setting
    for setting in (
        Setting("strength", "alpha", float, "Strength."),
        Setting("texture", "texture", float, "How much of the style image's own brushwork is laid on."),
        Setting("person_strength", "person_alpha", float, "Strength on people, if it is to differ."),
        # Only the names: a value from a page or a remote control must not open a file. `load_mask` takes the rest.
        Setting("mask", "mask", str, "The part that the first style applies to.", choices=MASK_NAMES),
        Setting("preserve_color", "preserve_color", float, _PRESERVE_COLOR_DESCRIPTION, is_switch=True),
        Setting("person_color", "person_color", float, "How much of their own color people keep."),
        Setting("match_color", "match_color", bool, "Move the style's palette to the scene's."),
        Setting("short_edge", "size", int, _SIZE_DESCRIPTION, MIN_SHORT_EDGE, MAX_SHORT_EDGE),
        Setting("temporal_smoothing", "steady", float, "Temporal smoothing, which reduces flicker."),
        Setting("react", "react", str, "The setting that follows the sound's loudness.", choices=_REACT_CHOICES),
        Setting("react_band", "react_band", str, "The part of the sound that it follows.", choices=tuple(BANDS)),
        Setting("react_floor", "react_floor", float, "That setting's value in silence. Lower shows the raw source."),
    )
}
CHANGE_KEYS = ("style", "weights", *SETTINGS)  # of a keyframe or a preset
SOUND_SETTINGS = ("react", "react_band", "react_floor")
SETTING_ALIASES = {"strength": "alpha"}  # for options and timelines: editors read alpha as transparency


@dataclass(frozen=True)
class RenderSettings:
    """How one frame is stylized. Raises `InvalidArgumentError` for a value that `SETTINGS` does not allow."""

    style: Style
    strength: float = 1.0
    preserve_color: float = False
    short_edge: int | None = None  # of the inference size; None is the frame's own, up to the model's default
    temporal_smoothing: float = 0.7
    mask: Mask | None = None
    person_strength: float | None = None  # None leaves people as `strength` and `mask` have them
    match_color: bool = False
    texture: float = 1.0
    react: str | None = None
    react_band: str = "all"
    react_floor: float = 0.3
    person_color: float = 0.0
    # These two change only the default inference size, never the texture layer. `Stylizer` sets them for each frame.
    is_still: bool = False
    max_short_edge: int | None = None

    def __post_init__(self) -> None:
        for name, value in self.to_values().items():
            if value is not None or name != "mask":  # a provider has no value to validate
                object.__setattr__(self, SETTINGS[name].field_name, SETTINGS[name].validate_value(value))

    def list_terms(self) -> list[tuple[RenderSettings, float]]:
        """Return the settings whose outputs are mixed, with weights that sum to 1."""
        return [(self, 1.0)]

    def list_region_styles(self) -> Sequence[Style]:
        return [self.style] if self.mask is None else self.style.get_region_styles()

    @property
    def person_region_index(self) -> int | None:
        """The index of the people's style in `Style.get_region_styles`, if the mask is a `MaskMode`."""
        if not isinstance(self.mask, str):
            return None
        return 0 if self.mask == "person" else len(self.style.get_region_styles()) - 1

    @property
    def effective_person_strength(self) -> float:
        """`person_strength`, or else the strength that people have without it."""
        if self.person_strength is not None:
            return self.person_strength
        index = self.person_region_index
        return self.strength if index is None or self.style.get_region_styles()[index].strength else 0

    def to_values(self) -> dict[str, Any]:
        """Return the JSON value of each of `SETTINGS`. A mask that is not a `MaskMode` has none, so it is None."""
        values = {name: vars(self)[setting.field_name] for name, setting in SETTINGS.items()}
        return values | {"mask": None} if isinstance(self.mask, MaskProvider) else values


@dataclass(frozen=True)
class CrossFade(RenderSettings):
    """One moment of a fade between settings that divide the frame differently. Its own fields are the first term's."""

    terms: tuple[tuple[RenderSettings, float], ...] = ()

    def list_terms(self) -> list[tuple[RenderSettings, float]]:
        return list(self.terms)


def mix_settings(terms: Sequence[tuple[RenderSettings, float]]) -> RenderSettings:
    """The inverse of `RenderSettings.list_terms`."""
    return terms[0][0] if len(terms) == 1 else CrossFade(**vars(terms[0][0]), terms=tuple(terms))


def needs_segmentation(fields: Mapping[str, Any]) -> bool:
    """`fields` are any of the fields of `RenderSettings`, by name."""
    has_person_setting = fields.get("person_strength") is not None or bool(fields.get("person_color"))
    return has_person_setting or isinstance(fields.get("mask"), str)
