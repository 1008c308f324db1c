"""Making a setting follow a sound's loudness."""

from dataclasses import replace
from typing import Protocol

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Frame
from brushcam.styles.settings import RenderSettings, mix_settings


class Loudness(Protocol):
    def get_level(self, band: str, frame: Frame) -> float:
        """Return the loudness at `frame` in 0..1. `band` is a value of the setting `react_band`."""


def apply_loudness(settings: RenderSettings, loudness: Loudness | None, frame: Frame) -> RenderSettings:
    """Return the settings to render `frame` with. Raises `InvalidArgumentError` if they react and there is no sound."""
    if settings.react is None or (settings.is_still and loudness is None):
        return settings
    if loudness is None:
        raise InvalidArgumentError("these frames have no sound for react to follow", "react")
    level = loudness.get_level(settings.react_band, frame)
    return mix_settings(
        [(_scale_setting(term, settings.react, level), weight) for term, weight in settings.list_terms()]
    )


def _scale_setting(settings: RenderSettings, field_name: str, level: float) -> RenderSettings:
    """The setting's own value is the one at level 1."""
    value, floor = getattr(settings, field_name), settings.react_floor
    if field_name == "strength":  # `none` in a blend weakens the style further
        floor /= min((style.strength for style in settings.list_region_styles() if style.strength), default=1)
    return replace(settings, **{field_name: value - (1 - level) * max(0, value - floor)})
