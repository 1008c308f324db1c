"""The cuts of a source, whatever its render settings are."""

import cv2
import numpy as np

from brushcam.imaging.flow import MotionEstimator, create_thumbnail, has_large_error
from brushcam.imaging.resize import get_size, resize_image

_ANALYSIS_SIZE = (256, 144)
MIN_SHOT_SECONDS = 0.19  # so that a flash or a whip pan is one cut


def is_cut(previous: np.ndarray, current: np.ndarray, camera: np.ndarray) -> bool:
    """Compare two thumbnails. `camera`, a 2x3 matrix from one to the other, spares most frames the dense flow."""
    if not has_large_error(
        cv2.warpAffine(previous, camera, get_size(current), borderMode=cv2.BORDER_REPLICATE), current
    ):
        return False
    # A step of a fade is no cut.
    (old_mean, old_std), (mean, std) = ((float(image.mean()), float(image.std())) for image in (previous, current))
    matched = cv2.addWeighted(previous, gain := std / max(old_std, 1), previous, 0, mean - gain * old_mean)
    return all(MotionEstimator().estimate_motion(image, current).is_cut for image in (previous, matched))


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
