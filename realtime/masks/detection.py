"""Removing the segmentation model's false positives.

With nobody in view, the model can take a road or a tree for a person. It rarely repeats that on the mirror image,
and where it does, as with a sky or a sea, the result is diffuse, while a person's outline is sharp.
"""

import cv2
import numpy as np

from brushcam.masks.segmenter import PersonSegmenter

_POSSIBLE, _CERTAIN = 0.1, 0.9  # probabilities
_MIN_CERTAIN_AREA = 0.003  # of the image
_MIN_CERTAIN_FRACTION = 0.65  # of a connected component; below it, even a tracked one is checked again
_MIN_TRACKED_OVERLAP, _MIN_MIRRORED_OVERLAP = 0.5, 0.75
# Of a component, that is certain in both views. A small person is mostly outline, and so mostly uncertain.
_MIN_AGREED_FRACTION, _MIN_SMALL_AGREED_FRACTION = 1 / 3, 1 / 8
_MAX_SMALL_AREA = 0.15  # of the image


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

    def compute_overlap(other: np.ndarray) -> np.ndarray:
        return count_pixels(np.minimum(probabilities, other) > 0.5) / np.maximum(count_pixels(probabilities > 0.5), 1)

    areas, certain_areas = count_pixels(is_possible), count_pixels(probabilities > _CERTAIN)
    is_person = certain_areas >= _MIN_CERTAIN_AREA * labels.size
    is_confirmed = certain_areas >= _MIN_CERTAIN_FRACTION * areas
    is_confirmed &= tracked is not None and compute_overlap(tracked) >= _MIN_TRACKED_OVERLAP
    if (is_person & ~is_confirmed).any():
        mirrored = cv2.flip(segmenter.segment_image(cv2.flip(image, 1)), 1)
        fractions = np.where(areas > _MAX_SMALL_AREA * labels.size, _MIN_AGREED_FRACTION, _MIN_SMALL_AGREED_FRACTION)
        is_sharp = count_pixels(np.minimum(probabilities, mirrored) > _CERTAIN) >= fractions * areas
        is_person &= is_confirmed | (is_sharp & (compute_overlap(mirrored) >= _MIN_MIRRORED_OVERLAP))
    return np.where(is_person[labels.astype(np.intp)], probabilities, np.float32(0))
