"""`FrameProcessor`: one frame through preprocessing, inference and postprocessing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from brushcam.core.allocator import raise_trim_threshold
from brushcam.core.frame import Frame, Size
from brushcam.engine.areas import AreaKey, assemble_areas, compute_elapsed_seconds, get_transparency, plan_areas
from brushcam.engine.color_preservation import preserve_colors
from brushcam.engine.inference import InferenceState, PendingLayer, RegionRenderer, composite_layers
from brushcam.engine.regions import FrameMasks, Region, RegionKey
from brushcam.engine.state import AreaState, PreviousOutputs, StreamState
from brushcam.engine.temporal import TemporalPlan, TemporalSmoother
from brushcam.imaging.boxes import Box, blend_by_mask, crop_map
from brushcam.imaging.exposure import Exposure, estimate_exposure, normalize_exposure, restore_exposure
from brushcam.imaging.letterbox import Letterbox, detect_letterbox
from brushcam.imaging.resize import (
    blend_images,
    get_size,
    resize_image,
    restore_size,
)
from brushcam.imaging.transparency import fill_transparent_pixels
from brushcam.imaging.warp import warp_image
from brushcam.styles.settings import RenderSettings


@dataclass(frozen=True, eq=False)
class PreprocessedArea:
    """The active area of a frame, or an inset in one of its letterbox bars."""

    box: Box
    source: np.ndarray
    reduced: np.ndarray  # at the inference size
    exposure: Exposure
    normalized: np.ndarray  # `reduced`, divided by the exposure
    regions: dict[RegionKey, Region]
    opacity: np.ndarray | float  # of the result over the source
    temporal_plan: TemporalPlan
    visibility: np.ndarray | None  # the weights of the statistics; None if no pixel is transparent


@dataclass(frozen=True, eq=False)
class PreprocessedFrame:
    frame: Frame
    settings: RenderSettings
    letterbox: Letterbox
    inference_size: Size  # of the whole frame
    areas: dict[AreaKey, PreprocessedArea]  # only those with something to stylize
    state: StreamState


@dataclass(frozen=True, eq=False)
class InferenceResult:
    preprocessed: PreprocessedFrame
    layers: dict[AreaKey, list[PendingLayer]]
    state: StreamState  # enough to preprocess the next frame; its `previous_outputs` are not advanced yet


class FrameProcessor:
    """Holds no stream state. One thread may preprocess and infer a frame while another postprocesses an earlier one."""

    def __init__(self) -> None:
        raise_trim_threshold()
        self._smoother, self._renderer = TemporalSmoother(), RegionRenderer()
        self.stage_seconds: dict[str, float] = defaultdict(float)  # accumulated wall time, for benchmarks

    def preprocess_frame(
        self, frame: Frame, settings: RenderSettings, masks: FrameMasks, state: StreamState
    ) -> PreprocessedFrame:
        """Find the areas and regions, resize them, and estimate exposure and motion."""
        elapsed_seconds, alpha = compute_elapsed_seconds(frame, state.timestamp), get_transparency(frame)
        image = frame.image if alpha is None else fill_transparent_pixels(frame.image, alpha)
        letterbox = detect_letterbox(image, state.letterbox)
        inference_size, area_plans = plan_areas(letterbox, alpha, settings, masks)
        areas, area_states = {}, {}
        for key, (box, size, regions, opacity, visibility) in area_plans.items():
            source = np.ascontiguousarray(image[box.slices])
            area_state = state.areas.get(key) or AreaState()
            with self._measure_stage("downscale"):
                reduced = resize_image(source, size)
            exposure, exposure_state = estimate_exposure(reduced, area_state.exposure, elapsed_seconds, visibility)
            normalized = normalize_exposure(reduced, exposure)
            with self._measure_stage("motion"):
                plan, temporal_state = self._smoother.plan_frame(
                    normalized, regions, settings.temporal_smoothing, elapsed_seconds, area_state.temporal
                )
            if frame.noise_offset and key is None and temporal_state:
                plan = plan._replace(noise_transform=replace(plan.noise_transform, offset=frame.noise_offset))
                temporal_state = replace(temporal_state, noise_transform=plan.noise_transform)
            areas[key] = PreprocessedArea(
                box, source, reduced, exposure, normalized, regions, opacity, plan, visibility
            )
            area_states[key] = AreaState(exposure_state, temporal_state, area_state.inference)
        next_state = StreamState(float(frame.timestamp), letterbox, area_states, person=state.person)
        return PreprocessedFrame(frame, settings, letterbox, inference_size, areas, next_state)

    def run_inference(self, preprocessed: PreprocessedFrame) -> InferenceResult:
        """Run the models. On a GPU this returns before they finish."""
        layers, area_states = {}, {}
        for key, area in preprocessed.areas.items():
            area_state = preprocessed.state.areas[key]
            with self._measure_stage("network"):
                layers[key], inference_state = self._renderer.submit_regions(
                    area.normalized, area.regions, area.temporal_plan, area_state.inference, area.visibility
                )
            area_states[key] = replace(area_state, inference=inference_state)
        return InferenceResult(preprocessed, layers, replace(preprocessed.state, areas=area_states))

    def postprocess_frame(
        self, result: InferenceResult, previous_outputs: PreviousOutputs
    ) -> tuple[Frame, PreviousOutputs]:
        """Blend with the previous frame's outputs, and restore the exposure, the size and the letterbox."""
        frame, letterbox, areas = result.preprocessed.frame, result.preprocessed.letterbox, result.preprocessed.areas
        outputs, images = {}, {}
        for key, area in areas.items():
            outputs[key] = self._smooth_output(area, result.layers[key], previous_outputs.get(key))
            with self._measure_stage("upscale"):
                restored = restore_size(restore_exposure(outputs[key], area.exposure), area.reduced, area.source)
            if result.preprocessed.settings.preserve_color:
                restored = preserve_colors(restored, area.source, area.opacity, area.visibility)
            images[area.box] = blend_by_mask(restored, area.source, area.opacity)
        image = assemble_areas(frame.image, letterbox, images)
        image = image.copy() if image is outputs.get(None) else image  # the caller may draw on it
        return replace(frame, image=image), outputs

    def _smooth_output(
        self, area: PreprocessedArea, layers: list[PendingLayer], previous: np.ndarray | None
    ) -> np.ndarray:
        plan, size = area.temporal_plan, get_size(area.normalized)
        if previous is None and plan.boxes is not None:  # the previous frame was abandoned, so nothing can be skipped
            layers, _ = self._renderer.submit_regions(
                area.normalized, area.regions, TemporalPlan(plan.noise_transform), InferenceState(), area.visibility
            )
        with self._measure_stage("warp"):  # first, because it can overlap with a GPU's work
            output = (
                None
                if previous is None or plan.flow is None
                else warp_image(previous, plan.flow, plan.is_warp_sharpened)
            )
        with self._measure_stage("network"):
            stylized = composite_layers(layers, area.normalized)
        if output is None or plan.retention is None:
            return stylized
        with self._measure_stage("blend"):
            if plan.boxes is None:
                return blend_images(output, stylized, plan.retention)
            for box in plan.boxes:
                retention = crop_map(plan.retention, box, size)
                output[box.slices] = blend_images(output[box.slices], stylized[box.slices], retention)
            return output

    @contextmanager
    def _measure_stage(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.stage_seconds[name] += time.perf_counter() - start_time
