"""Skipping the network where nothing has changed. Whatever has moved or changed is stylized in that frame."""

from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box, crop_map, find_component_boxes
from brushcam.imaging.resize import blend_images, get_size, scale_size
from brushcam.models.protocol import StyleModel

# Pixels of context around a box. With one cell more, a crop's output differs from a whole frame's by about 3 levels.
BOX_MARGIN = 32
MAX_PARTIAL_SECONDS = 0.35  # only a whole frame measures the content statistics
_CELL_SIDE = 16
_MAX_UNCROPPED_PIXELS = 320 * 240  # up to this size, the margins would cost more than cropping saves
_MAX_BOX_COVERAGE = 0.8  # of the frame


class PartialUpdate(NamedTuple):
    size: Size  # the inference size
    boxes: list[Box]  # disjoint; may be empty
    weights: np.ndarray  # in 0..1; 0 outside the boxes and at their inner edges, so there are no seams

    def apply_to(self, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Return `previous`, with what has changed taken from `current`. The images may have any one size."""
        size, result = get_size(previous), previous.copy() if self.boxes else previous
        for box in (box.rescale(self.size, size) for box in self.boxes):
            weights = crop_map(self.weights, box, size)
            result[box.slices] = blend_images(current[box.slices], previous[box.slices], weights)
        return result


def can_crop(model: StyleModel, size: Size) -> bool:
    """A GPU gains nothing, because each new input size costs it a new plan."""
    return model.runtime.device == "cpu" and size[0] * size[1] > _MAX_UNCROPPED_PIXELS


def compute_grid_size(size: Size) -> Size:
    return scale_size(size, 1 / _CELL_SIDE)


def plan_partial_update(changed_cells: np.ndarray, size: Size, stride: int) -> PartialUpdate | None:
    """Return None if the whole frame is as fast. Boxes start at multiples of `stride`, to be sampled like the frame."""
    cells = cv2.dilate(changed_cells.view(np.uint8), np.ones((3, 3), np.uint8))
    boxes = find_component_boxes(cells, size, BOX_MARGIN, stride)
    if sum(box.area for box in boxes) > _MAX_BOX_COVERAGE * size[0] * size[1]:
        return None
    return PartialUpdate(size, boxes, cv2.resize(cells.astype(np.float32), scale_size(get_size(cells), 4)))
