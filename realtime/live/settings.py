"""`LiveSettings`: the render settings of a live run, as the keys, the studio and remote control change them."""

import threading
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from brushcam.core.files import OVERWRITE_ADVICE
from brushcam.core.frame import Size
from brushcam.core.times import Time, TimeGrid, check_time
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.resize import compute_inference_size
from brushcam.masks.modes import MASK_MODES
from brushcam.styles.cache import StyleSource
from brushcam.styles.library import StyleLibrary
from brushcam.styles.presets import list_presets, load_preset, write_preset
from brushcam.styles.serialization import serialize_settings
from brushcam.styles.settings import SETTINGS
from brushcam.styles.style import Style
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS

SHORTCUT_KEYS = tuple("123456789")
_VALUE_STEP = 0.1
_DEFAULT_GRID = TimeGrid(frame_rate=Fraction(30))


class Shortcut(NamedTuple):
    name: str
    is_preset: bool  # or else a style of the library


class LiveSettings:
    """Any thread may call it. A method that loads a file blocks; it raises `BrushcamError` and then changes nothing.

    `fade` is the length of a change. None is `default_fade`.
    """

    def __init__(self, stylizer: Stylizer, library: StyleLibrary) -> None:
        self.frame_size: Size = (0, 0)  # of the latest frame that was displayed
        self.grid = _DEFAULT_GRID  # for fades in beats or frames
        self.default_fade: Time = DEFAULT_FADE_SECONDS
        self._stylizer = stylizer
        self._library = library
        self._lock = threading.RLock()
        self._region_index = 0  # of the last region that was stylized
        self._extra_styles: list[Style] = []  # that were selected, and are not in the library
        self._current_entry: str | Path | Style = stylizer.style  # of `step_style`
        self._remember_style()

    def get_values(self) -> dict[str, Any]:
        """Return the settings in the form of `serialize_settings`."""
        return serialize_settings(self._stylizer)

    def convert_fade(self, fade: Time | None) -> float:
        """Return its seconds at the present tempo."""
        return float(
            self.grid.convert_duration("fade", check_time("fade", self.default_fade if fade is None else fade))
        )

    def set_default_fade(self, fade: Time) -> None:
        self.convert_fade(fade)
        self.default_fade = check_time("fade", fade)

    def apply_values(self, values: Mapping[str, Any], fade: Time | None = None) -> None:
        """Change any of the keys of `get_values`."""
        changes, seconds = dict(values), self.convert_fade(fade)
        styles, weights = changes.pop("style", None), changes.pop("weights", None)
        if styles is not None:
            styles = [self._library.get_source(style) if isinstance(style, str) else style for style in styles]
        if needs_model(values):  # outside the lock, so that a download blocks no other change
            self._stylizer.segmenter.load_model()
        with self._lock:
            short_edge = SETTINGS["size"].validate_value(changes.pop("size", None))
            if "size" in values and all(self.frame_size):
                compute_inference_size(self.frame_size, short_edge)  # too large a size would end the stream
            if changes or styles is not None or weights is not None:
                self._stylizer.fade_to(styles, weights, seconds=seconds, **changes)
            if "size" in values:
                self._stylizer.size = short_edge
            if styles is not None:
                self._remember_style()

    def step_value(self, name: str, step: int, fade: Time = 0) -> None:
        """Change a float of `SETTINGS` by `step` tenths, within its range, from the value that is in effect."""
        setting, settings = SETTINGS[name], self._stylizer.timeline.final_settings
        value = settings.effective_person_strength if name == "person_alpha" else settings.to_values()[name]
        value = round(value + step * _VALUE_STEP, 2)
        changes: dict[str, Any] = {name: min(setting.maximum, max(setting.minimum, value))}
        self._stylizer.fade_to(seconds=self.convert_fade(fade), **changes)

    def select_style(self, source: str | Path, fade: Time | None = None) -> None:
        """Fade to a name or a file. Under a mask with several styles, it replaces only the first that is not `none`."""
        with self._lock:
            self._fade_region(self._library.get_source(source) if isinstance(source, str) else source, fade)
            self._remember_style()

    def step_style(self, step: int, fade: Time | None = None) -> None:
        """Like `select_style`, for the style `step` entries further: the library's, then any others that were selected.

        It skips `none`, which shows the raw source. A style that fails to load is still stepped over.
        """
        with self._lock:
            # A blend in one of several regions could not be serialized.
            allows_blends = len(self._find_stylized_region()[0]) == 1
            extra_styles = [style for style in self._extra_styles if allows_blends or not style.blended_styles]
            if entries := [*self._library.list_sources().values(), *extra_styles]:
                index = entries.index(self._current_entry) + step if self._current_entry in entries else 0
                self._current_entry = entries[index % len(entries)]
                self._fade_region(self._current_entry, fade)

    def load_preset(self, name: str, fade: Time | None = None) -> None:
        self.apply_values(load_preset(name), fade)

    def save_preset(self, name: str, overwrite: bool = False, advice: str = OVERWRITE_ADVICE) -> None:
        write_preset(name, self.get_values(), overwrite, advice)

    def list_shortcuts(self) -> dict[str, Shortcut]:
        """Return what each of `SHORTCUT_KEYS` loads.

        A preset whose name is a key has that key. The other keys take the other presets, and then the styles.
        """
        preset_names = list_presets()
        entries = [Shortcut(name, is_preset=True) for name in preset_names if name not in SHORTCUT_KEYS]
        entries += [Shortcut(name, is_preset=False) for name in self._library.list_sources()]
        shortcuts = {key: Shortcut(key, is_preset=True) for key in SHORTCUT_KEYS if key in preset_names}
        shortcuts |= zip([key for key in SHORTCUT_KEYS if key not in shortcuts], entries, strict=False)
        return dict(sorted(shortcuts.items()))

    def _find_stylized_region(self) -> tuple[list[Style], int]:
        """Return the style of each region, and the index of the first that is not `none`, or else that last was."""
        style = self._stylizer.style
        has_regions = style.region_styles and self._stylizer.mask is not None
        region_styles = list(style.region_styles) if has_regions else [style]
        stylized_indices = (index for index, region in enumerate(region_styles) if region.strength)
        self._region_index = next(stylized_indices, min(self._region_index, len(region_styles) - 1))
        return region_styles, self._region_index

    def _remember_style(self) -> None:
        """Make the stylized region's style the current entry of `step_style`."""
        region_styles, region_index = self._find_stylized_region()
        style = region_styles[region_index]
        self._current_entry = self._library.find_source(style) or style
        if self._current_entry is style and style.strength and style not in self._extra_styles:
            if style.blended_styles:  # only the latest is kept, because a slider creates hundreds
                self._extra_styles = [extra for extra in self._extra_styles if not extra.blended_styles]
            self._extra_styles.append(style)

    def _fade_region(self, source: StyleSource, fade: Time | None) -> None:
        region_styles, region_index = self._find_stylized_region()
        region_styles[region_index] = self._stylizer.load_style(source)
        self._stylizer.fade_to(region_styles, seconds=self.convert_fade(fade))


def needs_model(values: Mapping[str, Any]) -> bool:
    """Return whether `values`, with keys of `LiveSettings.get_values`, need person segmentation."""
    return (
        values.get("mask") in MASK_MODES or values.get("person_alpha") is not None or bool(values.get("person_color"))
    )
