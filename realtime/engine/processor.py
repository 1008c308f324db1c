"""`FrameProcessor`: one frame through tracking, the network, temporal smoothing and composition, on any device."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import inf
from typing import NamedTuple

import numpy as np

from brushcam.core.allocator import raise_trim_threshold
from brushcam.core.frame import Frame
from brushcam.core.workers import Workers
from brushcam.engine.areas import AreaKey, AreaPlan, compute_elapsed_seconds, plan_areas
from brushcam.engine.canvas import Canvas, create_canvas, get_transparency
from brushcam.engine.inference import RegionRenderer, Scene
from brushcam.engine.regions import FrameMasks
from brushcam.engine.state import AreaState, RenderState, StreamState
from brushcam.engine.temporal import TemporalPlan, plan_smoothing
from brushcam.engine.texture import LayerRenderer, Layers, mix_regions
from brushcam.engine.tracking import TrackingStep, find_changed_centers
from brushcam.imaging.boxes import Box
from brushcam.imaging.color_preservation import compute_brightness_weights
from brushcam.imaging.detail import GatedLayer
from brushcam.imaging.exposure import Exposure, estimate_exposure, normalize_exposure
from brushcam.imaging.flow import compute_preview_size, create_thumbnail
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations, Pixels
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.constants import MIN_FINE_GATE
from brushcam.imaging.texture.sprites import SpriteNoise, Sprites
from brushcam.styles.settings import RenderSettings


class _Inputs(NamedTuple):
    """One area's images, where the network runs."""

    source: Pixels
    reduced: Pixels  # at the inference size


@dataclass(frozen=True, eq=False)
class _AreaJob:
    """The active area of a frame, or an inset in one of its letterbox bars, while it is in flight."""

    plan: AreaPlan
    inputs: Future[_Inputs]
    layers: Future[tuple[Layers, Layers]]  # at the output's size, and at the inference size
    preview: np.ndarray  # with the exposure normalized
    exposure: Exposure
    sprites: Sprites
    temporal_plan: TemporalPlan


