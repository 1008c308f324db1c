"""Optical flow, camera motion and cut detection, estimated on thumbnails."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.difference import compute_difference, estimate_noise_level
from brushcam.imaging.noise import get_pixel_grid
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.imaging.warp import warp_image

_THUMBNAIL_PIXELS = 320 * 180
_MIN_SIDE = 32  # DIS needs room for its pyramid
_MIN_DISPLACEMENT = 0.04  # thumbnail pixels; less camera motion counts as none
_FULL_DISPLACEMENT = 0.25  # from which a pixel counts as moving; with less, the shaking of a tripod would pulse
_ERROR_WINDOW = (7, 7)
_MIN_TEXTURE_CHANGE = 0.75  # 8-bit levels; rounding and sensor noise stay below this
_MIN_TEXTURED_WIDTH = 0.5  # of the frame
# Flow confidence is 1 below the first error, in 8-bit levels, and 0 above the second.
_MATCH_ERROR, _MISMATCH_ERROR = 5.0, 16.0
_MIN_TEXTURE = 10  # the range of levels around a pixel whose flow counts toward the camera's motion
_MAX_STATIC_FRACTION, _MIN_INLIER_FRACTION = 0.2, 0.6
_MAX_CONFIRMING_ERROR = 0.75  # of the error without a shift


@dataclass(frozen=True)
class Motion:
    """Maps have the thumbnails' size. Vectors point from the current frame to the previous one, in pixels."""

    flow: np.ndarray
    camera_motion: np.ndarray  # the global (x, y) translation
    warped: np.ndarray  # the previous thumbnail, warped to the current one
    confidence: np.ndarray  # 0..1: how well `warped` matches the current thumbnail
    is_cut: bool

    @cached_property
    def magnitude(self) -> np.ndarray:
        # Not cv2.magnitude, whose rounding depends on the array's address.
        squares = np.square(self.flow)
        return np.sqrt(squares[..., 0] + squares[..., 1])

    @cached_property
    def normalized_magnitude(self) -> np.ndarray:
        """The flow's magnitude in 0..1."""
        return np.minimum(self.magnitude / _FULL_DISPLACEMENT, 1)


def compute_thumbnail_size(size: Size) -> Size:
    width, height = size
    factor = 2 if height * width <= 4 * _THUMBNAIL_PIXELS else max(4, (height * width / _THUMBNAIL_PIXELS) ** 0.5)
    return max(_MIN_SIDE, round(width / factor)), max(_MIN_SIDE, round(height / factor))


def compute_preview_size(size: Size) -> Size:
    """Return the size at which the host looks for changes in an image of inference size `size`."""
    return scale_size(compute_thumbnail_size(size), 2)


def create_thumbnail(image: np.ndarray, size: Size | None = None) -> np.ndarray:
    """`size` is the inference size, if `image` is a preview."""
    thumbnail = resize_image(image, compute_thumbnail_size(size or get_size(image)))
    return cv2.GaussianBlur(thumbnail, (5, 5), 0.9)  # aliasing would make a translation look like a change


