"""`FrameProcessor`: one frame through the network and temporal smoothing, on any device."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from brushcam.core.allocator import raise_trim_threshold
from brushcam.core.frame import Frame
from brushcam.engine.areas import AreaPlan, compute_elapsed_seconds, plan_areas
from brushcam.engine.canvas import create_canvas, get_transparency
from brushcam.engine.inference import RegionRenderer, Scene
from brushcam.engine.regions import FrameMasks
from brushcam.engine.state import AreaState, StreamState, Track
from brushcam.engine.temporal import TemporalSmoother
from brushcam.engine.tracking import CameraTracker
from brushcam.imaging.color_preservation import compute_brightness_weights
from brushcam.imaging.exposure import Exposure, estimate_exposure, normalize_exposure
from brushcam.imaging.flow import compute_preview_size
from brushcam.imaging.operations import HOST_OPERATIONS, Pixels
from brushcam.styles.settings import RenderSettings


@dataclass(frozen=True, eq=False)
class _SmoothedArea:
    """The active area of a frame, or an inset in one of its letterbox bars, before it is composed."""

    plan: AreaPlan
    source: Pixels
    reduced: Pixels  # at the inference size
    exposure: Exposure
    smoothed: Pixels
    state: AreaState


class FrameProcessor:
    """Holds no stream state. One thread may submit a frame while another composes an earlier one."""

    def __init__(self) -> None:
        raise_trim_threshold()
        self._tracker, self._smoother, self._renderer = CameraTracker(), TemporalSmoother(), RegionRenderer()
        self.stage_seconds: dict[str, float] = defaultdict(float)  # accumulated wall time, for benchmarks

    def submit_frame(
        self, frame: Frame, settings: RenderSettings, masks: FrameMasks, state: StreamState
    ) -> tuple[Callable[[], Frame], StreamState]:
        """Return a function that returns the stylized frame, and the next state. A GPU is not waited for."""
        canvas = create_canvas(frame, state.letterbox)
        elapsed_seconds = compute_elapsed_seconds(frame, state.timestamp)
        area_states, pending_images = {}, {}
        for key, plan in plan_areas(canvas.letterbox, get_transparency(frame), settings, masks).items():
            with self._measure_stage("motion"):
                preview, previous = canvas.read_preview(plan.box, compute_preview_size(plan.size)), state.get_area(key)
                track = self._tracker.track_area(preview, plan.size, settings, elapsed_seconds, previous.track)
            area_states[key] = AreaState(track=track)
            if plan.regions:
                source = plan.operations.upload_array(canvas.read_area(plan.box))
                area = self._smooth_area(source, preview, plan, track, settings, elapsed_seconds, previous)
                area_states[key] = area.state
                pending_images[plan.box] = cache(partial(self._compose_area, area, settings))
                if plan.operations is not HOST_OPERATIONS:  # queued now, so that the device is never idle
                    canvas.start_output(pending_images[plan.box]())
        next_state = StreamState(float(frame.timestamp), canvas.letterbox, area_states, state.person)
        return lambda: canvas.create_frame({box: get_image() for box, get_image in pending_images.items()}), next_state

    def _smooth_area(
        self,
        source: Pixels,
        preview: np.ndarray,
        plan: AreaPlan,
        track: Track,
        settings: RenderSettings,
        elapsed_seconds: float,
        state: AreaState,
    ) -> _SmoothedArea:
        operations, is_on_host = plan.operations, plan.operations is HOST_OPERATIONS
        with self._measure_stage("downscale"):
            reduced = operations.resize_image(source, plan.size)
        exposure, exposure_state = estimate_exposure(
            reduced if is_on_host else preview, state.exposure, elapsed_seconds, plan.visibility
        )
        normalized, preview = operations.normalize_exposure(reduced, exposure), normalize_exposure(preview, exposure)
        with self._measure_stage("motion"):
            temporal_plan, temporal_state = self._smoother.plan_frame(
                preview,
                plan,
                settings.temporal_smoothing,
                elapsed_seconds,
                state.temporal,
                state.inference.measure_drift(),
            )
        with self._measure_stage("network"):
            scene = Scene(normalized, normalized if is_on_host else preview, track.noise)
            stylized, inference_state = self._renderer.render_regions(scene, plan, temporal_plan, state.inference)
        with self._measure_stage("blend"):
            if temporal_plan.partial_update:
                stylized = temporal_plan.partial_update.apply_to(np.asarray(state.stylized), stylized)
            smoothed = stylized
            if temporal_plan.flow is not None and temporal_plan.retention is not None:
                previous = operations.upload_array(state.smoothed)
                smoothed = operations.blend_warped(previous, stylized, temporal_plan.flow, temporal_plan.retention)
        images = (stylized, smoothed) if temporal_state else (None, None)
        next_state = AreaState(track, exposure_state, temporal_state, inference_state, *images)
        return _SmoothedArea(plan, source, reduced, exposure, smoothed, next_state)

    def _compose_area(self, area: _SmoothedArea, settings: RenderSettings) -> Pixels:
        """Restore the exposure and the size, and blend with the source."""
        plan, operations = area.plan, area.plan.operations
        with self._measure_stage("upscale"):
            image = operations.restore_exposure(area.smoothed, area.exposure)
            image = operations.restore_size(image, area.reduced, area.source)
        if settings.preserve_color:
            weights = compute_brightness_weights(plan.box.size, plan.opacity, plan.visibility)
            image = operations.preserve_colors(image, area.source, weights)
        image = operations.blend_by_mask(image, area.source, plan.opacity)
        is_shared = isinstance(image, np.ndarray) and image is area.state.smoothed
        return image.copy() if is_shared else image  # the caller may draw on it

    @contextmanager
    def _measure_stage(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.stage_seconds[name] += time.perf_counter() - start_time
