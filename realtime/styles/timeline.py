"""`StyleTimeline`: the render settings at each time of a stream."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby
from math import floor, inf
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Frame
from brushcam.core.times import DEFAULT_GRID, Time, TimeGrid
from brushcam.core.validation import check_number
from brushcam.imaging.resize import compute_inference_size
from brushcam.styles.settings import RenderSettings, mix_settings
from brushcam.styles.style import Style, blend_styles

DEFAULT_FADE_SECONDS = 0.4
_MAX_INFERRED_INTERVAL_SECONDS = 0.1  # frames that are further apart are samples, and imply no frame rate
_TIE_TOLERANCE = 1e-6  # frame intervals

type _Terms = list[tuple[RenderSettings, float]]  # as `RenderSettings.list_terms` returns them


class Keyframe(NamedTuple):
    timestamp: float
    fade_seconds: float
    changes: Mapping[str, Any]  # fields of `RenderSettings`
    is_scheduled: bool = False  # a scheduled keyframe applies to every stream, and any other to the current one
    times: tuple[Time, Time] | None = None  # as written; `set_schedule` converts them to seconds

    @classmethod
    def from_times(cls, at: Time, fade: Time, changes: Mapping[str, Any]) -> Self:
        """Return a keyframe for `StyleTimeline.set_schedule`."""
        return cls(0, 0, changes, times=(at, fade))


class _Snapshot(NamedTuple):
    initial_settings: RenderSettings
    keyframes: tuple[Keyframe, ...] = ()  # by timestamp


class StyleTimeline:
    """Any thread may read or change it. Timestamps are in seconds. Fades of different fields are independent.

    `prepare_changes` is called with the fields of each change, on the thread that makes it. If it raises, the change is
    not made.
    """

    def __init__(
        self, settings: RenderSettings, prepare_changes: Callable[[Mapping[str, Any]], None] = lambda changes: None
    ) -> None:
        prepare_changes(vars(settings))
        self._prepare_changes = prepare_changes
        self._lock = threading.Lock()  # for writers; readers see one immutable snapshot
        self._snapshot = _Snapshot(settings)
        self.grid = DEFAULT_GRID  # of the current stream

    @property
    def final_settings(self) -> RenderSettings:
        """The settings after the last fade, without the schedule."""
        settings, keyframes = self._snapshot
        return _apply_keyframes(settings, (keyframe for keyframe in keyframes if not keyframe.is_scheduled), inf)

    @property
    def schedule(self) -> list[Keyframe]:
        return [keyframe for keyframe in self._snapshot.keyframes if keyframe.is_scheduled]

    @property
    def files(self) -> list[Path]:
        """The files that every style and mask comes from."""
        settings, keyframes = self._snapshot
        values: list[Any] = [settings.style, settings.mask]
        values += [keyframe.changes.get(name) for keyframe in keyframes for name in ("style", "mask")]
        sources = (value for value in values if not isinstance(value, str | None))
        return list(dict.fromkeys(file for source in sources for file in source.files))

    def list_setting_fields(self) -> list[Mapping[str, Any]]:
        """Return the initial settings and each scheduled keyframe's changes, as fields of `RenderSettings`."""
        return [vars(self.final_settings), *(keyframe.changes for keyframe in self.schedule)]

    def get_settings(self, timestamp: float) -> RenderSettings:
        return _apply_keyframes(*self._snapshot, timestamp)

    def get_frame_settings(
        self, frame: Frame, previous_timestamp: float | None = None, **overrides: Any
    ) -> RenderSettings:
        """Like `get_settings`, with each scheduled keyframe at its nearest frame. `overrides` replace fields.

        Raises `InvalidArgumentError` if any keyframe's size is too large for the frame, even a later keyframe's.
        """
        settings, keyframes = self._snapshot
        if short_edge := max((keyframe.changes.get("short_edge") or 0 for keyframe in keyframes), default=0):
            compute_inference_size(frame.size, short_edge)
        timestamp = float(frame.timestamp)
        if interval := get_frame_interval(frame, previous_timestamp):
            keyframes = tuple(
                keyframe._replace(timestamp=snap_time(keyframe.timestamp, timestamp, interval))
                if keyframe.is_scheduled
                else keyframe
                for keyframe in keyframes
            )
        return _apply_keyframes(settings, [*keyframes, Keyframe(-inf, 0, self._accept_changes(overrides))], timestamp)

    def get_target_style(self, timestamp: float) -> Style:
        """The style once the fades that have started at `timestamp` end."""
        settings, keyframes = self._snapshot
        started = (keyframe for keyframe in keyframes if keyframe.timestamp <= timestamp)
        return _apply_keyframes(settings, started, inf).style

    def set_schedule(self, schedule: Iterable[Keyframe], grid: TimeGrid | None = None) -> None:
        """Replace the scheduled keyframes, and `grid` if it is given.

        Raises `InvalidArgumentError` if a time is invalid on the grid, or if the times decrease.
        """
        scheduled: list[Keyframe] = []
        for keyframe in schedule:
            previous_timestamp = scheduled[-1].timestamp if scheduled else 0
            keyframe = _convert_times(keyframe, grid or self.grid, previous_timestamp)
            if keyframe.timestamp < previous_timestamp:
                times = f"{keyframe.timestamp:g} s follows {previous_timestamp:g} s"
                raise InvalidArgumentError(f"keyframes must be in time order, but {times}")
            self._prepare_changes(keyframe.changes)
            scheduled.append(keyframe._replace(is_scheduled=True))
        self._replace_keyframes(lambda keyframe: not keyframe.is_scheduled, scheduled)
        self.grid = grid or self.grid

    def set_grid(self, grid: TimeGrid) -> None:
        """Move the scheduled keyframes to the frames and the beats of a source. Raises as `set_schedule` does."""
        self.set_schedule(self.schedule, grid)

    def fade_to(self, timestamp: float, fade_seconds: float = DEFAULT_FADE_SECONDS, **changes: Any) -> None:
        """Add a keyframe that changes fields of `RenderSettings`. It replaces any later one that is not scheduled."""
        check_number("timestamp", timestamp, -inf, inf)
        check_number("fade_seconds", fade_seconds, 0, inf)
        changes = self._accept_changes(changes)
        self._replace_keyframes(
            lambda keyframe: keyframe.is_scheduled or keyframe.timestamp <= timestamp,
            [Keyframe(timestamp, fade_seconds, changes)],
        )

    def update_settings(self, **changes: Any) -> None:
        """Change fields of `RenderSettings` wherever the schedule does not. A fade of other fields continues."""
        changes = self._accept_changes(changes)

        def remove_changes(keyframe: Keyframe) -> Keyframe:
            remaining = {name: value for name, value in keyframe.changes.items() if name not in changes}
            return keyframe if keyframe.is_scheduled else keyframe._replace(changes=remaining)

        with self._lock:
            settings, keyframes = self._snapshot
            self._snapshot = _Snapshot(replace(settings, **changes), tuple(map(remove_changes, keyframes)))

    def discard_before(self, timestamp: float) -> None:
        """Merge the unscheduled fades that have ended at `timestamp` into the initial settings."""
        with self._lock:
            settings, keyframes = self._snapshot
            remaining: list[Keyframe] = []
            remaining_fields: set[str] = set()
            for keyframe in keyframes:
                has_ended = timestamp >= keyframe.timestamp + keyframe.fade_seconds
                if has_ended and not keyframe.is_scheduled and remaining_fields.isdisjoint(keyframe.changes):
                    settings = replace(settings, **keyframe.changes)
                else:
                    remaining.append(keyframe)
                    remaining_fields.update(keyframe.changes)
            self._snapshot = _Snapshot(settings, tuple(remaining))

    def finish_fades(self) -> None:
        """Merge every unscheduled keyframe into the initial settings."""
        with self._lock:
            self._snapshot = _Snapshot(self.final_settings, tuple(self.schedule))

    def _accept_changes(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return `changes` validated. Called outside the lock, because `prepare_changes` may download a model."""
        if not changes:
            return {}
        settings = replace(self._snapshot.initial_settings, **changes)
        validated = {name: vars(settings)[name] for name in changes}
        self._prepare_changes(validated)
        return validated

    def _replace_keyframes(self, is_kept: Callable[[Keyframe], bool], added: Iterable[Keyframe]) -> None:
        with self._lock:
            keyframes = sorted([*filter(is_kept, self._snapshot.keyframes), *added], key=attrgetter("timestamp"))
            self._snapshot = self._snapshot._replace(keyframes=tuple(keyframes))


def get_frame_interval(frame: Frame, previous_timestamp: float | None = None) -> float:
    """Return the nominal seconds between the frames of a stream, or 0 if that is unknown."""
    if frame.position:
        return float(1 / frame.position.frame_rate)
    elapsed_seconds = 0 if previous_timestamp is None else float(frame.timestamp) - previous_timestamp
    return elapsed_seconds if 0 < elapsed_seconds <= _MAX_INFERRED_INTERVAL_SECONDS else 0


def snap_time(seconds: float, frame_timestamp: float, interval: float) -> float:
    """Return the time of the frame nearest to `seconds`, and the later of two, given any one frame's timestamp."""
    if not interval:
        return seconds
    return frame_timestamp + interval * floor((seconds - frame_timestamp) / interval + 0.5 + _TIE_TOLERANCE)


def _convert_times(keyframe: Keyframe, grid: TimeGrid, previous_timestamp: float) -> Keyframe:
    """Until the frame rate is known, a keyframe that depends on it only keeps its position in the order."""
    if keyframe.times is None:
        return keyframe
    at, fade = keyframe.times
    return keyframe._replace(
        timestamp=float(grid.convert_position("at", at)) if grid.can_convert(at) else previous_timestamp,
        fade_seconds=float(grid.convert_duration("fade", fade)) if grid.can_convert(fade) else 0,
    )


def _apply_keyframes(settings: RenderSettings, keyframes: Iterable[Keyframe], timestamp: float) -> RenderSettings:
    terms = settings.list_terms()
    finished_changes: dict[str, Any] = {}  # collected, because each `replace` validates every field
    started = (keyframe for keyframe in keyframes if keyframe.timestamp <= timestamp)
    # Simultaneous keyframes are one fade: the settings between them were never asked for, and may show the source.
    for (start_timestamp, fade_seconds), group in groupby(started, attrgetter("timestamp", "fade_seconds")):
        changes = {name: value for keyframe in group for name, value in keyframe.changes.items()}
        if timestamp - start_timestamp >= fade_seconds:
            finished_changes |= changes
        else:
            fraction = (timestamp - start_timestamp) / fade_seconds
            terms = _fade_terms(_change_terms(terms, finished_changes), changes, fraction)
            finished_changes = {}
    return mix_settings(_change_terms(terms, finished_changes))


def _change_terms(terms: _Terms, changes: Mapping[str, Any]) -> _Terms:
    return _merge_terms((replace(settings, **changes), weight) for settings, weight in terms) if changes else terms


def _merge_terms(terms: Iterable[tuple[RenderSettings, float]]) -> _Terms:
    weights: dict[RenderSettings, float] = defaultdict(float)
    for settings, weight in terms:
        weights[settings] += weight
    return [(settings, weight) for settings, weight in weights.items() if weight]


def _fade_terms(terms: _Terms, changes: Mapping[str, Any], fraction: float) -> _Terms:
    """The style, the strengths, the texture, `person_color` and the mask fade. The other settings change at once.

    Over the same regions, styles and strengths are interpolated, which takes no extra inference. Otherwise the two
    outputs are mixed, since one's styles under the other's mask could leave a region raw.
    """
    interpolate_styles = cache(_interpolate_styles)  # so that equal terms stay equal
    incoming, outgoing = [], []
    for start, weight in terms:
        end = replace(start, **changes)
        pairs = {name: (vars(start)[name], vars(end)[name]) for name in ("texture", "person_color")}
        end = replace(end, **{name: old + fraction * (new - old) for name, (old, new) in pairs.items()})
        if _describe_regions(start) == _describe_regions(end):
            strengths = {
                name: value + fraction * (vars(end)[name] - value)
                for name in ("strength", "person_strength")
                if (value := vars(start)[name]) is not None
            }
            style = interpolate_styles(start.style, end.style, fraction, has_mask=end.mask is not None)
            incoming.append((replace(end, style=style, **strengths), weight))
        else:
            faded_fields = {name: vars(start)[name] for name in ("style", "strength", "person_strength", "mask")}
            incoming.append((end, weight * fraction))
            outgoing.append((replace(end, **faded_fields), weight * (1 - fraction)))
    return _merge_terms(incoming + outgoing)


def _describe_regions(settings: RenderSettings) -> tuple[object, ...]:
    """Return what decides the parts of a frame, and the region whose style each has."""
    styles = () if settings.mask is None else settings.style.get_region_styles()
    if settings.person_strength is None:
        return settings.mask, len(styles)
    return settings.mask, [style.strength > 0 for style in styles]


def _interpolate_styles(start: Style, end: Style, fraction: float, has_mask: bool) -> Style:
    if start is end:
        return end

    def blend_pair(first: Style, second: Style) -> Style:
        return replace(blend_styles([first, second], [1 - fraction, fraction]), name=second.name)

    end_regions = end.get_region_styles()
    # For a mask that fades in meanwhile: each of its stylized regions has shown all of `start`.
    unmasked_regions = [start if region.strength else region for region in end_regions]
    regions = map(blend_pair, start.get_region_styles() if has_mask else unmasked_regions, end_regions, strict=True)
    return replace(blend_pair(start, end), region_styles=tuple(regions))
