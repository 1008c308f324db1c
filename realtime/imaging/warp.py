"""Warping an image along the optical flow of its thumbnail."""

import cv2
import numpy as np

from brushcam.core.errors import BrushcamError
from brushcam.imaging.intrinsics import PIXEL_COUNT, load_lanes, store_lanes
from brushcam.imaging.kernels import compile_kernel, require_array, run_in_bands
from brushcam.imaging.resize import blend_images, get_size

_PHASE_BITS = 7
_PHASE_COUNT = 1 << _PHASE_BITS
_WINDOW_WIDTH = PIXEL_COUNT + 3


def compute_cubic_weights(fractions: np.ndarray) -> np.ndarray:
    """Return OpenCV's weights of the samples at -1, 0, 1 and 2, along a new last axis, for `fractions` in 0..1."""
    distances = np.abs(fractions[..., None] - np.arange(-1, 3))
    near, far = (1.25 * distances - 2.25) * distances**2 + 1, -0.75 * (distances - 1) * (distances - 2) ** 2
    return np.where(distances < 1, near, far).astype(np.float32)


# Linear interpolation would visibly soften a moving face.
_WEIGHTS = compute_cubic_weights(np.arange(_PHASE_COUNT) / _PHASE_COUNT)
_SECOND_HALF = np.array([0, 1], np.uint8).repeat(3 * PIXEL_COUNT // 2)


def blend_warped(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, retention: np.ndarray) -> np.ndarray:
    """Return `previous`, warped along `flow` and weighted by `retention`, over `current`. The maps have one size."""
    if not (previous.shape == current.shape == (*current.shape[:2], 3) and previous.dtype == current.dtype == np.uint8):
        raise BrushcamError(f"the stream state is damaged: it holds an image of {previous.dtype} {previous.shape}")
    if previous.shape[1] < PIXEL_COUNT:
        return blend_images(previous, current, retention)
    # Each run of pixels moves as one, which is still finer than the flow. Each half of it has its own retention.
    run_count, map_height = -(-previous.shape[1] // PIXEL_COUNT), len(flow)
    shifts = cv2.resize(flow, (run_count, map_height)).reshape(map_height, -1)
    shifts *= np.tile(_PHASE_COUNT * np.divide(get_size(previous), get_size(flow), dtype=np.float32), run_count)
    maps = np.hstack([shifts, cv2.resize(retention, (2 * run_count, map_height))])
    result = np.empty(previous.shape, np.uint8)
    run_in_bands(_blend_rows, result, require_array(previous), require_array(current), maps, _SECOND_HALF)
    return result


def warp_image(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return an RGB `image` warped along a `flow` of any size."""
    return blend_warped(image, image, flow, np.ones(flow.shape[:2], np.float32))


def find_motion(flow: np.ndarray) -> np.ndarray:
    """Return 255 where `flow` is more than a rounding error, and otherwise 0."""
    return cv2.bitwise_not(cv2.inRange(flow, (-0.005, -0.005), (0.005, 0.005)))


@compile_kernel
def _blend_rows(
    top: int,
    bottom: int,
    result: np.ndarray,
    previous: np.ndarray,
    current: np.ndarray,
    maps: np.ndarray,
    second_half: np.ndarray,
) -> None:
    """A row of `maps` has each run's shift (x, y) in phases, and then the retention of each run's two halves."""
    height, width, _ = result.shape
    run_count, row = maps.shape[1] // 4, np.empty(maps.shape[1], np.float32)
    window = np.empty((4, _WINDOW_WIDTH, 3), np.uint8)  # what a run reads, if that crosses the border
    previous_address, window_address = np.intp(previous.ctypes.data), np.intp(window.ctypes.data)
    current_address, result_address = np.intp(current.ctypes.data), np.intp(result.ctypes.data)
    is_second_half = load_lanes(np.intp(second_half.ctypes.data))
    for y in range(top, bottom):
        position = max((y + 0.5) * len(maps) / height - 0.5, 0.0)
        above, below = maps[int(position)], maps[min(int(position) + 1, len(maps) - 1)]
        for index in range(len(row)):
            row[index] = above[index] + np.float32(position - int(position)) * (below[index] - above[index])
        retention = row[2 * run_count :]
        for run in range(run_count):
            left = min(PIXEL_COUNT * run, width - PIXEL_COUNT)
            offset, shift_x, shift_y = 3 * (y * width + left), round(row[2 * run]), round(row[2 * run + 1])
            warped = load_lanes(previous_address + offset)
            if shift_x or shift_y:
                x0, y0 = left + (shift_x >> _PHASE_BITS) - 1, y + (shift_y >> _PHASE_BITS) - 1
                address, stride = previous_address + 3 * (y0 * width + x0), 3 * width
                if not (0 <= x0 <= width - _WINDOW_WIDTH and 0 <= y0 <= height - 4):
                    address, stride = window_address, 3 * _WINDOW_WIDTH
                    for index in range(4 * _WINDOW_WIDTH):
                        tap_y, tap_x = index // _WINDOW_WIDTH, index % _WINDOW_WIDTH
                        source_x, source_y = min(max(x0 + tap_x, 0), width - 1), min(max(y0 + tap_y, 0), height - 1)
                        for channel in range(3):
                            window[tap_y, tap_x, channel] = previous[source_y, source_x, channel]
                warped = warped * 0
                for tap_y in range(4):
                    line = load_lanes(address) * _WEIGHTS[shift_x & (_PHASE_COUNT - 1), 0]
                    for tap_x in range(1, 4):
                        line = line + load_lanes(address + 3 * tap_x) * _WEIGHTS[shift_x & (_PHASE_COUNT - 1), tap_x]
                    warped, address = warped + line * _WEIGHTS[shift_y & (_PHASE_COUNT - 1), tap_y], address + stride
            weight = is_second_half * (retention[2 * run + 1] - retention[2 * run]) + retention[2 * run]
            fresh = load_lanes(current_address + offset)
            store_lanes(result_address + offset, fresh + (warped - fresh) * weight)
