"""Temporal smoothing on a device: the host's part of `track_motion`, which makes the decisions that need pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import exp
from typing import NamedTuple, Self

import numpy as np

from brushcam.backends.cuda.arrays import Array
from brushcam.backends.device_graphs import DeviceGraphs, create_size_array
from brushcam.core.frame import Size
from brushcam.engine import temporal
from brushcam.engine.regions import Region, RegionKey
from brushcam.imaging.flow import compute_thumbnail_size

_THUMBNAIL_MULTIPLE = 16  # so that every level of the flow's pyramid halves exactly
_NO_OFFSET, _NO_GAIN = np.zeros((1, 2, 1, 1), np.float32), np.ones((1, 1, 1, 1), np.float32)
_NO_MASK_CHANGE = np.zeros((1, 1), np.float32)
FULL_RATE = np.ones((), np.float32)


@dataclass(frozen=True, eq=False)
class DeviceTemporalState:
    """The arrays are on the device, or on the host if the state was restored."""

    size: Size
    thumbnail: Array
    noise_offset: Array
    noise_gain: Array
    output: Array  # 1x3xHxW uint8
    regions: dict[RegionKey, temporal.RegionSummary]
    accumulated_decay: float = 0.0
    changed_frame_count: int = 0


class TrackingParameters(NamedTuple):
    """The input of `track_motion`, in its order."""

    has_history: bool
    width: int
    height: int
    smoothing: float
    update_rate: float
    fade_distance: float  # pixels in this frame's time, at which the noise has faded as far as it will
    noise_retention: float
    decay: float
    moving_decay: float
    refresh: float
    moving_refresh: float


class DeviceTemporalPlan(NamedTuple):
    """How one frame uses the frames before it. The defaults use none."""

    noise_offset: Array = _NO_OFFSET
    noise_gain: Array = _NO_GAIN
    update_rate: Array = FULL_RATE
    flow_and_retention: tuple[Array, ...] = ()
    state: DeviceTemporalState | None = None  # the next one, but still with the previous output

    def replace_noise_offset(self, offset: tuple[float, float]) -> Self:
        if self.state is None:
            return self
        array = np.array(offset, np.float32).reshape(_NO_OFFSET.shape)
        return self._replace(noise_offset=array, state=replace(self.state, noise_offset=array))


def compute_device_thumbnail_size(size: Size) -> Size:
    width, height = (_THUMBNAIL_MULTIPLE * round(side / _THUMBNAIL_MULTIPLE) for side in compute_thumbnail_size(size))
    return width, height


def plan_frame(
    graphs: DeviceGraphs,
    thumbnail: Array,
    size: Size,
    regions: Mapping[RegionKey, Region],
    smoothing: float,
    elapsed_seconds: float,
    state: DeviceTemporalState | None,
) -> DeviceTemporalPlan:
    """As `TemporalSmoother.plan_frame`. It does not wait for the device, so the host never learns of a cut."""
    if not smoothing:
        return DeviceTemporalPlan()
    summaries = temporal.summarize_regions(regions)
    has_history = state is not None and state.size == size
    if state is None or not has_history:
        noise_gain = np.ones((1, 1, thumbnail.shape[2] // 4, thumbnail.shape[3] // 4), np.float32)
        output = np.zeros((1, 3, *size[::-1]), np.uint8)
        state = DeviceTemporalState(size, thumbnail, _NO_OFFSET, noise_gain, output, summaries)
    change = temporal.measure_change(state.regions, summaries)
    refresh, is_fade = temporal.plan_refresh(change, state.changed_frame_count)
    mask_change, changed_frame_count = None, 0
    if refresh is None:
        refresh, is_fade = 1.0, False
    else:
        mask_change = temporal.measure_mask_change(state.regions, summaries, (thumbnail.shape[3], thumbnail.shape[2]))
        changed_frame_count = state.changed_frame_count + 1 if change else 0
    frame_decay = elapsed_seconds / (smoothing * temporal.OUTPUT_SECONDS)
    accumulated_decay = state.accumulated_decay + frame_decay if has_history else 0.0
    decay = accumulated_decay if accumulated_decay >= temporal.MIN_DECAY else 0.0
    parameters = TrackingParameters(
        has_history,
        *size,
        smoothing,
        update_rate=temporal.compute_update_rate(elapsed_seconds, smoothing),
        fade_distance=elapsed_seconds * temporal.NOISE_FADE_SPEED,
        noise_retention=exp(-frame_decay),
        decay=decay,
        moving_decay=decay * temporal.MOVING_DECAY_MULTIPLIER,
        refresh=refresh,
        moving_refresh=0 if is_fade else refresh,
    )
    thumbnail, noise_offset, noise_gain, flow, retention, update_rate = graphs.run_graph(
        "track_motion",
        thumbnail,
        state.thumbnail,
        state.noise_offset,
        state.noise_gain,
        _NO_MASK_CHANGE if mask_change is None else mask_change,
        np.clip(parameters, 0, 1e30).astype(np.float32),  # a tiny smoothing would overflow
    )
    state = DeviceTemporalState(
        size,
        thumbnail,
        noise_offset,
        noise_gain,
        state.output,
        summaries,
        accumulated_decay - decay,
        changed_frame_count,
    )
    return DeviceTemporalPlan(noise_offset, noise_gain, update_rate, (flow, retention), state)


def smooth_output(
    graphs: DeviceGraphs, image: Array, size: Size, plan: DeviceTemporalPlan
) -> tuple[Array, DeviceTemporalState | None]:
    """Return `image`, cropped to `size` and blended with the previous output; and the next state."""
    if plan.state is None:
        return graphs.crop_image(image, size), None
    image, output = graphs.run_graph(
        "smooth_output", image, create_size_array(size), plan.state.output, *plan.flow_and_retention
    )
    return image, replace(plan.state, output=output)
