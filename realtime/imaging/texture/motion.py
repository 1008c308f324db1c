"""How sprites move: one Lucas-Kanade window for each, which sees motion in texture too faint for the dense flow."""

from functools import partial
from math import floor

import cv2
import numpy as np

from brushcam.imaging.kernels import compile_kernel
from brushcam.imaging.resize import get_size

# In thumbnail pixels.
_WINDOW_SIDE = 16  # a multiple of the vector width, which halves the time
# Errors count only in its middle, so that what passes beside a sprite does not drag it along.
_ERROR_SIDE = 8
_TERMINATION = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02
_MIN_SHIFT = 0.03
_MAX_INLIER_DISTANCE = 0.15
_MIN_TEXTURE = 1e-5  # the smaller eigenvalue of a window's gradients, as OpenCV scales it
_MIN_INLIER_FRACTION, _MAX_STATIC_FRACTION = 0.5, 0.3
_MIN_INLIER_WIDTH = 0.6  # of the frame; less may be one person before a plain wall
_VOTE_RATIO, _MIN_MAJORITY = 0.9, 4  # the points that the camera's motion suits must outnumber those that it does not
_MAX_ERROR_RATIO, _MIN_ERROR_GAIN = 0.75, 0.35  # of a point's own shift against the camera's; the second is in levels


def track_points(previous: np.ndarray, current: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shift of each of Nx2 `points` between two gray thumbnails, and the camera's 2x3 matrix."""
    inside = np.clip(points - 0.5, 2, np.subtract(get_size(current), 3)).astype(np.float32)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        inside,
        None,
        winSize=(_WINDOW_SIDE,) * 2,
        maxLevel=2,
        criteria=_TERMINATION,
        minEigThreshold=_MIN_TEXTURE,
    )
    is_found = status[:, 0] > 0
    camera = _estimate_camera(inside[is_found], moved[is_found], current.shape[1])
    shifts = (cv2.transform(points[None] - 0.5, camera - np.eye(2, 3))[0]).astype(np.float32)
    # Motion counts only if it explains the image clearly better, so noise moves nothing.
    measure_errors = partial(_measure_errors, previous, current, inside)
    errors = measure_errors(shifts)
    if shifts.any():
        static_errors = measure_errors(0 * shifts)
        if (errors < _VOTE_RATIO * static_errors).sum() <= _MIN_MAJORITY * (static_errors < _VOTE_RATIO * errors).sum():
            shifts, camera, errors = 0 * shifts, np.eye(2, 3), static_errors
    own_shifts = moved - inside
    is_own = is_found & (np.abs(own_shifts - shifts).max(1) > _MIN_SHIFT)
    is_own &= measure_errors(own_shifts) < np.minimum(_MAX_ERROR_RATIO * errors, errors - _MIN_ERROR_GAIN)
    return np.where(is_own[:, None], own_shifts, shifts), camera


def _estimate_camera(points: np.ndarray, moved: np.ndarray, width: int) -> np.ndarray:
    """A similarity, so that a plain wall follows a zoom too."""
    no_motion = np.eye(2, 3)
    if len(points) < 4 or (np.abs(moved - points).max(1) < _MIN_SHIFT).mean() > _MAX_STATIC_FRACTION:
        return no_motion
    matrix, mask = cv2.estimateAffinePartial2D(points, moved, ransacReprojThreshold=_MAX_INLIER_DISTANCE)
    if matrix is None or mask.mean() < _MIN_INLIER_FRACTION:
        return no_motion
    has_moved = np.abs(cv2.transform(points[None], matrix - no_motion)).max() > _MIN_SHIFT
    return matrix if has_moved and np.ptp(points[mask[:, 0] > 0, 0]) > _MIN_INLIER_WIDTH * width else no_motion


def _measure_errors(previous: np.ndarray, current: np.ndarray, points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each image takes half of the shift, since interpolation lowers the noise. A change of brightness is no error."""
    errors = np.zeros((len(points), _ERROR_SIDE**2), np.float32)
    for image, sign in ((previous, -1), (current, 1)):
        corners = (points + sign / 2 * shifts - (_ERROR_SIDE - 1) / 2).astype(np.float32, "C")
        _add_windows(errors, image, corners, sign)
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", errors, errors) / _ERROR_SIDE**2 - errors.mean(1) ** 2, 0))


@compile_kernel
def _add_windows(sums: np.ndarray, image: np.ndarray, corners: np.ndarray, sign: int) -> None:
    """Add `sign` times the bilinear samples of a square at each of `corners`."""
    height, width = image.shape
    for index in range(len(corners)):
        left, top = floor(corners[index, 0]), floor(corners[index, 1])
        fraction_x, fraction_y = corners[index, 0] - left, corners[index, 1] - top
        for row in range(_ERROR_SIDE):
            above, below = image[min(max(top + row, 0), height - 1)], image[min(max(top + row + 1, 0), height - 1)]
            previous = 0.0
            for column in range(_ERROR_SIDE + 1):
                x = min(max(left + column, 0), width - 1)
                level = above[x] * (1 - fraction_y) + below[x] * fraction_y
                if column:
                    sums[index, row * _ERROR_SIDE + column - 1] += sign * (previous + fraction_x * (level - previous))
                previous = level