class FrameProcessor:
    """Holds no stream state. One thread may submit a frame while another composes an earlier one."""

    def __init__(self) -> None:
        raise_trim_threshold()
        self._renderer, self._get_layer_renderer = RegionRenderer(), lru_cache(8)(lambda key: LayerRenderer())
        self._sprite_worker, self._network_worker = Workers("sprites"), Workers("network")
        self.stage_seconds: dict[str, float] = defaultdict(float)  # accumulated wall time, for benchmarks

    def submit_frame(
        self, frame: Frame, settings: RenderSettings, masks: FrameMasks, state: StreamState
    ) -> tuple[Callable[[], Frame], StreamState]:
        """Return a function that returns the stylized frame, and the next state. The network is not waited for."""
        canvas = create_canvas(frame, state.letterbox)
        elapsed_seconds = compute_elapsed_seconds(frame, state.timestamp)
        area_states, pending_images = {}, dict[Box, Callable[[], Pixels]]()
        for key, plan in plan_areas(canvas.letterbox, get_transparency(frame), settings, masks).items():
            previous = state.get_area(key)
            job, area_states[key] = self._analyze_area(canvas, key, plan, settings, elapsed_seconds, previous)
            if job:
                render_state = previous.wait_for_render()  # here, so that a caller cannot queue frames without limit
                render = self._network_worker.submit(self._render_area, job, render_state)
                kept_render = render if plan.smoothing else self._network_worker.submit(_discard_images, render)
                area_states[key] = replace(area_states[key], render=kept_render)
                pending_images[plan.box] = compose = partial(self._compose_area, job, render)
                if plan.operations is not HOST_OPERATIONS:  # queued at once, so that the device is never idle
                    pending_images[plan.box] = self._network_worker.submit(_start_output, canvas, compose).result
        next_state = StreamState(float(frame.timestamp), canvas.letterbox, area_states, state.person)
        return lambda: canvas.create_frame({box: get_image() for box, get_image in pending_images.items()}), next_state

    def _analyze_area(
        self, canvas: Canvas, key: AreaKey, plan: AreaPlan, settings: RenderSettings, seconds: float, state: AreaState
    ) -> tuple[_AreaJob | None, AreaState]:
        preview = canvas.read_preview(plan.box, compute_preview_size(plan.sprite_size))
        thumbnail = create_thumbnail(preview, plan.sprite_size)
        step = TrackingStep(state.track, thumbnail, plan.sprite_size, settings, seconds)
        if not plan.regions:
            return None, AreaState(step.advance_track(step.find_shifts()))
        shifts = self._sprite_worker.submit(step.find_shifts)
        track = self._sprite_worker.submit(lambda: step.advance_track(shifts.result()))
        draw_layers = self._get_layer_renderer(key).draw_layers
        layers = self._sprite_worker.submit(lambda: draw_layers(plan, track.result().sprites, settings.is_still))
        inputs = self._network_worker.submit(_prepare_inputs, canvas.read_area(plan.box), plan)
        exposure, exposure_state = estimate_exposure(preview, state.exposure, seconds, plan.visibility)
        preview = normalize_exposure(preview, exposure)
        with self._measure_stage("motion"):
            temporal_plan, temporal_state = plan_smoothing(
                preview,
                thumbnail if exposure.is_normal else create_thumbnail(preview, plan.sprite_size),
                plan,
                lambda: step.compute_flow(shifts.result()),
                lambda: find_changed_centers(state.track, track.result()),
                seconds,
                state.temporal,
                lambda: _measure_drift(state.wait_for_render(), plan),
            )
            job = _AreaJob(plan, inputs, layers, preview, exposure, track.result().sprites, temporal_plan)
        return job, AreaState(track.result(), exposure_state, temporal_state)

    def _render_area(self, job: _AreaJob, state: RenderState) -> RenderState:
        plan, operations = job.plan, job.plan.operations
        with self._measure_stage("layer"):
            image = operations.normalize_exposure(job.inputs.result().reduced, job.exposure)
            noise = SpriteNoise(job.sprites, max(plan.size) / max(plan.sprite_size))
            scene = Scene(image, image if operations is HOST_OPERATIONS else job.preview, noise, job.layers.result()[1])
        with self._measure_stage("network"):
            stylized, inference_state = self._renderer.render_regions(scene, plan, job.temporal_plan, state.inference)
        with self._measure_stage("blend"):
            return RenderState(inference_state, *_smooth_images(stylized, job.temporal_plan, state, operations))

    def _compose_area(self, job: _AreaJob, render: Future[RenderState]) -> Pixels:
        plan, operations, state = job.plan, job.plan.operations, render.result()
        source, reduced = job.inputs.result()
        with self._measure_stage("compose"):
            image, texture = operations.restore_exposure(state.smoothed[0], job.exposure), None
            if job.layers.result()[0]:
                image, texture = _prepare_texture(image, job, state)
            image = operations.restore_size(image, reduced, source, texture)
        if np.any(plan.color_preservation):
            weights = compute_brightness_weights(plan.box.size, plan.opacity, plan.visibility, plan.color_preservation)
            recolored = operations.preserve_colors(image, source, weights)
            image = operations.blend_by_mask(recolored, image, plan.color_preservation)
        image = operations.blend_by_mask(image, source, plan.opacity)
        is_shared = isinstance(image, np.ndarray) and image is state.smoothed[0]
        return image.copy() if is_shared else image  # the caller may draw on it

    @contextmanager
    def _measure_stage(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.stage_seconds[name] += time.perf_counter() - start_time


def _prepare_inputs(image: Pixels, plan: AreaPlan) -> _Inputs:
    source = plan.operations.upload_array(image)
    return _Inputs(source, plan.operations.resize_image(source, plan.size))


def _discard_images(render: Future[RenderState]) -> RenderState:
    return RenderState(render.result().inference)


def _start_output(canvas: Canvas, compose_area: Callable[[], Pixels]) -> Pixels:
    canvas.start_output(image := compose_area())
    return image


def _measure_drift(state: RenderState, plan: AreaPlan) -> float:
    """Without a previous result of this size, it is infinite, so that nothing is skipped."""
    return state.inference.measure_drift() if state.stylized and get_size(state.stylized[0]) == plan.size else inf


def _smooth_images(
    stylized: tuple[Pixels, ...], plan: TemporalPlan, state: RenderState, operations: PixelOperations
) -> tuple[tuple[Pixels, ...], tuple[Pixels, ...]]:
    """Return the next `RenderState.stylized` and `RenderState.smoothed`."""
    if plan.partial_update:
        stylized = tuple(map(plan.partial_update.apply_to, map(np.asarray, state.stylized), stylized, strict=True))
    if plan.flow is None or plan.retention is None or not state.smoothed:
        return stylized, stylized
    smoothed, retention = [], operations.upload_array(plan.retention)
    for previous, current in zip(state.smoothed, stylized, strict=True):
        previous = operations.resize_image(operations.upload_array(previous), get_size(current))
        smoothed.append(operations.blend_warped(previous, current, plan.flow, retention))
    return stylized, tuple(smoothed)


def _prepare_texture(base: Pixels, job: _AreaJob, state: RenderState) -> tuple[Pixels, GatedLayer]:
    """Return the base image to enlarge, and what is added to it."""
    plan, operations, colors = job.plan, job.plan.operations, state.inference.colors
    layers, reduced_layers = job.layers.result()
    texture = GatedLayer(state.smoothed[1], mix_regions(layers, plan, colors), job.exposure.gain)
    if plan.box.size > plan.sprite_size:
        # The whole layer is added with at least this gate, so its coarser bands are first taken out again.
        texture = texture._replace(min_gate=MIN_FINE_GATE * max(plan.coarse_size) / max(plan.sprite_size))
        coarse_layer = mix_regions(reduced_layers, plan, colors)
        coarse_layer = operations.resize_image(operations.resize_image(coarse_layer, plan.coarse_size), plan.size)
        base = operations.add_texture(base, texture._replace(layer=coarse_layer), True)
    return base, texture
