"""`StudioSettings`: the values of the studio's controls."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.validation import check_number
from brushcam.live.sources import DEMO_SOURCE
from brushcam.styles.catalog import DEFAULT_STYLE
from brushcam.styles.settings import SETTINGS

BROWSER_SOURCE = "browser"
SLIDER_RANGES = {
    "blend": (0.0, 1.0),
    **{name: (setting.minimum, setting.maximum) for name, setting in SETTINGS.items() if setting.value_type is float},
}
SOURCE_PATTERN = re.compile(f"{DEMO_SOURCE}|{BROWSER_SOURCE}|[0-9]{{1,4}}")  # a page must not name a file or a URL
_WEIGHT_DIGITS = 6
_RENDER_SETTINGS = {name: setting for name, setting in SETTINGS.items() if name != "mask"}  # it may be a path here


@dataclass(frozen=True)
class StudioSettings:
    """The field names, with those of `render_values`, are the keys of `studio.json` and of the page's controls."""

    source: str = DEMO_SOURCE  # or `BROWSER_SOURCE`, or a camera's index
    style: str = DEFAULT_STYLE  # a name, or an absolute path from a preset or the command line; likewise `second`
    second: str | None = None
    blend: float = 0.5  # the weight of `second`
    mask: str | None = None  # `person`, `background` or an absolute path
    separate: bool = True  # whether a mask gives `second` the other region, instead of blending it
    mirror: bool = False
    render_values: Mapping[str, Any] = field(
        default_factory=lambda: {name: setting.default for name, setting in _RENDER_SETTINGS.items()}
    )

    @property
    def style_names(self) -> list[str]:
        return [self.style, self.second] if self.second else [self.style]

    @property
    def has_two_regions(self) -> bool:
        """Whether `second` has a region of its own."""
        return bool(self.second and self.mask and self.separate)

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        render_values = values.pop("render_values")
        return values | render_values

    def apply_changes(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes`, which are JSON values. Raises `InvalidArgumentError`.

        It checks types and ranges, but not whether a style or a mask exists.
        """
        values = {key: _validate_value(key, value) for key, value in changes.items()}
        render_values = {name: values.pop(name, value) for name, value in self.render_values.items()}
        return replace(self, **values, render_values=render_values)

    def to_live_values(self) -> dict[str, Any]:
        """Return the render settings in the form of `LiveSettings.get_values`."""
        is_blend = self.second and not self.has_two_regions
        weights = [round(1 - self.blend, _WEIGHT_DIGITS), self.blend] if is_blend else None
        return {"style": self.style_names, "weights": weights, "mask": self.mask, **self.render_values}

    def merge_live_values(self, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_live_values`, for the first two styles. A field that `values` leave open is kept."""
        style, *other_styles = values["style"]
        render_values = {name: values[name] for name in _RENDER_SETTINGS}
        settings = replace(self, style=style, second=None, mask=values["mask"], render_values=render_values)
        if not other_styles:
            return settings
        settings = replace(settings, second=other_styles[0])
        if weights := values["weights"]:
            return replace(settings, blend=weights[1], separate=self.separate and not settings.mask)
        return replace(settings, separate=True, blend=self.blend if settings.mask else 1 / len(values["style"]))


def format_style_label(name: str) -> str:
    """Return what the page calls a style's name or absolute path."""
    return Path(name).stem if Path(name).is_absolute() else name


def _validate_value(key: str, value: Any) -> Any:
    if key in _RENDER_SETTINGS:
        return SETTINGS[key].validate_value(value)
    match key, value:
        case "blend", _:
            return check_number(key, value, *SLIDER_RANGES[key])
        case "source", str() if SOURCE_PATTERN.fullmatch(value):
            return value
        case "style" | "second" | "mask", str() if value:
            return value
        case ("second" | "mask", None) | ("mirror" | "separate", bool()):
            return value
    raise InvalidArgumentError(f"{key} cannot be {value!r}")
