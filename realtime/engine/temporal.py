"""Temporal smoothing.

Three things carry over until the next cut: the content statistics, the noise field's offset, and the previous output,
which is warped along the optical flow and blended in wherever the scene still matches.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import exp
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.engine.regions import Region, RegionKey
from brushcam.engine.scheduling import Backlog, can_crop, plan_partial_update
from brushcam.imaging.boxes import Box
from brushcam.imaging.flow import Motion, MotionEstimator, create_thumbnail
from brushcam.imaging.noise import NOISE_STRIDE, NoiseTransform
from brushcam.imaging.resize import blend_images, get_size

# Time constants at a smoothing of 1.
_STATISTICS_SECONDS = 1.0
OUTPUT_SECONDS = 0.25
# The finest texture does not move with the scene, so where things move a long blend would erase it.
MOVING_DECAY_MULTIPLIER = 2.5
NOISE_FADE_SPEED = 30  # pixels per second, at which the noise has faded as far as it will
# Blending bytes by less than this would round every small change away for good, so smaller decays accumulate.
MIN_DECAY = 0.1
_MAX_SETTINGS_CHANGE = 0.4  # of a style's weight in one frame, at which none of the previous output is kept
_MAX_DEFERRED_CHANGE = 0.1  # a fade that is this slow advances on every second frame
_MIN_STILL_RETENTION, _MIN_MOVING_RETENTION = 0.6, 0.39  # after skipped frames; lower pulses, higher softens
# Between updates that are further apart, the noise slides further under a moving object, so it must fade more.
_SKIPPING_NOISE_FADE = 2.0


@dataclass(frozen=True, eq=False)
class RegionSummary:
    """What a region looked like, to measure how far the settings change."""

    weights: dict[str, float]  # by `StyleEmbedding.digest`, times the strength
    match_color: bool
    fraction: float
    mask: np.ndarray | None


@dataclass(frozen=True, eq=False)
class TemporalState:
    size: Size
    thumbnail: np.ndarray
    regions: dict[RegionKey, RegionSummary]
    noise_transform: NoiseTransform
    accumulated_decay: float = 0.0
    changed_frame_count: int = 0  # the consecutive frames with new settings, which the previous output lags
    backlog: Backlog = field(default_factory=Backlog)
    deferred_retention: np.ndarray | float = 1.0  # the product of the retentions that skipped pixels did not get
    deferred_change: float = 0.0  # of the settings, on a last frame that was not stylized whole


class TemporalPlan(NamedTuple):
    """How one frame uses the frames before it. The defaults use none."""

    noise_transform: NoiseTransform = NoiseTransform()
    update_rate: float = 1.0
    flow: np.ndarray | None = None  # at the thumbnail's size
    retention: np.ndarray | None = None  # the weight of the previous output, at the thumbnail's size
    boxes: list[Box] | None = None  # outside of which `retention` is 1; None is the whole frame
    is_warp_sharpened: bool = False  # where frames are skipped, a linear warp would blur and make the sharpness pulse


class TemporalSmoother:
    def __init__(self) -> None:
        self._get_estimator = lru_cache(8)(lambda size: MotionEstimator())

    def plan_frame(
        self,
        image: np.ndarray,
        regions: Mapping[RegionKey, Region],
        smoothing: float,
        elapsed_seconds: float,
        state: TemporalState | None,
    ) -> tuple[TemporalPlan, TemporalState | None]:
        """`smoothing` is in 0..1, and `elapsed_seconds` is the time since the frame that `state` comes from."""
        if not smoothing:
            return TemporalPlan(), None
        size, thumbnail = get_size(image), create_thumbnail(image)
        summaries = summarize_regions(regions)
        motion = None
        if state and state.size == size:
            motion = self._get_estimator(size).estimate_motion(state.thumbnail, thumbnail)
        if state is None or motion is None or motion.is_cut:
            return TemporalPlan(), TemporalState(size, thumbnail, summaries, NoiseTransform())

        can_skip = all(region.scale == 1 and can_crop(region.style.model, size) for region in regions.values())
        fade_depth = smoothing * (_SKIPPING_NOISE_FADE if can_skip else 1)
        noise_transform = _move_noise(state.noise_transform, motion, size, elapsed_seconds, smoothing, fade_depth)
        update_rate = compute_update_rate(state.backlog.seconds + elapsed_seconds, smoothing)
        new_change = measure_change(state.regions, summaries)
        change = new_change + state.deferred_change
        refresh, is_fade = plan_refresh(change, state.changed_frame_count)
        if refresh is None:
            next_state = TemporalState(size, thumbnail, summaries, noise_transform, state.accumulated_decay)
            return TemporalPlan(noise_transform, update_rate), next_state

        decay = state.accumulated_decay + elapsed_seconds / (smoothing * OUTPUT_SECONDS)
        retention = state.deferred_retention
        if decay >= MIN_DECAY:
            retention = _apply_decay(retention, decay, motion.normalized_magnitude)
            decay = 0.0
        mask_change = measure_mask_change(state.regions, summaries, get_size(thumbnail))
        if mask_change is not None:  # where a mask has moved, the style has changed
            retention = retention * (1 - mask_change)

        update = None
        defers_change = is_fade and 0 < new_change <= _MAX_DEFERRED_CHANGE and not state.deferred_change
        if can_skip and (defers_change or not refresh):
            stride = max(region.style.model.manifest.spec.stride for region in regions.values())
            update = plan_partial_update(motion, mask_change, size, stride, elapsed_seconds, state.backlog)
        changed_frame_count = state.changed_frame_count + 1 if change else 0
        next_state = TemporalState(size, thumbnail, summaries, noise_transform, decay, changed_frame_count)
        if update:
            deferred_retention = retention + (1 - retention) * update.weights
            next_state = replace(
                next_state, backlog=update.backlog, deferred_retention=deferred_retention, deferred_change=change
            )
            retention = 1 - (1 - motion.confidence * retention) * update.weights
            plan = TemporalPlan(noise_transform, 0.0, motion.flow, retention, update.boxes, can_skip)
        else:
            # Where things move, the output decays fast enough to follow a fade, and refreshing it would add flicker.
            refreshed_area = 1 - motion.normalized_magnitude if is_fade else np.float32(1)
            retention = retention * motion.confidence * (1 - np.float32(refresh) * refreshed_area)
            follows_skipping = state.backlog.frame_count > 0
            plan = TemporalPlan(noise_transform, update_rate, motion.flow, retention, None, follows_skipping)
        # The thumbnail is blended like the output, so it shows what the output shows, and slow drift is detected.
        return plan, replace(next_state, thumbnail=blend_images(motion.warped, thumbnail, retention))


def _apply_decay(deferred_retention: np.ndarray | float, decay: float, magnitude: np.ndarray) -> np.ndarray:
    """The decay of skipped frames is made up only in part, because one large step would be visible."""
    retention = np.exp(-decay * (1 + (MOVING_DECAY_MULTIPLIER - 1) * magnitude))
    limit = _MIN_STILL_RETENTION + (_MIN_MOVING_RETENTION - _MIN_STILL_RETENTION) * magnitude
    minimum = np.minimum(np.minimum(retention, deferred_retention), limit)
    return np.maximum(deferred_retention * retention, minimum)


def measure_mask_change(
    previous: Mapping[RegionKey, RegionSummary], current: Mapping[RegionKey, RegionSummary], size: Size
) -> np.ndarray | None:
    """Return a map in 0..1 of `size`, or None if there are no masks."""
    change = None
    for key, summary in current.items():
        previous_mask = previous[key].mask
        if summary.mask is not None and previous_mask is not None:
            difference = cv2.resize(cv2.absdiff(summary.mask, previous_mask), size)
            change = difference if change is None else change + (1 - change) * difference
    return change


def compute_update_rate(elapsed_seconds: float, smoothing: float) -> float:
    return 1 - exp(-elapsed_seconds / (smoothing * _STATISTICS_SECONDS))


def plan_refresh(change: float, changed_frame_count: int) -> tuple[float | None, bool]:
    """Return the fraction of the previous output to discard, or None to start afresh; and whether this is a fade."""
    is_fade = changed_frame_count > (0 if change else 1)
    # The frame after a change starts afresh, so that it shows exactly the new settings.
    refresh = 1.0 if changed_frame_count and not change else change / _MAX_SETTINGS_CHANGE
    return None if change >= _MAX_SETTINGS_CHANGE or (refresh == 1 and not is_fade) else refresh, is_fade


def summarize_regions(regions: Mapping[RegionKey, Region]) -> dict[RegionKey, RegionSummary]:
    return {key: _summarize_region(region) for key, region in regions.items()}


def _summarize_region(region: Region) -> RegionSummary:
    weights = {embedding.digest: region.strength * weight for embedding, weight in region.style.components.items()}
    return RegionSummary(weights, region.match_color, region.fraction, region.mask)


def measure_change(previous: Mapping[RegionKey, RegionSummary], current: Mapping[RegionKey, RegionSummary]) -> float:
    """Return the largest change of a style's weight, or 1 for a change that is not one of weights."""
    if previous.keys() != current.keys():
        return 1.0
    change = 0.0
    for key, new in current.items():
        old = previous[key]
        if len({(summary.match_color, np.shape(summary.mask)) for summary in (old, new)}) > 1:  # type: ignore[arg-type]
            return 1.0
        differences = (new.weights.get(digest, 0) - old.weights.get(digest, 0) for digest in old.weights | new.weights)
        change = max(change, abs(new.fraction - old.fraction), *map(abs, differences))
    return round(change, 6)  # rounded timestamps must not extend a fade by one frame


def _move_noise(
    transform: NoiseTransform, motion: Motion, size: Size, elapsed_seconds: float, smoothing: float, fade_depth: float
) -> NoiseTransform:
    """The noise follows the camera. It cannot follow what moves by itself, so there it fades instead of sliding."""
    zoom = np.divide(size, get_size(motion.flow))
    offset_x, offset_y = transform.offset + motion.camera_motion * zoom / NOISE_STRIDE
    object_flow = (motion.flow[::4, ::4] - motion.camera_motion) * zoom.astype(np.float32)
    distance = np.hypot(object_flow[..., 0], object_flow[..., 1])
    relative_speed = np.minimum(distance / float(elapsed_seconds * NOISE_FADE_SPEED), 1)
    # Flow spills onto a blank wall behind a person, whose strokes must stay.
    fade = fade_depth * cv2.GaussianBlur(relative_speed * motion.motion_mask[::4, ::4], (0, 0), 1)
    gain = 1 - np.minimum(fade, 1)
    if transform.gain is not None:
        gain = np.minimum(gain, 1 - (1 - transform.gain) * exp(-elapsed_seconds / (smoothing * OUTPUT_SECONDS)))
    return NoiseTransform((float(offset_x), float(offset_y)), gain)