def remap_image(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """Return `image` warped along a `flow` of its own size."""
    positions = flow + get_pixel_grid(*flow.shape[:2])
    return cv2.remap(image, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


class MotionEstimator:
    """Use one for each thumbnail size: DIS adapts its own parameters to a small image, and keeps them."""

    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(1)
        self._dis.setVariationalRefinementIterations(1)
        self._dis.setVariationalRefinementAlpha(5)  # a smoother flow drags the strokes behind a moving head

    def estimate_motion(self, previous: np.ndarray, current: np.ndarray) -> Motion:
        previous_gray, gray = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (previous, current))
        flow = self._dis.calc(gray, previous_gray, None)  # type: ignore[call-overload]
        camera_motion = _estimate_camera_motion(flow, previous_gray, gray)
        shifted = _shift_image(previous_gray, camera_motion)
        # Flow is unreliable in flat regions, so local flow is kept only where its error is below the global flow's.
        local_error = _compute_errors(remap_image(previous_gray, flow, cv2.INTER_LINEAR), gray)
        global_error = _compute_errors(shifted, gray)
        # On a shaded wall, local flow would also explain a change of one level as a large motion.
        texture_change = _compute_texture_change(shifted, gray) - _MIN_TEXTURE_CHANGE
        evidence = np.clip(3 * np.minimum(global_error - 1.15 * local_error - 0.15, texture_change), 0, 1)
        local_weight = cv2.blur(cv2.dilate(evidence, np.ones((7, 7), np.uint8)), (5, 5))
        global_flow: Any = (*camera_motion.tolist(), 0, 0)
        flow = cv2.add(cv2.subtract(flow, global_flow) * cv2.merge([local_weight, local_weight]), global_flow)
        warped = warp_image(previous, flow)
        error = cv2.blur(compute_difference(warped, current), (3, 3))
        # Sensor noise raises the error threshold.
        noise_level = estimate_noise_level(error[::4, ::4])
        dilated_error = cv2.blur(cv2.dilate(error, np.ones((3, 3), np.uint8)).astype(np.float32), (3, 3))
        confidence = np.clip((_MISMATCH_ERROR + noise_level - dilated_error) / (_MISMATCH_ERROR - _MATCH_ERROR), 0, 1)
        confidence *= _find_inner_sources(flow)
        return Motion(flow, camera_motion, warped, confidence, has_large_error(warped, current))


def _find_inner_sources(flow: np.ndarray) -> np.ndarray:
    """Return booleans: whether a pixel was in the previous frame."""
    width, height = get_size(flow)
    return cv2.inRange(flow + get_pixel_grid(height, width), (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0


def _compute_errors(warped: np.ndarray, current: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(cv2.absdiff(warped, current), cv2.CV_32F, _ERROR_WINDOW)


def _compute_texture_change(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Like `_compute_errors`, without the change of local brightness."""
    difference = cv2.subtract(previous, current, dtype=cv2.CV_32F)
    return cv2.blur(cv2.absdiff(difference, cv2.blur(difference, _ERROR_WINDOW)), _ERROR_WINDOW)


def _estimate_camera_motion(flow: np.ndarray, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the median flow of textured pixels; zero if a fifth of them is static, as in a webcam's background."""
    no_motion = np.zeros(2, np.float32)
    is_textured = cv2.morphologyEx(current, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[::4, ::4] > _MIN_TEXTURE
    vectors = flow[::4, ::4][is_textured]
    if len(vectors) < 8 or np.mean(np.hypot(*vectors.T) < _MIN_DISPLACEMENT) > _MAX_STATIC_FRACTION:
        return no_motion
    median = np.sort(vectors.T)[:, len(vectors) // 2]
    is_inlier = np.hypot(*(vectors - median).T) < 0.1 + 0.3 * np.hypot(*median)
    if is_inlier.mean() <= _MIN_INLIER_FRACTION:
        return no_motion
    # All of the texture may belong to one person before a plain wall. Then the wall must confirm the motion.
    columns = 4 * np.sort(np.nonzero(is_textured)[1][is_inlier])
    left, right = columns[[len(columns) // 20, -1 - len(columns) // 20]]
    if right - left < _MIN_TEXTURED_WIDTH * current.shape[1]:
        is_beside = np.ones(current.shape, np.uint8)
        is_beside[:, max(0, left - 16) : right + 16] = 0
        shifted_error = cv2.norm(_shift_image(previous, median), current, cv2.NORM_L1, is_beside)
        if shifted_error >= _MAX_CONFIRMING_ERROR * cv2.norm(previous, current, cv2.NORM_L1, is_beside):
            return no_motion
    return median * min(1, float(np.hypot(*median)) / _FULL_DISPLACEMENT)  # a slow drift then arrives without a jolt


def _shift_image(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    if not shift.any():
        return image
    matrix, flags = np.column_stack([np.eye(2), shift]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, get_size(image), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def has_large_error(warped: np.ndarray, current: np.ndarray) -> bool:
    """Return whether the error after warping is large relative to the contrast."""
    error = sum(cv2.mean(cv2.absdiff(warped, current))) / 3
    contrast = max(float(cv2.meanStdDev(image)[1].mean()) for image in (warped, current))
    return error > 3 + 0.25 * contrast
