"""The cuts of a source, whatever its render settings are."""

import cv2
import numpy as np

from brushcam.imaging.flow import create_thumbnail, remap_image
from brushcam.imaging.resize import resize_image

_ANALYSIS_SIZE = (256, 144)
_NOISE_ERROR = 3  # 8-bit levels
MIN_SHOT_SECONDS = 0.19  # so that a flash or a whip pan is one cut


def is_cut(previous: np.ndarray, current: np.ndarray, warped: np.ndarray) -> bool:
    """Compare two thumbnails. `warped` is `previous` after a known motion, so that most frames need no dense flow."""
    if not _has_large_error(warped, current):
        return False
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(1)
    flow = dis.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (current, previous)), None)  # type: ignore[call-overload]
    return _has_large_error(remap_image(previous, flow, cv2.INTER_LINEAR), current)


def match_levels(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return `previous` with the mean and the contrast of `current`, if they differ as in a fade or a flash."""
    if abs(sum(cv2.mean(previous)) - sum(cv2.mean(current))) / 3 <= _NOISE_ERROR:
        return previous
    (old_mean, old_std), (mean, std) = (
        np.ravel(cv2.meanStdDev(image.reshape(len(image), -1))).tolist() for image in (previous, current)
    )
    return cv2.addWeighted(previous, gain := std / max(old_std, 1), previous, 0, mean - gain * old_mean)


def _has_large_error(warped: np.ndarray, current: np.ndarray) -> bool:
    """Return whether the error after warping is large relative to the contrast."""
    if (error := cv2.norm(warped, current, cv2.NORM_L1) / current.size) <= _NOISE_ERROR:
        return False
    return error > _NOISE_ERROR + 0.25 * max(float(cv2.meanStdDev(image)[1].mean()) for image in (warped, current))


class CutDetector:
    def __init__(self, shot_timestamp: float = 0.0) -> None:
        """`shot_timestamp` is the time of the last cut before the first frame."""
        self._thumbnail: np.ndarray | None = None
        self._shot_timestamp = shot_timestamp

    def detect_cut(self, image: np.ndarray, timestamp: float) -> bool:
        """Return whether the source's next frame, which is HxWx3 uint8, starts a shot other than the first."""
        previous, self._thumbnail = self._thumbnail, create_thumbnail(resize_image(image, _ANALYSIS_SIZE))
        if previous is None or timestamp - self._shot_timestamp < MIN_SHOT_SECONDS:
            return False
        if has_cut := is_cut(previous, self._thumbnail, previous):
            self._shot_timestamp = timestamp
        return has_cut
