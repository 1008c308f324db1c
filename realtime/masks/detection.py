"""Removing the segmentation model's false positives.

With nobody in view, the model can take a road or a tree for a person. It rarely repeats that on the mirror image.
"""

import cv2
import numpy as np

from brushcam.masks.segmenter import PersonSegmenter

_POSSIBLE, _CERTAIN = 0.1, 0.9  # probabilities
_MIN_CERTAIN_AREA = 0.003  # of the image
_MIN_CERTAIN_FRACTION = 0.65  # of a connected component; below it, even a tracked one is checked again
_MIN_OVERLAP = 0.5


def detect_people(segmenter: PersonSegmenter, image: np.ndarray, tracked: np.ndarray | None) -> np.ndarray:
    """Return the result of `segment_image`, with zeros outside its connected components that are people.

    `tracked` is an earlier result, aligned with `image`. The people in it need no second run of the model.
    """
    probabilities = segmenter.segment_image(image)
    is_possible = probabilities > _POSSIBLE
    count, labels = cv2.connectedComponents(is_possible.view(np.uint8))
    component_labels = labels[is_possible]

    def count_pixels(condition: np.ndarray) -> np.ndarray:
        return np.bincount(component_labels[condition[is_possible]], minlength=count)

    def has_overlap(other: np.ndarray) -> np.ndarray:
        return count_pixels((probabilities > 0.5) & (other > 0.5)) >= _MIN_OVERLAP * count_pixels(probabilities > 0.5)

    certain_areas = count_pixels(probabilities > _CERTAIN)
    is_person = certain_areas >= _MIN_CERTAIN_AREA * labels.size
    is_confirmed = np.zeros(count, bool)
    if tracked is not None:
        is_confirmed = has_overlap(tracked) & (certain_areas >= _MIN_CERTAIN_FRACTION * count_pixels(is_possible))
    if (is_person & ~is_confirmed).any():
        is_person &= is_confirmed | has_overlap(cv2.flip(segmenter.segment_image(cv2.flip(image, 1)), 1))
    return np.where(is_person[labels.astype(np.intp)], probabilities, np.float32(0))
