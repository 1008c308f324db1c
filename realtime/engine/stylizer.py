"""`Stylizer`: the public interface to one stream."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, overload

import cv2
import numpy as np
from PIL import Image

from brushcam.backends.devices import BackendName, Device, Precision, RuntimeOptions
from brushcam.backends.selection import open_model
from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.frame import Frame, Size
from brushcam.core.times import DEFAULT_GRID, Time, check_time
from brushcam.core.validation import check_boolean, check_number
from brushcam.engine.areas import DEFAULT_FRAME_INTERVAL, plan_inference_size
from brushcam.engine.conversion import unpack_frames
from brushcam.engine.masking import MaskResolver
from brushcam.engine.processor import FrameProcessor
from brushcam.engine.regions import list_layers
from brushcam.engine.state import StreamState
from brushcam.imaging.operations import HOST_OPERATIONS
from brushcam.masks.modes import load_mask
from brushcam.masks.providers import MaskSource
from brushcam.masks.segmenter import PersonSegmenter
from brushcam.models.directory import DEFAULT_MODEL
from brushcam.models.protocol import StyleModel
from brushcam.styles.cache import StyleCache, StyleSources
from brushcam.styles.catalog import DEFAULT_STYLE, sort_style_names
from brushcam.styles.keyframes import SettingChanges, load_changes, load_keyframes
from brushcam.styles.reaction import Loudness, apply_loudness
from brushcam.styles.settings import SETTING_ALIASES, SETTINGS, RenderSettings, needs_segmentation
from brushcam.styles.style import Style
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS, Keyframe, StyleTimeline
from brushcam.styles.timeline_file import read_timeline_file

if TYPE_CHECKING:
    from torch import Tensor

type PendingFrame = Callable[[], StylizedFrame]
type TimelineSource = PathLike | Sequence[Mapping[str, Any]]

_MAX_TIMESTAMP = 1e12
_DEFAULT_FRAME_RATE = Fraction(round(1 / DEFAULT_FRAME_INTERVAL))


class StylizedFrame(NamedTuple):
    frame: Frame
    state: StreamState  # after this frame


class StylizerOptions(TypedDict, total=False):
    """The keywords of `Stylizer`, for functions that pass them on."""

    weights: Sequence[float] | None
    alpha: float
    texture: float
    person_alpha: float | None
    preserve_color: float
    person_color: float
    match_color: bool
    mask: MaskSource | None
    segmenter: PathLike | None
    size: int | None
    steady: float
    react: str | None
    react_band: str
    react_floor: float
    model: PathLike | StyleModel
    device: Device
    backend: BackendName
    precision: Precision
    threads: int | None


class _SettingAttribute[Value]:
    """An attribute that reads and writes the entry of `SETTINGS` with its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._field_name = SETTINGS[SETTING_ALIASES.get(name, name)].field_name

    def __get__(self, stylizer: Stylizer, owner: type | None = None) -> Value:
        return self if stylizer is None else getattr(stylizer.timeline.final_settings, self._field_name)

    def __set__(self, stylizer: Stylizer, value: Value) -> None:
        stylizer.timeline.update_settings(**{self._field_name: value})


def _load_segmenter_if_needed(segmenter: PersonSegmenter, fields: Mapping[str, Any]) -> None:
    if needs_segmentation(fields):
        segmenter.load_model()


