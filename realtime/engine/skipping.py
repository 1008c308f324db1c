"""Skipping the network where nothing has changed. Whatever has moved or changed is stylized in that frame."""

from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box, crop_map, find_component_boxes
from brushcam.imaging.resize import blend_images, get_size, scale_size
from brushcam.imaging.texture.sprites import RADIUS
from brushcam.models.protocol import StyleModel

# Pixels of context around a box. With one cell more, a crop's output differs from a whole frame's by about 3 levels.
BOX_MARGIN = 32
MEASURING_SECONDS = 0.35  # from a change to the next whole frame, which alone measures the statistics
# While the statistics are this far from the scene's they move, which changes every part, so nothing is skipped.
START_DRIFT, STOP_DRIFT = 0.025, 0.01
MAX_CHANGED_FRACTION = 0.8  # of the cells
_CELL_SIDE = 16
_MAX_UNCROPPED_PIXELS = 320 * 240  # up to this size, the margins would cost more than cropping saves
_MAX_BOX_COVERAGE = 0.8  # of the frame


class PartialUpdate(NamedTuple):
    size: Size  # the inference size
    boxes: list[Box]  # disjoint; may be empty
    weights: np.ndarray  # in 0..1; 0 outside the boxes and at their inner edges, so there are no seams
    is_whole: bool  # whether the network runs on the whole frame all the same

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


def find_sprite_cells(centers: np.ndarray, sprite_size: Size, grid_size: Size) -> np.ndarray:
    """Return booleans of `grid_size`: whether a cell is near one of `centers`. `plan_partial_update` adds a cell."""
    cells, zoom = np.zeros(grid_size[::-1], np.uint8), grid_size[0] / sprite_size[0]
    for x, y in (centers * zoom).astype(int).tolist():
        cv2.circle(cells, (x, y), round(RADIUS * zoom) - 1, (1,), cv2.FILLED)
    return cells.view(bool)


def plan_partial_update(changed_cells: np.ndarray, size: Size, stride: int, is_measuring_due: bool) -> PartialUpdate:
    """Boxes start at multiples of `stride`, where a network samples them like the frame."""
    cells = cv2.dilate(changed_cells.view(np.uint8), np.ones((3, 3), np.uint8))
    boxes = find_component_boxes(cells, size, BOX_MARGIN, stride)
    is_whole = is_measuring_due or sum(box.area for box in boxes) > _MAX_BOX_COVERAGE * size[0] * size[1]
    weights = cv2.resize(cells.astype(np.float32), scale_size(get_size(cells), 4))
    return PartialUpdate(size, boxes, weights, is_whole)
