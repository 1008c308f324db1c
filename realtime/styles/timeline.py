"""`StyleTimeline`: the render settings at each time of a stream."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.validation import check_number
from brushcam.masks.fading import FadingMask
from brushcam.masks.modes import Mask
from brushcam.styles.settings import RenderSettings
from brushcam.styles.style import Style, blend_styles

DEFAULT_FADE_SECONDS = 0.4


class Keyframe(NamedTuple):
    timestamp: float
    fade_seconds: float
    changes: Mapping[str, Any]  # fields of `RenderSettings`
    is_scheduled: bool = False  # a scheduled keyframe applies to every stream, and any other to the current one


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
        values = [settings.style, settings.mask]
        values += [keyframe.changes.get(name) for keyframe in keyframes for name in ("style", "mask")]
        return list(dict.fromkeys(file for value in values for file in getattr(value, "files", ())))

    def get_settings(self, timestamp: float) -> RenderSettings:
        return _apply_keyframes(*self._snapshot, timestamp)

    def get_target_style(self, timestamp: float) -> Style:
        """The style once the fades that have started at `timestamp` end."""
        settings, keyframes = self._snapshot
        started = (keyframe for keyframe in keyframes if keyframe.timestamp <= timestamp)
        return _apply_keyframes(settings, started, inf).style

    def set_schedule(self, schedule: Iterable[Keyframe]) -> None:
        """Replace the scheduled keyframes. Raises `InvalidArgumentError` if their timestamps decrease."""
        scheduled: list[Keyframe] = []
        for keyframe in schedule:
            if scheduled and keyframe.timestamp < scheduled[-1].timestamp:
                times = f"{keyframe.timestamp:g} s follows {scheduled[-1].timestamp:g} s"
                raise InvalidArgumentError(f"keyframes must be in time order, but {times}")
            self._prepare_changes(keyframe.changes)
            scheduled.append(keyframe._replace(is_scheduled=True))
        self._replace_keyframes(lambda keyframe: not keyframe.is_scheduled, scheduled)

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
        settings = replace(self._snapshot.initial_settings, **changes)
        validated = {name: getattr(settings, name) for name in changes}
        self._prepare_changes(validated)
        return validated

    def _replace_keyframes(self, is_kept: Callable[[Keyframe], bool], added: Iterable[Keyframe]) -> None:
        with self._lock:
            keyframes = sorted([*filter(is_kept, self._snapshot.keyframes), *added], key=attrgetter("timestamp"))
            self._snapshot = self._snapshot._replace(keyframes=tuple(keyframes))


def _apply_keyframes(settings: RenderSettings, keyframes: Iterable[Keyframe], timestamp: float) -> RenderSettings:
    changes: dict[str, Any] = {}  # of finished fades; collected, because each `replace` validates every field
    for keyframe in keyframes:
        elapsed_seconds = timestamp - keyframe.timestamp
        if elapsed_seconds < 0:
            break
        if elapsed_seconds >= keyframe.fade_seconds:
            changes.update(keyframe.changes)
        else:
            start, changes = replace(settings, **changes), {}
            fraction = elapsed_seconds / keyframe.fade_seconds
            settings = _interpolate_settings(start, replace(start, **keyframe.changes), fraction)
    return replace(settings, **changes) if changes else settings


def _interpolate_settings(start: RenderSettings, end: RenderSettings, fraction: float) -> RenderSettings:
    """The style, the strengths and the mask fade. The other settings change at once."""
    mask = end.mask
    if start.mask != end.mask:
        mask = FadingMask(_get_mask_or_level(start), _get_mask_or_level(end), fraction)
    strength = start.strength + fraction * (end.strength - start.strength)
    person_strength = end.person_strength
    if start.person_strength != end.person_strength:
        person_strength = (1 - fraction) * _get_person_strength(start) + fraction * _get_person_strength(end)
    style = _interpolate_styles(start.style, end.style, fraction)
    return replace(end, style=style, strength=strength, person_strength=person_strength, mask=mask)


def _get_person_strength(settings: RenderSettings) -> float:
    """Return the `person_strength` that looks like `settings`, also if theirs is None."""
    if settings.person_strength is not None:
        return settings.person_strength
    index = settings.person_region_index
    return settings.strength if index is None or settings.style.get_region_styles()[index].strength else 0


def _get_mask_or_level(settings: RenderSettings) -> Mask | int:
    """Having no mask is like a white one for one style, and like a gray one for the equal blend of two."""
    return settings.mask or (128 if settings.style.region_styles else 255)


def _interpolate_styles(start: Style, end: Style, fraction: float) -> Style:
    if start is end:
        return end

    def blend_pair(first: Style, second: Style) -> Style:
        return replace(blend_styles([first, second], [1 - fraction, fraction]), name=second.name)

    start_regions, end_regions = start.get_region_styles(), end.get_region_styles()
    regions = (
        tuple(map(blend_pair, start_regions, end_regions, strict=True))
        if len(start_regions) == len(end_regions)
        else end_regions
    )
    return replace(blend_pair(start, end), region_styles=regions)
