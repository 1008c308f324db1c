"""Flicker: the RMS change between consecutive outputs, in 8-bit levels, after motion compensation."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from brushcam.benchmarks import Pairs, Row, StylizeFunction, StylizerFactory
from brushcam.benchmarks.inputs import EVALUATION_SIDE, read_center_square, read_clip
from brushcam.core.errors import BrushcamError
from brushcam.imaging.flow import remap_image

_SYNTHETIC_FRAME_COUNT = 10
_WARMUP_FRAME_COUNT = 2
_CLIP_FRAME_COUNT = 40
_BORDER_WIDTH = 32
_IMAGE_COUNT = 4
_MAX_MATCH_ERROR = 10  # levels; a pixel with a larger error after warping is occluded


def measure_flicker(factory: StylizerFactory, image_pairs: Pairs, clip_pairs: Pairs) -> Row:
    samples = defaultdict(list)
    for content_path, style_path in image_pairs[:_IMAGE_COUNT]:
        samples["still"].append(measure_still_flicker(factory(str(style_path)), read_center_square(content_path)))
        wide_image = read_center_square(content_path, EVALUATION_SIDE + _BORDER_WIDTH)
        samples["pan"].append(measure_pan_flicker(factory(str(style_path)), wide_image))
    for clip_path, style_path in clip_pairs:
        samples["clips"].append(measure_clip_flicker(factory(str(style_path)), clip_path))
    return {key: fmean(values) for key, values in samples.items()}


def measure_still_flicker(stylize: StylizeFunction, image: np.ndarray) -> float:
    """Simulate a static camera with sensor noise of 2 levels."""
    noise = np.random.default_rng(0).normal(0, 2, (_SYNTHETIC_FRAME_COUNT, *image.shape))
    frames = np.clip(np.round(image + noise), 0, 255).astype(np.uint8)
    return _compute_mean_rms(current - previous for previous, current in pairwise(_stylize_frames(stylize, frames)))


def measure_pan_flicker(stylize: StylizeFunction, image: np.ndarray) -> float:
    """Simulate a camera that pans 3 pixels right and 1 down for each frame."""
    height, width = (side - 3 * _SYNTHETIC_FRAME_COUNT - 2 for side in image.shape[:2])
    frames = (image[index : index + height, 3 * index : 3 * index + width] for index in range(_SYNTHETIC_FRAME_COUNT))
    changes = (current[:-1, :-3] - previous[1:, 3:] for previous, current in pairwise(_stylize_frames(stylize, frames)))
    interior = slice(_BORDER_WIDTH, -_BORDER_WIDTH)
    return _compute_mean_rms(change[interior, interior] for change in changes)


def measure_clip_flicker(stylize: StylizeFunction, clip_path: Path) -> float:
    """Use a finer optical flow than temporal smoothing does, and ignore the pixels that it cannot match."""
    frames = read_clip(clip_path, _CLIP_FRAME_COUNT)
    if len(frames) < _WARMUP_FRAME_COUNT + 2:
        raise BrushcamError(f"{clip_path} is too short to measure: it needs {_WARMUP_FRAME_COUNT + 2} frames")
    estimator, changes = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), []
    pairs = zip(frames[_WARMUP_FRAME_COUNT:], _stylize_frames(stylize, frames), strict=True)
    for (previous_frame, previous_output), (frame, output) in pairwise(pairs):
        gray_images = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (frame, previous_frame))
        flow = estimator.calc(*gray_images, None)  # type: ignore[call-overload]
        is_matched = cv2.absdiff(remap_image(previous_frame, flow), frame).max(2) < _MAX_MATCH_ERROR
        if is_matched.any():
            changes.append((output - remap_image(previous_output, flow))[is_matched])
    return _compute_mean_rms(changes)


def _stylize_frames(stylize: StylizeFunction, frames: Iterable[np.ndarray]) -> list[np.ndarray]:
    return [stylize(frame.copy()).astype(np.float32) for frame in frames][_WARMUP_FRAME_COUNT:]


def _compute_mean_rms(changes: Iterable[np.ndarray]) -> float:
    return float(np.mean([np.sqrt(np.square(change).mean()) for change in changes]))
