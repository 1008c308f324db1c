"""`FrameProcessor`: one frame through tracking, the network, temporal smoothing and composition, on any device."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from math import inf

import numpy as np

from brushcam.core.allocator import raise_trim_threshold
from brushcam.core.frame import Frame
from brushcam.engine.areas import AreaKey, AreaPlan, compute_elapsed_seconds, plan_areas
from brushcam.engine.canvas import Canvas, create_canvas, get_transparency
from brushcam.engine.inference import RegionRenderer, Scene
from brushcam.engine.regions import FrameMasks
from brushcam.engine.state import AreaState, StreamState
from brushcam.engine.temporal import TemporalPlan, plan_smoothing
from brushcam.engine.texture import LayerRenderer, Layers, mix_regions
from brushcam.engine.tracking import advance_track, compute_flow, find_changed_centers, track_motion
from brushcam.imaging.color_preservation import compute_brightness_weights
from brushcam.imaging.detail import GatedLayer
from brushcam.imaging.exposure import Exposure, estimate_exposure, normalize_exposure
from brushcam.imaging.flow import compute_preview_size, create_thumbnail
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations, Pixels
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.constants import MIN_FINE_GATE
from brushcam.imaging.texture.sprites import SpriteNoise
from brushcam.styles.settings import RenderSettings


@dataclass(frozen=True, eq=False)
class _SmoothedArea:
    """The active area of a frame, or an inset in one of its letterbox bars, before it is composed."""

    plan: AreaPlan
    source: Pixels
    reduced: Pixels  # at the inference size
    exposure: Exposure
    images: tuple[Pixels, ...]  # as `AreaState.smoothed`
    layers: Layers
    reduced_layers: Layers
    state: AreaState


class FrameProcessor:
    """Holds no stream state. One thread may submit a frame while another composes an earlier one."""

    def __init__(self) -> None:
        raise_trim_threshold()
        self._renderer = RegionRenderer()
        self._get_layer_renderer = lru_cache(8)(lambda key: LayerRenderer())
        self._executor = ThreadPoolExecutor(1, "sprites")
        self.stage_seconds: dict[str, float] = defaultdict(float)  # accumulated wall time, for benchmarks

    def submit_frame(
        self, frame: Frame, settings: RenderSettings, masks: FrameMasks, state: StreamState
    ) -> tuple[Callable[[], Frame], StreamState]:
        """Return a function that returns the stylized frame, and the next state. A GPU is not waited for."""
        canvas = create_canvas(frame, state.letterbox)
        elapsed_seconds = compute_elapsed_seconds(frame, state.timestamp)
        area_states, pending_images = {}, {}
        for key, plan in plan_areas(canvas.letterbox, get_transparency(frame), settings, masks).items():
            area, area_states[key] = self._submit_area(
                canvas, key, plan, settings, elapsed_seconds, state.get_area(key)
            )
            if area:
                pending_images[plan.box] = cache(partial(self._compose_area, area))
                if plan.operations is not HOST_OPERATIONS:  # queued now, so that the device is never idle
                    canvas.start_output(pending_images[plan.box]())
        next_state = StreamState(float(frame.timestamp), canvas.letterbox, area_states, state.person)
        return lambda: canvas.create_frame({box: get_image() for box, get_image in pending_images.items()}), next_state

    def _submit_area(
        self, canvas: Canvas, key: AreaKey, plan: AreaPlan, settings: RenderSettings, seconds: float, state: AreaState
    ) -> tuple[_SmoothedArea | None, AreaState]:
        operations, is_on_host = plan.operations, plan.operations is HOST_OPERATIONS
        preview = canvas.read_preview(plan.box, compute_preview_size(plan.sprite_size))
        thumbnail = create_thumbnail(preview, plan.sprite_size)
        arguments = thumbnail, plan.sprite_size, settings, state.track
        if not plan.regions:
            return None, AreaState(advance_track(*arguments, seconds, track_motion(*arguments)))
        # The sprites take about as long as this thread's work before the network, and neither keeps two cores busy.
        pending_shifts = self._executor.submit(track_motion, *arguments)
        pending_track = self._executor.submit(lambda: advance_track(*arguments, seconds, pending_shifts.result()))
        pending_layers = self._executor.submit(
            lambda: self._get_layer_renderer(key).draw_layers(plan, pending_track.result().sprites, settings.is_still)
        )
        source = operations.upload_array(canvas.read_area(plan.box))
        reduced = operations.resize_image(source, plan.size)
        measured = reduced if is_on_host else preview
        exposure, exposure_state = estimate_exposure(measured, state.exposure, seconds, plan.visibility)
        normalized, preview = operations.normalize_exposure(reduced, exposure), normalize_exposure(preview, exposure)
        is_resized = bool(state.smoothed) and get_size(state.smoothed[0]) != plan.size
        with self._measure_stage("motion"):
            temporal_plan, temporal_state = plan_smoothing(
                preview,
                thumbnail if exposure.is_normal else create_thumbnail(preview, plan.sprite_size),
                plan,
                lambda: compute_flow(state.track, pending_shifts.result()),
                lambda: find_changed_centers(state.track, pending_track.result()),
                seconds,
                state.temporal,
                inf if is_resized else state.inference.measure_drift(),  # so that nothing is skipped
            )
        with self._measure_stage("layer"):
            track, (layers, reduced_layers) = pending_track.result(), pending_layers.result()
            noise = SpriteNoise(track.sprites, max(plan.size) / max(plan.sprite_size))
            scene = Scene(normalized, normalized if is_on_host else preview, noise, reduced_layers)
        with self._measure_stage("network"):
            stylized, inference_state = self._renderer.render_regions(scene, plan, temporal_plan, state.inference)
        with self._measure_stage("blend"):
            stylized, smoothed = _smooth_images(stylized, temporal_plan, state, operations)
        kept_images = (stylized, smoothed) if temporal_state else ((), ())
        state = AreaState(track, exposure_state, temporal_state, inference_state, *kept_images)
        return _SmoothedArea(plan, source, reduced, exposure, smoothed, layers, reduced_layers, state), state

    def _compose_area(self, area: _SmoothedArea) -> Pixels:
        plan, operations = area.plan, area.plan.operations
        with self._measure_stage("compose"):
            image = operations.restore_exposure(area.images[0], area.exposure)
            if area.layers:
                image = _restore_size_with_texture(image, area)
            else:
                image = operations.restore_size(image, area.reduced, area.source)
        if np.any(plan.color_preservation):
            weights = compute_brightness_weights(plan.box.size, plan.opacity, plan.visibility, plan.color_preservation)
            recolored = operations.preserve_colors(image, area.source, weights)
            image = operations.blend_by_mask(recolored, image, plan.color_preservation)
        image = operations.blend_by_mask(image, area.source, plan.opacity)
        is_shared = isinstance(image, np.ndarray) and image is area.images[0]
        return image.copy() if is_shared else image  # the caller may draw on it

    @contextmanager
    def _measure_stage(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.stage_seconds[name] += time.perf_counter() - start_time


def _smooth_images(
    stylized: tuple[Pixels, ...], plan: TemporalPlan, state: AreaState, operations: PixelOperations
) -> tuple[tuple[Pixels, ...], tuple[Pixels, ...]]:
    """Return the next `AreaState.stylized` and `AreaState.smoothed`."""
    if plan.partial_update:
        stylized = tuple(map(plan.partial_update.apply_to, map(np.asarray, state.stylized), stylized, strict=True))
    if plan.flow is None or plan.retention is None:
        return stylized, stylized
    smoothed = []
    for previous, current in zip(state.smoothed, stylized, strict=True):
        previous = operations.resize_image(operations.upload_array(previous), get_size(current))
        smoothed.append(operations.blend_warped(previous, current, plan.flow, plan.retention))
    return stylized, tuple(smoothed)


def _restore_size_with_texture(base: Pixels, area: _SmoothedArea) -> Pixels:
    plan, operations, colors = area.plan, area.plan.operations, area.state.inference.colors
    texture = GatedLayer(area.images[1], mix_regions(area.layers, plan, colors), area.exposure.gain)
    if plan.box.size > plan.sprite_size:
        # The whole layer is added with at least this gate, so its coarser bands are first taken out again.
        texture = texture._replace(min_gate=MIN_FINE_GATE * max(plan.coarse_size) / max(plan.sprite_size))
        coarse_layer = mix_regions(area.reduced_layers, plan, colors)
        coarse_layer = operations.resize_image(operations.resize_image(coarse_layer, plan.coarse_size), plan.size)
        base = operations.add_texture(base, texture._replace(layer=coarse_layer), True)
    return operations.restore_size(base, area.reduced, area.source, texture)