class Stylizer:
    """Stylizes the frames of one stream.

    `style` is a built-in name, the path of an image or a tuned file, a uint8 array or a PIL image, or a list of those
    to blend by `weights`. In 0..1, `alpha` is the strength, `texture` the amount of the style image's own brushwork,
    and `steady` the temporal smoothing. `size` is the short edge that the network runs at, in pixels: by default the
    frame's own, up to 540; or up to 720 for unrelated images, which have `steady=0` and no `time`.

    `preserve_color` is how much of each object's own color is kept, and `match_color` moves the style's palette to the
    scene's. A `mask` puts the first style where it is white and the last where it is black; "background" and "person"
    are white on that part. `person_alpha` is the strength on people, and `person_color` how much of their own color
    they keep. Any thread may change these between frames.

    With `react`, "strength" or "texture" follows the loudness of `react_band`, from `react_floor` up to its own value.
    `stylize_video` supplies the sound; for other frames, set the attribute `loudness`.

    The first setting that concerns people downloads a segmentation model, unless it is cached or `segmenter` is the
    path of a copy. With `bgr`, arrays and tensors passed as frames and returned are in OpenCV's order. `model` is a
    bundled model's name, a model directory, or an open `StyleModel`.

    Every method raises `BrushcamError` for an invalid argument, an unreadable file or a device that does not work.
    """

    alpha = _SettingAttribute[float]()
    strength = alpha
    texture = _SettingAttribute[float]()
    person_alpha = _SettingAttribute[float | None]()
    preserve_color = _SettingAttribute[float]()
    person_color = _SettingAttribute[float]()
    match_color = _SettingAttribute[bool]()
    size = _SettingAttribute[int | None]()
    steady = _SettingAttribute[float]()
    react = _SettingAttribute[str | None]()
    react_band = _SettingAttribute[str]()
    react_floor = _SettingAttribute[float]()

    def __init__(
        self,
        style: StyleSources = DEFAULT_STYLE,
        *,
        weights: Sequence[float] | None = None,
        alpha: float = RenderSettings.strength,
        texture: float = RenderSettings.texture,
        person_alpha: float | None = RenderSettings.person_strength,
        preserve_color: float = RenderSettings.preserve_color,
        person_color: float = RenderSettings.person_color,
        match_color: bool = RenderSettings.match_color,
        mask: MaskSource | None = None,
        segmenter: PathLike | None = None,
        size: int | None = RenderSettings.short_edge,
        steady: float = RenderSettings.temporal_smoothing,
        react: str | None = RenderSettings.react,
        react_band: str = RenderSettings.react_band,
        react_floor: float = RenderSettings.react_floor,
        bgr: bool = False,
        model: PathLike | StyleModel = DEFAULT_MODEL,
        device: Device = "auto",
        backend: BackendName = "auto",
        precision: Precision = "auto",
        threads: int | None = None,
    ) -> None:
        self.runtime_options = options = RuntimeOptions(device, backend, precision, threads)
        if threads is not None:
            cv2.setNumThreads(threads)
        loaded_mask, self.segmenter = load_mask(mask), PersonSegmenter(segmenter)
        self._mask_resolver = MaskResolver(self.segmenter)
        self._mask_source, self._is_bgr = mask, check_boolean("bgr", bgr)
        self.model = open_model(model, options)
        self._style_cache, self.processor = StyleCache(self.model, options), FrameProcessor()
        settings = RenderSettings(
            self.load_style(style, weights),
            alpha,
            preserve_color,
            size,
            steady,
            loaded_mask,
            person_alpha,
            match_color,
            texture,
            react,
            react_band,
            react_floor,
            person_color,
        )
        self.timeline = StyleTimeline(settings, partial(_load_segmenter_if_needed, self.segmenter))
        self._timeline_files: list[Path] = []
        self._tempo_grid = DEFAULT_GRID  # the timeline's own tempo, with no source
        self.loudness: Loudness | None = None
        self.working_size: Size | None = None  # the inference size of the last frame
        self.max_short_edge: int | None = None  # lowers the default inference size, and leaves the strokes as they are
        self.reset()

    @property
    def style(self) -> Style:
        return self.timeline.final_settings.style

    @style.setter
    def style(self, style: StyleSources) -> None:
        self.set_style(style)

    @property
    def mask(self) -> MaskSource | None:
        mask = self.timeline.final_settings.mask
        return mask if mask is None or isinstance(mask, str) else self._mask_source

    @mask.setter
    def mask(self, mask: MaskSource | None) -> None:
        self.timeline.update_settings(mask=load_mask(mask))
        self._mask_source = mask

    @property
    def state(self) -> StreamState:
        """What the next frame continues from."""
        return self._state

    @state.setter
    def state(self, state: StreamState) -> None:
        if not isinstance(state, StreamState):
            raise InvalidArgumentError(f"state must be a StreamState, not {state!r:.60}", "state")
        self._state = state

    @property
    def files(self) -> list[Path]:
        """The files that the styles, the masks, the timeline and the segmenter come from."""
        return [*self.timeline.files, *self._timeline_files, *self.segmenter.files]

    @property
    def builtin_style_names(self) -> list[str]:
        return sort_style_names(self.model.manifest.builtin_vectors)

    @property
    def default_short_edge(self) -> int:
        """The largest short edge that the network runs at in a stream, while `size` is None."""
        layers = list_layers(self.timeline.final_settings)
        return max(layer.style.model.manifest.spec.stream_short_edge for layer in layers)

    @property
    def running_on(self) -> str:
        """The device, the backend and the precision."""
        return str(self.style.model.runtime)

    def load_style(self, style: StyleSources, weights: Sequence[float] | None = None) -> Style:
        """Load a style or a blend without switching to it. Another thread may do this while frames are stylized."""
        return self._style_cache.load_blend(style, weights)

    def set_style(self, style: StyleSources, weights: Sequence[float] | None = None) -> None:
        """Switch to a style on the next frame."""
        self.timeline.update_settings(style=self.load_style(style, weights))

    def fade_to(
        self,
        style: StyleSources | None = None,
        weights: Sequence[float] | None = None,
        *,
        seconds: Time = DEFAULT_FADE_SECONDS,
        at: Time | None = None,
        **settings: Unpack[SettingChanges],
    ) -> None:
        """Fade to a style or to other settings, over the next `seconds` of the stream.

        With `at`, a time such as 90, "1:30" or "38f", append a keyframe to the timeline instead. `reset` keeps those.
        """
        seconds, at = check_time("seconds", seconds), None if at is None else check_time("at", at)
        values = {name: value for name, value in (("style", style), ("weights", weights)) if value is not None}
        timestamp = self._state.timestamp if at is None else inf
        previous_style = self.style if timestamp is None else self.timeline.get_target_style(timestamp)
        changes = load_changes({**values, **settings}, previous_style, self._style_cache)
        if at is not None:
            self.timeline.set_schedule([*self.timeline.schedule, Keyframe.from_times(at, seconds, changes)])
            return
        if timestamp is None or not (seconds or self.timeline.schedule):  # a fader's cuts then leave no keyframes
            self.timeline.update_settings(**changes)
        else:
            self._bind_frame_rate(_DEFAULT_FRAME_RATE)
            self.timeline.fade_to(timestamp, float(self.timeline.grid.convert_duration("seconds", seconds)), **changes)
            self.timeline.discard_before(timestamp)
        if "mask" in settings:
            self._mask_source = settings["mask"]

    def set_timeline(
        self,
        timeline: TimelineSource,
        fade: Time | None = None,
        bpm: float | None = None,
        first_beat: Time | None = None,
    ) -> None:
        """Replace the keyframes with those of a TOML file, or of dicts such as {"at": 12, "style": "udnie"}.

        `fade` is the length of each keyframe that has no `fade` of its own. Beats count from the time `first_beat`, at
        `bpm`. These three override a file's. An error changes nothing.
        """
        path, entries, defaults = None, timeline, dict[str, Any]()
        if isinstance(timeline, str | os.PathLike):
            path = Path(timeline)
            entries, defaults = read_timeline_file(path, self.builtin_style_names)
        try:
            fade = check_time("fade", defaults.get("fade", DEFAULT_FADE_SECONDS) if fade is None else fade)
            bpm = defaults.get("bpm") if bpm is None else bpm
            grid = DEFAULT_GRID.replace_tempo(bpm, defaults.get("first_beat") if first_beat is None else first_beat)
            self.timeline.set_schedule(load_keyframes(entries, fade, self.style, self._style_cache), grid)
        except BrushcamError as error:
            if path is None:
                raise
            raise BrushcamError(f"{path}: {error}") from error
        self._timeline_files, self._tempo_grid = [path.resolve()] if path else [], grid

    def reset(self) -> None:
        """Start a new stream: forget every earlier frame, and finish any fade. The timeline's keyframes stay."""
        self.state = StreamState()
        self.timeline.finish_fades()
        self.timeline.set_grid(self._tempo_grid)

    @overload
    def __call__(self, frame: np.ndarray, time: float | None = None, mask: MaskSource | None = None) -> np.ndarray: ...
    @overload
    def __call__(
        self, frame: Image.Image, time: float | None = None, mask: MaskSource | None = None
    ) -> Image.Image: ...
    @overload
    def __call__(self, frame: Tensor, time: float | None = None, mask: MaskSource | None = None) -> Tensor: ...
    def __call__(self, frame: Any, time: float | None = None, mask: MaskSource | None = None) -> Any:
        """Stylize a frame, and return a contiguous one of the same type, size and dtype. An alpha channel is kept.

        `frame` is an HxWx3 or HxWx4 uint8 array, a PIL image, or a CHW or NCHW tensor on any device, of uint8 or of
        floats in 0..1. A batch is consecutive frames. `time` is in seconds, and by default advances 1/25 for each
        frame. `mask` is for this call alone.
        """
        return self.begin(frame, time, mask)()

    def begin[Input](
        self, frame: Input, time: float | None = None, mask: MaskSource | None = None
    ) -> Callable[[], Input]:
        """Submit a frame as `__call__` takes it, and return a function that returns its result.

        More frames can be submitted meanwhile. Call each function once, in order, on any one thread, and leave its
        frame unchanged until then.
        """
        device = None if self.model.operations is HOST_OPERATIONS else self.model.runtime.device
        frame_factories, pack_frames = unpack_frames(frame, self._is_bgr, device)
        are_unrelated = time is None and not self.steady
        if time is not None:
            time = check_number("time", time, -_MAX_TIMESTAMP, _MAX_TIMESTAMP)
        elif self._state.timestamp is not None:
            time = self._state.timestamp + DEFAULT_FRAME_INTERVAL
        pending_frames = []
        for index, create_frame in enumerate(frame_factories):
            if are_unrelated:  # a darker image after a brighter one is then no fade
                self._state = self._state.discard_exposure()
            timestamp = Fraction((time or 0) + index * DEFAULT_FRAME_INTERVAL)
            pending_frames.append(self.submit_frame(create_frame(timestamp), mask, are_unrelated))
        return lambda: pack_frames([get_frame().frame for get_frame in pending_frames])

    def submit_frame(self, frame: Frame, mask: MaskSource | None = None, is_still: bool = False) -> PendingFrame:
        """Like `begin`, for a `Frame`. With `is_still`, it has the default inference size of an image."""
        previous_timestamp = self._state.timestamp
        if previous_timestamp is not None and float(frame.timestamp) <= previous_timestamp:
            # A clock that stands still would freeze a fade, and one that restarts would replay it.
            self.timeline.finish_fades()
        self._bind_frame_rate(frame.position.frame_rate if frame.position else _DEFAULT_FRAME_RATE)
        overrides: dict[str, Any] = {"is_still": is_still, "max_short_edge": self.max_short_edge}
        overrides |= {} if mask is None else {"mask": load_mask(mask)}
        settings = self.timeline.get_frame_settings(frame, previous_timestamp, **overrides)
        settings = apply_loudness(settings, self.loudness, frame)
        masks, settings, person_state = self._mask_resolver.resolve_masks(frame, settings, self._state.person)
        state = replace(self.state, person=person_state)
        get_frame, state = self.processor.submit_frame(frame, settings, masks, state)
        self._state, self.working_size = state, plan_inference_size(frame.size, settings)
        return lambda: StylizedFrame(get_frame(), state)

    def _bind_frame_rate(self, frame_rate: Fraction) -> None:
        """For a stream whose source has not given the timeline its own grid."""
        if self.timeline.grid.frame_rate is None:
            self.timeline.set_grid(replace(self.timeline.grid, frame_rate=frame_rate))
