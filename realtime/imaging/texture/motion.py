"""How sprites move, with one Lucas-Kanade window for each, and the flow that their shifts make up."""

from functools import partial
from math import ceil

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.kernels import compile_kernel
from brushcam.imaging.lucas_kanade import ImagePair
from brushcam.imaging.resize import get_size, scale_size
from brushcam.imaging.texture.sprites import RADIUS

_FLOW_STRIDE = 16  # the sprites' pixels for each cell of the flow
# In thumbnail pixels.
_MIN_SHIFT = 0.03
_MAX_INLIER_DISTANCE = 0.15
_MIN_INLIER_FRACTION, _MAX_STATIC_FRACTION = 0.5, 0.3
_MIN_INLIER_WIDTH = 0.6  # of the frame; less may be one person before a plain wall
_VOTE_RATIO, _MIN_MAJORITY = 0.9, 4  # the points that the camera's motion suits must outnumber those that it does not
# How much a point's own shift must lower its error against the camera's: as a fraction, and in levels.
_MIN_GAIN_RATIO, _MIN_GAIN, _MIN_GAIN_PER_PIXEL = 0.25, 0.35, 0.3


def track_points(previous: np.ndarray, current: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shift of each of Nx2 `points` between two gray thumbnails, and the camera's 2x3 matrix."""
    points = np.nan_to_num(points)  # they become unchecked indices, and may come from a stored state
    inside = np.clip(points - 0.5, 2, np.subtract(get_size(current), 3)).astype(np.float32)
    pair = ImagePair(previous, current)
    own_shifts, is_found = pair.find_shifts(inside)
    camera = _estimate_camera(inside[is_found], (inside + own_shifts)[is_found], current.shape[1])
    shifts = (cv2.transform(points[None] - 0.5, camera - np.eye(2, 3))[0]).astype(np.float32)
    # Motion counts only if it explains the image clearly better, so noise moves nothing.
    measure_errors = partial(pair.measure_errors, inside)
    errors = measure_errors(shifts)
    if shifts.any():
        static_errors = measure_errors(0 * shifts)
        if (errors < _VOTE_RATIO * static_errors).sum() <= _MIN_MAJORITY * (static_errors < _VOTE_RATIO * errors).sum():
            shifts, camera, errors = 0 * shifts, np.eye(2, 3), static_errors
    distances, gains = np.abs(own_shifts - shifts).max(1), errors - measure_errors(own_shifts)
    is_own = is_found & (distances > _MIN_SHIFT) & (gains > np.maximum(_MIN_GAIN_RATIO * errors, _MIN_GAIN))
    # On a plain surface with a codec's noise, some distant window always matches slightly better.
    is_own &= gains > _MIN_GAIN_PER_PIXEL * distances
    return np.where(is_own[:, None], own_shifts, shifts), camera


def interpolate_flow(centers: np.ndarray, shifts: np.ndarray, size: Size) -> np.ndarray:
    """Return the flow of an area of `size`, in which sprites have moved by `shifts` to `centers`."""
    grid_size = scale_size(size, 1 / _FLOW_STRIDE)
    zoom, flow = np.divide(grid_size, size, dtype=np.float32), np.zeros((*grid_size[::-1], 2), np.float32)
    if shifts.any():
        _average_shifts(flow, centers * zoom - 0.5, shifts * -zoom)
    return flow


@compile_kernel
def _average_shifts(flow: np.ndarray, centers: np.ndarray, shifts: np.ndarray) -> None:
    """The weights end at a sprite's edge, so that what moves leaves the rest of the frame exactly still."""
    (height, width, _), radius = flow.shape, RADIUS / _FLOW_STRIDE + 0.5
    totals = np.full((height, width), 1e-6, np.float32)
    for index in range(len(centers)):
        center_x, center_y = centers[index]
        for y in range(max(ceil(center_y - radius), 0), min(ceil(center_y + radius), height)):
            for x in range(max(ceil(center_x - radius), 0), min(ceil(center_x + radius), width)):
                weight = max(1 - ((x - center_x) ** 2 + (y - center_y) ** 2) / radius**2, 0) ** 3
                totals[y, x] += weight
                for axis in range(2):
                    flow[y, x, axis] += weight / totals[y, x] * (shifts[index, axis] - flow[y, x, axis])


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
