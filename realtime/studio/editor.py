"""`SettingsEditor`: changes the settings and the user's styles for the page, and replaces a style that fails."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from brushcam.core.errors import BrushcamError, InvalidArgumentError, format_error
from brushcam.engine.stylizer import Stylizer
from brushcam.live.controller import LiveController
from brushcam.live.sources import DEMO_SOURCE
from brushcam.masks.modes import MASK_MODES
from brushcam.models.archive import is_tuned_file
from brushcam.studio.settings import StudioSettings, format_style_label
from brushcam.studio.store import SettingsStore
from brushcam.styles.catalog import DEFAULT_STYLE
from brushcam.styles.presets import rename_preset_style
from brushcam.styles.style import NO_STYLE

_FADED_KEYS = {"style", "second", "mask", "separate"}


class SettingsEditor:
    """`live` owns the render settings, since remote control changes them too. Any thread may call this.

    `show_notice` receives each fallback. Every method raises `BrushcamError`, and then changes nothing.
    """

    def __init__(self, live: LiveController, stylizer: Stylizer, show_notice: Callable[[str], None]) -> None:
        self._live = live
        self._library = live.library
        self._stylizer = stylizer
        self._show_notice = show_notice
        self._lock = threading.RLock()
        self._store = SettingsStore()
        self._settings = StudioSettings()  # supplies the fields that `live` does not hold

    @property
    def source(self) -> str:
        return self._settings.source

    def restore_settings(self, given_values: Mapping[str, Any]) -> None:
        """Apply the stored settings, and over them `given_values`, which have keys of `LiveSettings.get_values`."""
        default_style = self._find_default_style()
        settings = self._store.load_settings(StudioSettings(style=default_style))
        if "style" in given_values:
            if settings.has_two_regions and len(given_values["style"]) == 1:  # the second region would be raw
                settings = _remove_masks(settings)
            settings = replace(settings, style=default_style, second=None)
        else:
            settings = self._replace_failed_styles(settings)
        if default_style == NO_STYLE and "style" not in given_values:
            settings = replace(settings, source=DEMO_SOURCE)  # a saved camera would be shown raw
        if "mask" in given_values:  # a saved `none` or `person_alpha` could leave the given region raw
            if settings.has_two_regions and NO_STYLE not in settings.style_names:
                given_values = {"style": settings.style_names, **given_values}
            settings = _remove_masks(settings)
        self._apply_settings(_remove_masks(settings), fade=False)
        try:
            self._apply_settings(settings, fade=False)
        except BrushcamError as error:  # the mask's file is missing, or the segmentation model cannot be downloaded
            self._show_notice(f"the saved mask is off, so the whole frame is stylized: {format_error(error)}")
        self._live.settings.apply_values(given_values, fade=0)

    def save_settings(self) -> None:
        self._store.save_settings(self.get_settings())

    def get_settings(self) -> StudioSettings:
        settings = self._settings.merge_live_values(self._live.settings.get_values())
        return replace(settings, mirror=self._live.get_status().is_mirrored)

    def list_style_names(self) -> list[str]:
        """Return the library's names, and then any other style that is in use."""
        active_names = self._live.settings.get_values()["style"]
        return list(dict.fromkeys([*self._library.list_sources(), *filter(self._is_available, active_names)]))

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        """`changes` are untrusted JSON values, with keys of `StudioSettings.to_dict`."""
        with self._lock:
            self.check_styles()
            current = self.get_settings()
            settings = current.apply_changes(changes)
            # A page may select only what it was offered, so that it cannot name a file.
            for name in set(settings.style_names).difference(current.style_names, self.list_style_names()):
                raise InvalidArgumentError(f"there is no style called {name}")
            if settings.mask not in (None, current.mask, *MASK_MODES):
                raise InvalidArgumentError(f"mask cannot be {settings.mask!r}")
            self._apply_settings(settings, fade=not _FADED_KEYS.isdisjoint(changes))

    def check_styles(self) -> None:
        """Fall back from a selected style whose file has been deleted or damaged."""
        with self._lock:
            settings = self.get_settings()
            if (usable_settings := self._replace_failed_styles(settings)) != settings:
                self._apply_settings(usable_settings, fade=True)

    def add_style(self, file: Path, file_name: str) -> str:
        """Store an image or a tuned file in the library, select it, and return its name."""
        if is_tuned_file(file):
            self._stylizer.load_style(file)  # so that a damaged one is not stored
        previous_names = self._library.list_sources()
        name = self._library.add_style(file, file_name)
        if name in previous_names:
            self._live.show_message(f"{file_name} is already the style {name}")
        self.change_settings({"style": name})
        return name

    def rename_style(self, name: str, new_name: str) -> None:
        """The selection and the presets follow the new name."""
        with self._lock:
            values = self._live.settings.get_values()
            new_name = self._library.rename_style(name, new_name)
            rename_preset_style(name, new_name)
            if name in values["style"]:
                styles = [new_name if style == name else style for style in values["style"]]
                self._live.settings.apply_values({"style": styles, "weights": values["weights"]}, fade=0)

    def remove_style(self, name: str) -> None:
        with self._lock:
            self._library.remove_style(name)
            self.check_styles()

    def _apply_settings(self, settings: StudioSettings, fade: bool) -> None:
        """Pass on only what differs, so that a slider reloads no mask and keeps a preset's third style."""
        current_values = self.get_settings().to_live_values()
        values = settings.to_live_values()
        changes = {key: value for key, value in values.items() if value != current_values[key]}
        if "style" in changes or "weights" in changes:
            changes |= {"style": values["style"], "weights": values["weights"]}
        self._live.settings.apply_values(changes, None if fade else 0)
        self._live.set_mirror(settings.mirror)
        self._settings = settings

    def _replace_failed_styles(self, settings: StudioSettings) -> StudioSettings:
        messages = []
        if settings.second and (problem := self._find_problem(settings.second)):
            would_expose_source = settings.style == NO_STYLE or settings.has_two_regions
            settings = replace(settings, second=self._find_default_style() if would_expose_source else None)
            outcome = f"the second style is now {settings.second}" if settings.second else "there is no second style"
            messages.append(f"{problem}, so {outcome}")
        if problem := self._find_problem(settings.style):
            settings = replace(settings, style=self._find_default_style())
            messages.append(f"{problem}, so the style is now {settings.style}")
        if messages:
            if self._find_default_style() == NO_STYLE:  # the model has no built-in styles, so a camera may be shown raw
                settings = replace(settings, source=DEMO_SOURCE)
            self._show_notice("; ".join(messages))
        return settings

    def _find_problem(self, name: str) -> str | None:
        """Return why a style cannot be used, or None if it loads."""
        label = format_style_label(name)
        if not self._is_available(name):
            return f"the style {label} no longer exists"
        try:
            self._stylizer.load_style(self._library.get_source(name))
        except BrushcamError as error:
            return f"the style {label} cannot be loaded ({format_error(error)})"
        return None

    def _is_available(self, name: str) -> bool:
        path = Path(name)
        return name == NO_STYLE or name in self._library.list_sources() or (path.is_absolute() and path.is_file())

    def _find_default_style(self) -> str:
        names = (DEFAULT_STYLE, *self._library.list_sources())
        return next((name for name in names if not self._find_problem(name)), NO_STYLE)


def _remove_masks(settings: StudioSettings) -> StudioSettings:
    """Of two regions' styles, keep the first that is not `none`."""
    if settings.second and settings.has_two_regions:
        style = settings.second if settings.style == NO_STYLE else settings.style
        settings = replace(settings, style=style, second=None)
    return settings.apply_changes({"mask": None, "person_alpha": None, "person_color": 0})
