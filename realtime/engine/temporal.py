"""Temporal smoothing.

The content statistics and the previous output carry over until the next cut. That output is warped along the sprites'
flow, and blended in wherever the scene still matches.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import exp
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.engine.areas import AreaPlan
from brushcam.engine.regions import Region, RegionKey
from brushcam.engine.skipping import (
    MEASURING_SECONDS,
    START_DRIFT,
    STOP_DRIFT,
    PartialUpdate,
    can_crop,
    can_skip_cells,
    compute_grid_size,
    find_sprite_cells,
    plan_partial_update,
)
from brushcam.imaging.blending import blend_images
from brushcam.imaging.changes import find_changed_cells, measure_mismatch, reduce_to_cells
from brushcam.imaging.cuts import is_cut
from brushcam.imaging.flow import measure_motion
from brushcam.imaging.operations import HOST_OPERATIONS
from brushcam.imaging.resize import get_size, resize_image

# Time constants at a smoothing of 1.
_STATISTICS_SECONDS = 1.0
_OUTPUT_SECONDS = 0.25
_MOVING_DECAY_MULTIPLIER = 2.2  # each warp blurs, so where things move a long blend would erase fine strokes
# Blending bytes by less than this would round every small change away permanently, so smaller decays accumulate.
_MIN_DECAY = 0.1
_MAX_SETTINGS_CHANGE = 0.4  # of a style's weight in one frame, at which none of the previous output is kept
_FADE_CHANGE = 0.2  # the same during a fade, whose lag would otherwise end in a jump
_MIN_MASK_CHANGE = 0.01


@dataclass(frozen=True, eq=False)
class RegionSummary:
    """What a region looked like, to measure how far the settings change."""

    weights: dict[str, float]  # by `StyleEmbedding.digest`, times the strength
    match_color: bool
    fraction: float
    mask: np.ndarray | None
    texture: float | None = None  # None without `AreaPlan.has_gate`


@dataclass(frozen=True, eq=False)
class TemporalState:
    size: Size  # `AreaPlan.sprite_size`, so that a change of only the inference size is blended over
    thumbnail: np.ndarray  # blended like the output, so that its lag lowers the confidence
    regions: dict[RegionKey, RegionSummary]
    preview: np.ndarray | None = None  # each part as it was when it was last stylized
    accumulated_decay: float = 0.0
    changed_frame_count: int = 0  # the consecutive frames with new settings, which the previous output lags
    partial_seconds: float = 0.0  # since the first change after the last whole frame
    is_settled: bool = True  # whether the statistics are held; once they move, they do until `STOP_DRIFT`


class TemporalPlan(NamedTuple):
    """How one frame uses the frames before it. The defaults use none."""

    update_rate: float = 1.0
    flow: np.ndarray | None = None
    retention: np.ndarray | None = None  # the weight of the previous output, at the thumbnail's size
    partial_update: PartialUpdate | None = None  # None stylizes the whole frame


def plan_smoothing(
    preview: np.ndarray,
    thumbnail: np.ndarray,
    area: AreaPlan,
    get_flow: Callable[[], np.ndarray],
    find_changed_centers: Callable[[], np.ndarray],
    elapsed_seconds: float,
    state: TemporalState | None,
    measure_drift: Callable[[], float],
) -> tuple[TemporalPlan, TemporalState | None]:
    """`elapsed_seconds` is the time since the frame that `state` comes from.

    `get_flow` and `find_changed_centers` wait for the sprites, and `measure_drift` for the previous frame's network.
    """
    if not (smoothing := area.smoothing):
        return TemporalPlan(), None
    preview = cv2.GaussianBlur(preview, (3, 3), 0)
    texture = area.texture if area.has_gate else None
    summaries = {key: _summarize_region(region, texture) for key, region in area.regions.items()}
    next_state = TemporalState(area.sprite_size, thumbnail, summaries, preview)
    if state is None or state.size != area.sprite_size or state.thumbnail.shape != thumbnail.shape:
        return TemporalPlan(), next_state
    motion = measure_motion(state.thumbnail, thumbnail, get_flow())
    if is_cut(state.thumbnail, thumbnail, motion.warped):
        return TemporalPlan(), next_state

    update_rate = 1 - exp(-elapsed_seconds / (smoothing * _STATISTICS_SECONDS))
    change = _measure_change(state.regions, summaries)
    refresh, is_fade = _plan_refresh(change, state.changed_frame_count)
    if refresh is None:
        return TemporalPlan(update_rate), replace(next_state, accumulated_decay=state.accumulated_decay)

    accumulated_decay = state.accumulated_decay + elapsed_seconds / (smoothing * _OUTPUT_SECONDS)
    decay = min(accumulated_decay, 100) if accumulated_decay >= _MIN_DECAY else 0.0
    mask_change = _measure_mask_change(state.regions, summaries, get_size(thumbnail))
    retention = np.exp(-decay * (1 + (_MOVING_DECAY_MULTIPLIER - 1) * motion.normalized_magnitude))
    retention *= 1 - mask_change
    next_state = replace(
        next_state,
        thumbnail=blend_images(motion.warped, thumbnail, retention * motion.confidence),
        accumulated_decay=0.0 if decay else accumulated_decay,
        changed_frame_count=state.changed_frame_count + 1 if change else 0,
    )
    previous = resize_image(state.thumbnail, get_size(preview)) if state.preview is None else state.preview
    retention *= np.minimum(motion.confidence, 1 - measure_mismatch(previous, preview, motion))
    # Where things move, the output decays fast enough to follow a fade, and refreshing it would add flicker.
    retention *= 1 - refresh * (1 - motion.normalized_magnitude if is_fade else 1)

    if refresh or not _can_skip(area):
        return TemporalPlan(update_rate, motion.flow, retention), next_state
    grid_size = compute_grid_size(area.size)
    cells = find_sprite_cells(find_changed_centers(), area.sprite_size, grid_size)
    if can_skip_cells(cells):
        cells |= find_changed_cells(previous, preview, grid_size)
    if mask_change.any():
        cells |= reduce_to_cells(mask_change > _MIN_MASK_CHANGE, grid_size)
    if not (can_skip_cells(cells) and measure_drift() < (START_DRIFT if state.is_settled else STOP_DRIFT)):
        return TemporalPlan(update_rate, motion.flow, retention), replace(next_state, is_settled=False)
    partial_seconds = state.partial_seconds + elapsed_seconds if state.partial_seconds or cells.any() else 0
    stride = max(region.style.model.manifest.spec.stride for region in area.regions.values())
    update = plan_partial_update(cells, area.size, stride, partial_seconds > MEASURING_SECONDS)
    preview, partial_seconds = update.apply_to(previous, preview), 0 if update.is_whole else partial_seconds
    next_state = replace(next_state, is_settled=True, preview=preview, partial_seconds=partial_seconds)
    return TemporalPlan(update_rate, motion.flow, retention, update), next_state


def _can_skip(area: AreaPlan) -> bool:
    return area.operations is HOST_OPERATIONS and all(
        region.scale == 1 and can_crop(region.style.model, area.size) for region in area.regions.values()
    )


def _measure_mask_change(
    previous: Mapping[RegionKey, RegionSummary], current: Mapping[RegionKey, RegionSummary], size: Size
) -> np.ndarray:
    """Return a map in 0..1 of `size`. Where a mask has moved, the style has changed."""
    change, previous_masks = np.zeros(size[::-1], np.float32), []
    for key, summary in current.items():
        if summary.mask is not None and (previous_mask := previous[key].mask) is not None:
            change += (1 - change) * cv2.resize(cv2.absdiff(summary.mask, previous_mask), size)
            previous_masks.append(previous_mask)
    if previous_masks:  # outside of every region, the previous output may be the source
        change[cv2.resize(np.add.reduce(previous_masks), size) == 0] *= 1e6
    return np.minimum(change, 1)


def _plan_refresh(change: float, changed_frame_count: int) -> tuple[float | None, bool]:
    """Return the fraction of the previous output to discard, or None to reset it; and whether this is a fade."""
    is_fade = changed_frame_count > (0 if change else 1)
    refresh = min(1.0, change / (_FADE_CHANGE if is_fade else _MAX_SETTINGS_CHANGE))
    if changed_frame_count and not change:  # so that the frame after a change shows exactly the new settings
        refresh = 1.0
    return None if change >= _MAX_SETTINGS_CHANGE or (refresh == 1 and not is_fade) else refresh, is_fade


def _summarize_region(region: Region, texture: float | None) -> RegionSummary:
    weights = {embedding.digest: region.strength * weight for embedding, weight in region.style.components.items()}
    return RegionSummary(weights, region.match_color, region.fraction, region.mask, texture)


def _measure_change(previous: Mapping[RegionKey, RegionSummary], current: Mapping[RegionKey, RegionSummary]) -> float:
    """Return the largest change of a style's weight, or 1 for a change that is not one of weights."""
    if previous.keys() != current.keys():
        return 1.0
    change = 0.0
    for key, new in current.items():
        old = previous[key]
        if len({(summary.match_color, np.shape(summary.mask), summary.texture is None) for summary in (old, new)}) > 1:  # type: ignore[arg-type]
            return 1.0
        differences = (new.weights.get(digest, 0) - old.weights.get(digest, 0) for digest in old.weights | new.weights)
        texture_change = (new.texture or 0) - (old.texture or 0)
        change = max(change, *map(abs, (new.fraction - old.fraction, texture_change, *differences)))
    return round(change, 6)  # rounded timestamps must not extend a fade by one frame
