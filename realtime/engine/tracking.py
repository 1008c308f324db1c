"""`CameraTracker`: the parts of a stream's state that need no network and no mask."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from brushcam.core.frame import Frame, Size
from brushcam.engine.areas import compute_elapsed_seconds, plan_area_sizes
from brushcam.engine.canvas import create_canvas
from brushcam.engine.state import AreaState, StreamState, Track
from brushcam.imaging.flow import MotionEstimator, compute_preview_size, create_thumbnail
from brushcam.imaging.noise import NOISE_STRIDE, NoiseTransform
from brushcam.imaging.resize import get_size
from brushcam.styles.settings import RenderSettings


class CameraTracker:
    """Holds no stream state."""

    def __init__(self) -> None:
        self._get_estimator = lru_cache(8)(lambda size: MotionEstimator())

    def track_frame(self, frame: Frame, settings: RenderSettings, state: StreamState) -> StreamState:
        """Return a state from which a `Stylizer` continues with its strokes where the whole stream has them."""
        canvas, areas = create_canvas(frame, state.letterbox), {}
        elapsed_seconds = compute_elapsed_seconds(frame, state.timestamp)
        for key, (box, size) in plan_area_sizes(canvas.letterbox, settings).items():
            preview, previous = canvas.read_preview(box, compute_preview_size(size)), state.get_area(key).track
            areas[key] = AreaState(track=self.track_area(preview, size, settings, elapsed_seconds, previous))
        return StreamState(float(frame.timestamp), canvas.letterbox, areas)

    def track_area(
        self, preview: np.ndarray, size: Size, settings: RenderSettings, elapsed_seconds: float, previous: Track | None
    ) -> Track:
        thumbnail = create_thumbnail(preview, size)
        if previous and previous.size == size and settings.temporal_smoothing:
            motion = self._get_estimator(size).estimate_motion(previous.thumbnail, thumbnail)
            if not motion.is_cut:
                x, y = previous.noise.offset + motion.camera_motion * size / get_size(thumbnail) / NOISE_STRIDE
                return replace(previous, thumbnail=thumbnail, noise=NoiseTransform((float(x), float(y))))
        return Track(size, thumbnail, NoiseTransform())
