"""`PersonTracker`: a matte of the people in each frame of a stream.

The model runs on keyframes. Other frames warp the last keyframe's result along the optical flow, which costs far less,
and any frame that the flow cannot explain becomes a keyframe. Every frame's edges are refined with its own pixels.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from brushcam.core.frame import Frame
from brushcam.imaging.difference import compute_difference
from brushcam.imaging.flow import remap_image
from brushcam.imaging.resize import compute_inference_size, resize_image
from brushcam.masks.detection import detect_people
from brushcam.masks.matting import refine_matte
from brushcam.masks.segmenter import INPUT_SIZE, PersonSegmenter

_MATTE_SHORT_EDGE = 360
_THUMBNAIL_SIZE = (128, 128)
_KEYFRAME_SECONDS = 0.19
_UPDATE_RATE = 0.75  # toward a keyframe's result, where the image has not changed; the model's own noise is the rest
_MATCH_ERROR, _MISMATCH_ERROR = 10, 24  # of a warped thumbnail, in 8-bit levels
# Fractions of the frame.
_KEYFRAME_MISMATCH = 0.004
_CUT_MISMATCH = 0.25


@dataclass(frozen=True, eq=False)
class PersonState:
    """The last keyframe, and the last frame's matte."""

    timestamp: float
    thumbnail: np.ndarray
    probabilities: np.ndarray
    correction: np.ndarray  # added gradually until the next keyframe, so that edges do not jump
    matte: np.ndarray | None  # None after a cut


class PersonTracker:
    """Holds no stream state."""

    def __init__(self, segmenter: PersonSegmenter) -> None:
        self._segmenter = segmenter
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(1)

    def compute_matte(self, frame: Frame, state: PersonState | None) -> tuple[np.ndarray, PersonState]:
        """Return uint8 levels with 255 on people, and the next state. Raises `BrushcamError`."""
        image = resize_image(frame.image, compute_inference_size(frame.size, None, _MATTE_SHORT_EDGE))
        probabilities, state = self._track_people(resize_image(image, INPUT_SIZE), float(frame.timestamp), state)
        matte = refine_matte(probabilities, image, state.matte)
        return matte, replace(state, matte=matte)

    def _track_people(
        self, image: np.ndarray, timestamp: float, state: PersonState | None
    ) -> tuple[np.ndarray, PersonState]:
        thumbnail = cv2.GaussianBlur(resize_image(image, _THUMBNAIL_SIZE), (3, 3), 0)
        tracked = mismatch = None
        if state is not None:
            flow, mismatch = self._estimate_flow(state.thumbnail, thumbnail)
            progress = (timestamp - state.timestamp) / _KEYFRAME_SECONDS
            corrected = cv2.scaleAdd(state.correction, min(max(progress, 0), 1), state.probabilities)
            tracked = remap_image(corrected, cv2.resize(2 * flow, INPUT_SIZE), cv2.INTER_LINEAR)
            if 0 < progress < 1 and _measure_edge_mismatch(tracked, mismatch) < _KEYFRAME_MISMATCH:
                return tracked, state
        segmented = detect_people(self._segmenter, image, tracked)
        probabilities, matte = segmented, None
        if state and tracked is not None and mismatch is not None and mismatch.mean() < _CUT_MISMATCH:
            has_changed = cv2.resize(cv2.blur(cv2.dilate(mismatch, np.ones((5, 5), np.uint8)), (3, 3)), INPUT_SIZE)
            probabilities, matte = tracked + has_changed * (segmented - tracked), state.matte
        correction = np.float32(_UPDATE_RATE) * (segmented - probabilities)
        return probabilities, PersonState(timestamp, thumbnail, probabilities, correction, matte)

    def _estimate_flow(self, keyframe: np.ndarray, thumbnail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flow from `thumbnail` to `keyframe`, and how little it explains each pixel, in 0..1."""
        grays = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (thumbnail, keyframe)]
        flow = self._dis.calc(*grays, None)  # type: ignore[call-overload]
        error = _compute_error(remap_image(keyframe, flow, cv2.INTER_LINEAR), thumbnail)
        # Flow is noise where nothing has changed, and would make a still edge waver.
        has_moved = cv2.blur(np.clip(_compute_error(keyframe, thumbnail) / 2 - 1, 0, 1), (5, 5))
        flow *= cv2.merge([np.minimum(2 * has_moved, 1)] * 2)
        return flow, np.clip((error - _MATCH_ERROR) / (_MISMATCH_ERROR - _MATCH_ERROR), 0, 1)


def _compute_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return compute_difference(first, second).astype(np.float32)


def _measure_edge_mismatch(probabilities: np.ndarray, mismatch: np.ndarray) -> float:
    """Return the mean of `mismatch` without the inside of people, where lips and eyes move no edge."""
    interior = cv2.erode(cv2.resize(probabilities, _THUMBNAIL_SIZE), np.ones((5, 5), np.uint8))
    return float((mismatch * (1 - interior)).mean())
