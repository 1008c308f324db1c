"""`CutDetector`: the cuts of a source, whatever its render settings are."""

import numpy as np

from brushcam.imaging.flow import MotionEstimator, create_thumbnail
from brushcam.imaging.resize import resize_image

_ANALYSIS_SIZE = (256, 144)
MIN_SHOT_SECONDS = 0.19  # so that a flash or a whip pan is one cut


class CutDetector:
    def __init__(self, shot_timestamp: float = 0.0) -> None:
        """`shot_timestamp` is the time of the last cut before the first frame."""
        self._estimator = MotionEstimator()
        self._thumbnail: np.ndarray | None = None
        self._shot_timestamp = shot_timestamp

    def detect_cut(self, image: np.ndarray, timestamp: float) -> bool:
        """Return whether the source's next frame, which is HxWx3 uint8, starts a shot other than the first."""
        previous, self._thumbnail = self._thumbnail, create_thumbnail(resize_image(image, _ANALYSIS_SIZE))
        if previous is None or timestamp - self._shot_timestamp < MIN_SHOT_SECONDS:
            return False
        is_cut = self._estimator.estimate_motion(previous, self._thumbnail).is_cut
        if is_cut:
            self._shot_timestamp = timestamp
        return is_cut
