"""Skipping the network where nothing has changed. Whatever has moved or changed is stylized in that frame."""

from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.blending import blend_images
from brushcam.imaging.boxes import Box, cover_cells, crop_map
from brushcam.imaging.detail import GATE_STRIDE
from brushcam.imaging.resize import get_size, scale_size
from brushcam.imaging.texture.sprites import RADIUS
from brushcam.models.protocol import StyleModel

# Pixels of context around a box. With one cell more, a crop's output differs from a whole frame's by about 3 levels.
BOX_MARGIN = 32
MEASURING_SECONDS = 0.35  # from a change to the next whole frame, which alone measures the statistics
# While the statistics are this far from the scene's they move, which changes every part, so nothing is skipped.
START_DRIFT, STOP_DRIFT = 0.06, 0.03
_MAX_COVERAGE = 0.75  # of the frame, by the changed cells with their margins
_CELL_SIDE = 16
_SPRITE_REACH = 0.8  # of its radius; the cell that is added covers its faint rim
_MAX_UNCROPPED_PIXELS = 320 * 240  # up to this size, the margins would cost more than cropping saves
_STEP_COST = 12_000  # the pixels that take as long as one more step
_MAX_COST_FRACTION = 0.9  # of a whole frame's


class PartialUpdate(NamedTuple):
    size: Size  # the inference size
    boxes: list[Box]  # disjoint, and without their margins; may be empty
    weights: np.ndarray  # in 0..1; 0 outside the boxes and at their inner edges, so there are no seams
    is_whole: bool  # whether the network runs on the whole frame regardless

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
    zoom, cells = grid_size[0] / sprite_size[0], np.zeros(grid_size[::-1], bool)
    radius, positions = _SPRITE_REACH * RADIUS * zoom, centers[:, None] * zoom
    side = 2 * ceil(radius) + 1
    candidates = np.floor(positions).astype(int) + np.indices((side, side)).reshape(2, -1).T - side // 2
    x, y = candidates[np.square(candidates + 0.5 - positions).sum(2) <= radius**2].clip(0, np.subtract(grid_size, 1)).T
    cells[y, x] = True
    return cells


def can_skip_cells(changed_cells: np.ndarray) -> bool:
    """Return whether enough cells lie outside the margins of those that have changed."""
    side = 2 * (1 + BOX_MARGIN // _CELL_SIDE) + 1
    return cv2.mean(cv2.dilate(changed_cells.view(np.uint8), np.ones((side, side), np.uint8)))[0] <= _MAX_COVERAGE


def plan_partial_update(changed_cells: np.ndarray, size: Size, stride: int, is_measuring_due: bool) -> PartialUpdate:
    """A box with its margin starts at a multiple of `stride`, where a network samples them like the frame."""
    cells = cv2.dilate(changed_cells.view(np.uint8), np.ones((3, 3), np.uint8))
    cell_boxes = cover_cells(cells.view(bool), BOX_MARGIN / _CELL_SIDE, _STEP_COST / _CELL_SIDE**2)
    boxes = [_convert_box(box, get_size(cells), size) for box in cell_boxes]
    cost = sum(box.add_margin(BOX_MARGIN, size, stride).area + _STEP_COST for box in boxes)
    is_whole = is_measuring_due or cost > _MAX_COST_FRACTION * size[0] * size[1]
    # They fall to 0 within the added cell, so before the edge of any box.
    weights = cv2.dilate(changed_cells.view(np.uint8).repeat(4, 0).repeat(4, 1), np.ones((5, 5), np.uint8))
    weights = cv2.boxFilter(weights, cv2.CV_32F, (3, 3))
    return PartialUpdate(size, boxes, weights, is_whole)


def _convert_box(box: Box, grid_size: Size, size: Size) -> Box:
    """From cells to pixels. Adjacent boxes stay adjacent."""
    edges = zip(box, grid_size[::-1] * 2, size[::-1] * 2, strict=True)
    return Box(
        *(
            min(side, GATE_STRIDE * round(edge * side / count / GATE_STRIDE + (edge == count)))
            for edge, count, side in edges
        )
    )
