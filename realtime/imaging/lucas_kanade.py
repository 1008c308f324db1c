"""Pyramidal Lucas-Kanade tracking. Each row of a window is one SIMD vector, so it takes a third of OpenCV's time."""

import cv2
import numpy as np
from numpy import float32

from brushcam.imaging.kernels import allow_in_kernels, compile_kernel
from brushcam.imaging.vectors import Vector, load_vector, select_lanes, sum_lanes

_WINDOW_SIDE = 16
# Errors count only in the window's middle, so that what passes beside a point does not drag it along.
_ERROR_SIDE = 8
_ERROR_LANES = tuple(range(_ERROR_SIDE))
_BORDER = _WINDOW_SIDE + 2  # around each image, so that any window is clamped to lie inside
_PYRAMID_DEPTH, _MAX_ITERATIONS, _MIN_STEP = 3, 8, 0.02
_MIN_TEXTURE = 0.01  # the smaller eigenvalue of the mean product of a window's gradients, in squared levels


class ImagePair:
    """Two consecutive gray images. Points are Nx2 (x, y), with the center of the first pixel at 0."""

    def __init__(self, previous: np.ndarray, current: np.ndarray) -> None:
        self._levels: list[tuple[np.ndarray, np.ndarray]] = [(previous.astype(float32), current.astype(float32))]
        while len(self._levels) < _PYRAMID_DEPTH and min(self._levels[-1][0].shape) > 2 * _WINDOW_SIDE:
            self._levels.append((cv2.pyrDown(self._levels[-1][0]), cv2.pyrDown(self._levels[-1][1])))
        self._padded = [(_add_border(first), _add_border(second)) for first, second in self._levels]

    def find_shifts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shift of each point inside the image, and whether it has the texture to be tracked."""
        shifts, is_found = np.zeros(points.shape, float32), np.empty(len(points), bool)
        for level, (previous, _) in reversed(list(enumerate(self._levels))):
            gradients = (cv2.Scharr(previous, -1, *orders, scale=1 / 32) for orders in ((1, 0), (0, 1)))
            gradient_x, gradient_y = (_add_border(gradient, cv2.BORDER_CONSTANT) for gradient in gradients)
            corners = (points / 2**level + _BORDER - _WINDOW_SIDE / 2 + 1).astype(np.int64, "C")
            shifts *= 2
            _refine_shifts(
                shifts, is_found, corners, self._padded[level][0], self._padded[level][1], gradient_x, gradient_y
            )
        return shifts, is_found

    def measure_errors(self, points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the RMS error of each shift, in levels. A change of brightness is no error."""
        errors, corners = (
            np.empty(len(points), float32),
            (points + _BORDER - (_ERROR_SIDE - 1) / 2).astype(float32, "C"),
        )
        # Each image takes half of the shift's fraction, since interpolation lowers the noise.
        corners -= (shifts - shifts.round()) / 2
        _compare_windows(errors, *self._padded[0], corners, corners + shifts)
        return errors


def _add_border(image: np.ndarray, border_type: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    return cv2.copyMakeBorder(image, _BORDER, _BORDER, _BORDER, _BORDER, border_type)


@allow_in_kernels
def _locate_window(image: np.ndarray, x: float32, y: float32) -> tuple[int, float32, float32]:
    """Return the flat index of a window's corner, and the fractions of its position."""
    height, width = image.shape
    x, y = min(max(x, float32(0)), float32(width - _BORDER)), min(max(y, float32(0)), float32(height - _BORDER))
    return int(y) * width + int(x), x - float32(int(x)), y - float32(int(y))


@allow_in_kernels
def _mix_vectors(first: Vector, second: Vector, fraction: float32) -> Vector:
    return first + (second - first) * fraction


@allow_in_kernels
def _sample_row(image: np.ndarray, offset: int, fraction: float32) -> Vector:
    return _mix_vectors(
        load_vector(image, offset, _WINDOW_SIDE), load_vector(image, offset + 1, _WINDOW_SIDE), fraction
    )


@compile_kernel
def _refine_shifts(
    shifts: np.ndarray,
    is_found: np.ndarray,
    corners: np.ndarray,
    previous: np.ndarray,
    current: np.ndarray,
    gradient_x: np.ndarray,
    gradient_y: np.ndarray,
) -> None:
    width, zero = previous.shape[1], load_vector(previous, 0, _WINDOW_SIDE) * 0
    for index in range(len(shifts)):
        left, top = corners[index]
        start, sums = top * width + left, (zero, zero, zero)
        for row in range(_WINDOW_SIDE):
            dx = load_vector(gradient_x, start + row * width, _WINDOW_SIDE)
            dy = load_vector(gradient_y, start + row * width, _WINDOW_SIDE)
            sums = sums[0] + dx * dx, sums[1] + dx * dy, sums[2] + dy * dy
        xx, xy, yy = float(sum_lanes(sums[0])), float(sum_lanes(sums[1])), float(sum_lanes(sums[2]))
        is_found[index] = (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2)) / 2 > _MIN_TEXTURE * _WINDOW_SIDE**2
        for _ in range(_MAX_ITERATIONS if is_found[index] else 0):
            x, y = float32(left + shifts[index, 0]), float32(top + shifts[index, 1])
            offset, fraction_x, fraction_y = _locate_window(current, x, y)
            above, sums_x, sums_y = _sample_row(current, offset, fraction_x), zero, zero
            for row in range(_WINDOW_SIDE):
                below, source = _sample_row(current, offset + (row + 1) * width, fraction_x), start + row * width
                errors = load_vector(previous, source, _WINDOW_SIDE) - _mix_vectors(above, below, fraction_y)
                sums_x = sums_x + errors * load_vector(gradient_x, source, _WINDOW_SIDE)
                sums_y, above = sums_y + errors * load_vector(gradient_y, source, _WINDOW_SIDE), below
            error_x, error_y, determinant = sum_lanes(sums_x), sum_lanes(sums_y), xx * yy - xy**2
            step_x, step_y = (yy * error_x - xy * error_y) / determinant, (xx * error_y - xy * error_x) / determinant
            shifts[index, 0] += step_x
            shifts[index, 1] += step_y
            if step_x**2 + step_y**2 < _MIN_STEP**2:
                break


@compile_kernel
def _compare_windows(
    errors: np.ndarray, previous: np.ndarray, current: np.ndarray, old_corners: np.ndarray, corners: np.ndarray
) -> None:
    width, zero = previous.shape[1], load_vector(previous, 0, _ERROR_SIDE) * 0
    for index in range(len(errors)):
        old_window = _locate_window(previous, old_corners[index, 0], old_corners[index, 1])
        window, sums, squares = _locate_window(current, corners[index, 0], corners[index, 1]), zero, zero
        for row in range(_ERROR_SIDE):
            changes = _sample_middle(current, window, row * width) - _sample_middle(previous, old_window, row * width)
            sums, squares = sums + changes, squares + changes * changes
        errors[index] = np.sqrt(max(sum_lanes(squares) - sum_lanes(sums) ** 2 / _ERROR_SIDE**2, 0)) / _ERROR_SIDE


@allow_in_kernels
def _sample_middle(image: np.ndarray, window: tuple[int, float32, float32], row_offset: int) -> Vector:
    offset, fraction_x, fraction_y = window
    above = _sample_row(image, offset + row_offset, fraction_x)
    below = _sample_row(image, offset + row_offset + image.shape[1], fraction_x)
    return select_lanes(_mix_vectors(above, below, fraction_y), _ERROR_LANES)
