"""`SettingsStore`: the studio's settings in `studio.json`."""

import json
import logging
from contextlib import suppress
from dataclasses import replace

from brushcam.core.directories import create_data_directory, get_data_directory
from brushcam.core.errors import InvalidArgumentError, wrap_errors
from brushcam.core.files import write_atomically
from brushcam.core.versions import check_format_version
from brushcam.studio.settings import StudioSettings
from brushcam.styles.settings import SETTINGS
from brushcam.styles.style import NO_STYLE

FORMAT_VERSION = 1
_FILE_NAME = "studio.json"
_MIN_RESTORED_STRENGTH = 0.25  # below this the output is close to the raw source

logger = logging.getLogger(__name__)


class SettingsStore:
    """Writes the file only when the settings have changed."""

    def __init__(self) -> None:
        self._stored_settings: StudioSettings | None = None

    def load_settings(self, defaults: StudioSettings) -> StudioSettings:
        """A value that is missing or invalid is taken from `defaults`. No style is loaded.

        Raises `BrushcamError` if the file is damaged or has a newer format.
        """
        settings = defaults
        path = get_data_directory() / _FILE_NAME
        if path.exists():
            with wrap_errors(f"{path} is damaged; delete it to restore the defaults", ValueError, KeyError, TypeError):
                document = json.loads(path.read_bytes())
                check_format_version(path, document["version"], FORMAT_VERSION)
                values = dict(document["settings"])
            for key, value in values.items():
                with suppress(InvalidArgumentError):
                    settings = settings.apply_changes({key: value})
        self._stored_settings = _hide_raw_source(settings, defaults.style)
        return self._stored_settings

    def save_settings(self, settings: StudioSettings) -> None:
        """Raises `BrushcamError` if the file cannot be written."""
        if settings != self._stored_settings:
            with write_atomically(create_data_directory() / _FILE_NAME, overwrite=True) as temporary_path:
                temporary_path.write_text(json.dumps({"version": FORMAT_VERSION, "settings": settings.to_dict()}))
            self._stored_settings = settings


def _hide_raw_source(settings: StudioSettings, default_style: str) -> StudioSettings:
    """The bare view and the virtual camera start unattended, so a saved value must not expose the whole camera."""
    has_strength_floor = settings.render_values["react"] == "strength"
    for name, label in {"alpha": "strength", **({"react_floor": "floor"} if has_strength_floor else {})}.items():
        if (value := settings.render_values[name]) < _MIN_RESTORED_STRENGTH:
            default = SETTINGS[name].default
            logger.info("the saved %s of %g would show the raw source, so it is reset to %g", label, value, default)
            settings = settings.apply_changes({name: default})
    strength = settings.render_values["alpha"] * _compute_style_weight(settings)
    if strength < _MIN_RESTORED_STRENGTH and default_style != NO_STYLE:
        logger.info("the saved style %s would show the raw source, so it is reset to %s", NO_STYLE, default_style)
        settings = replace(settings, style=default_style, second=None)
    person_strength = settings.render_values["person_alpha"]
    if (
        person_strength is not None
        and person_strength * _compute_style_weight(settings) < _MIN_RESTORED_STRENGTH
        and _has_raw_background(settings)
    ):
        logger.info("the saved strength on people of %g would show the raw source, so it is reset", person_strength)
        settings = settings.apply_changes({"person_alpha": None})
    return settings


def _has_raw_background(settings: StudioSettings) -> bool:
    """Return whether a `MaskMode` leaves the background unstylized."""
    if not (settings.second and settings.separate):
        return settings.mask == "person"
    return (settings.mask, NO_STYLE) in (("background", settings.style), ("person", settings.second))


def _compute_style_weight(settings: StudioSettings) -> float:
    """Return the total weight of the styles other than `none`. With a style for each region, it is 1 or 0."""
    weights = settings.to_live_values()["weights"] or [1, 1]
    entries = zip(settings.style_names, weights, strict=False)
    return min(1, sum(weight for name, weight in entries if name != NO_STYLE))
