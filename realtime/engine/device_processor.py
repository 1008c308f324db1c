"""`DeviceProcessor`: the work of `FrameProcessor`, as graphs on the model's device."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from brushcam.backends.cuda.arrays import Array, start_download
from brushcam.backends.device_graphs import DeviceGraphs, create_size_array
from brushcam.core.frame import Frame, Size
from brushcam.engine.areas import AreaPlan, assemble_areas, compute_elapsed_seconds, get_transparency, plan_areas
from brushcam.engine.color_preservation import compute_brightness_weights
from brushcam.engine.device_inference import DeviceRenderer
from brushcam.engine.device_temporal import compute_device_thumbnail_size, plan_frame, smooth_output
from brushcam.engine.regions import FrameMasks, list_layers
from brushcam.engine.state import AreaState, StreamState
from brushcam.imaging.boxes import Box
from brushcam.imaging.exposure import compute_level_weights, select_visible_tiles, update_exposure
from brushcam.imaging.letterbox import Letterbox, detect_letterbox
from brushcam.imaging.transparency import fill_transparent_pixels
from brushcam.styles.settings import RenderSettings


class HostCanvas:
    """Where a frame's areas are read from, and how their results become a frame again."""

    start_output = staticmethod(start_download)

    def __init__(self, frame: Frame, alpha: np.ndarray | None, previous: Letterbox | None) -> None:
        self._frame, self._image = frame, frame.image if alpha is None else fill_transparent_pixels(frame.image, alpha)
        self.letterbox = detect_letterbox(self._image, previous)

    def read_area(self, box: Box) -> Array:
        return self._image[box.slices]

    def create_frame(self, images: dict[Box, Array]) -> Frame:
        results = {box: np.asarray(image) for box, image in images.items()}
        return replace(self._frame, image=assemble_areas(self._frame.image, self.letterbox, results))


class DeviceProcessor:
    """Holds no stream state. It queues all of a frame's work at once, and waits only for the exposure's statistics."""

    def __init__(self) -> None:
        self._renderer = DeviceRenderer()
        self._get_uniform_weights = lru_cache(4)(
            lambda graphs, size: graphs.upload_array(compute_level_weights(size, None))
        )

    @staticmethod
    def find_graphs(settings: RenderSettings, masks: FrameMasks) -> DeviceGraphs | None:
        """Return None if a model needs the frame on the host, or runs on another device than the rest."""
        models = [layer.style.model for layer in list_layers(settings)]
        graphs = [getattr(model, "device_graphs", None) for model in models]
        reencodes = settings.match_color and any(model.manifest.spec.reencodes_for_color for model in models)
        return (
            graphs[0]
            if all(graphs) and len({model.runtime.device for model in models}) == 1 and not reencodes
            else None
        )

    def submit_frame(
        self, graphs: DeviceGraphs, frame: Frame, settings: RenderSettings, masks: FrameMasks, state: StreamState
    ) -> tuple[Callable[[], Frame], StreamState, Size]:
        """Return a function that waits for the stylized frame, the next state, and the inference size."""
        elapsed_seconds, alpha = compute_elapsed_seconds(frame, state.timestamp), get_transparency(frame)
        # Not isinstance, because importing `TensorFrame` needs torch.
        canvas = getattr(frame, "create_canvas", partial(HostCanvas, frame))(alpha, state.letterbox)
        inference_size, areas = plan_areas(canvas.letterbox, alpha, settings, masks)
        images, area_states = {}, {}
        for key, area in areas.items():
            source = graphs.upload_array(canvas.read_area(area.box))
            area_state, noise_offset = state.areas.get(key) or AreaState(), None if key else frame.noise_offset
            images[area.box], area_states[key] = self._submit_area(
                graphs, source, area, settings, elapsed_seconds, noise_offset, area_state
            )
            canvas.start_output(images[area.box])
        next_state = StreamState(float(frame.timestamp), canvas.letterbox, area_states, person=state.person)
        return partial(canvas.create_frame, images), next_state, inference_size

    def _submit_area(
        self,
        graphs: DeviceGraphs,
        source: Array,
        area: AreaPlan,
        settings: RenderSettings,
        elapsed_seconds: float,
        noise_offset: tuple[float, float] | None,
        state: AreaState,
    ) -> tuple[Array, AreaState]:
        normalized = reduced = graphs.resize_image(source, area.size)
        weights = None if area.visibility is None else compute_level_weights(area.size, area.visibility)
        thumbnail, tiles = graphs.run_graph(
            "measure_image",
            reduced,
            create_size_array(compute_device_thumbnail_size(area.size)),
            self._get_uniform_weights(graphs, area.size) if weights is None else weights,
        )
        means, peaks = np.asarray(tiles)
        visible_tiles = select_visible_tiles(means, peaks, weights)
        exposure, exposure_state = update_exposure(*visible_tiles, state.exposure, elapsed_seconds)
        gains = None
        if exposure.gain != 1:
            gain = np.array(exposure.gain, np.float32)
            normalized, thumbnail, gains = graphs.run_graph("normalize_exposure", reduced, thumbnail, gain)
        plan = plan_frame(
            graphs, thumbnail, area.size, area.regions, settings.temporal_smoothing, elapsed_seconds, state.on_device
        )
        plan = plan.replace_noise_offset(noise_offset) if noise_offset else plan
        image, inference_state = self._renderer.submit_regions(graphs, normalized, area, plan, state.inference)
        image, temporal_state = smooth_output(graphs, image, area.size, plan)
        if gains is not None:
            offset = np.array((1 - exposure.gain) * exposure.black_level, np.float32)
            (image,) = graphs.run_graph("restore_exposure", image, gains, offset)
        image = graphs.restore_size(image, reduced, source)
        if settings.preserve_color:
            brightness_weights = compute_brightness_weights(area.size, area.opacity, area.visibility)
            (image,) = graphs.run_graph("preserve_colors", image, source, brightness_weights)
        next_state = AreaState(exposure_state, None, inference_state, temporal_state)
        return graphs.blend_images(image, source, area.opacity), next_state
