"""Rectangles in an image, and the parts of low-resolution maps that they cover."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.resize import get_size, scale_size


class Box(NamedTuple):
    """A rectangle in pixels. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_size(cls, size: Size) -> Box:
        return cls(0, 0, size[1], size[0])

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def rescale(self, size: Size, new_size: Size) -> Box:
        """Return the box that covers this one after its image is resized from `size` to `new_size`."""
        return _scale_box(self, size, new_size)

    def add_margin(self, margin: int, size: Size, alignment: int) -> Box:
        """Return this box grown by `margin`, and out to multiples of `alignment`, within an image of `size`."""
        return _scale_box(self, size, size, margin, alignment)

    def shift_origin(self, outer: Box) -> Box:
        """Return this box in the coordinates of `outer`."""
        return Box(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)


def merge_boxes(boxes: Iterable[Box]) -> Box:
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def intersect_boxes(first: Box, second: Box) -> Box | None:
    top, left = max(first.top, second.top), max(first.left, second.left)
    bottom, right = min(first.bottom, second.bottom), min(first.right, second.right)
    return Box(top, left, bottom, right) if top < bottom and left < right else None


def find_bounding_box(mask: np.ndarray, size: Size, margin: int = 0, alignment: int = 1) -> Box | None:
    """Return the box around the nonzero values of a uint8 or bool `mask` that is stretched over an image of `size`."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = Box(top, left, top + height, left + width)
    return _scale_box(box, get_size(mask), size, margin, alignment) if box.area else None


def cover_cells(cells: np.ndarray, margin: float, box_cost: float) -> list[Box]:
    """Return disjoint boxes over the true `cells`. A box costs its area with a `margin`, plus `box_cost`.

    A box is split in two wherever that lowers the cost the most, for as long as it does.
    """
    boxes, pending = [], [Box.from_size(get_size(cells))]
    while pending:
        outer = pending.pop()
        if not (box := find_bounding_box(cells[outer.slices], outer.size)):
            continue
        box = Box(*np.add(box, outer[:2] * 2).tolist())
        row_costs = _compute_split_costs(cells, box, margin)
        column_costs = _compute_split_costs(cells.T, Box(box.left, box.top, box.right, box.bottom), margin)
        if min(row_costs.min(), column_costs.min()) + box_cost >= row_costs[-1]:
            boxes.append(box)
        elif row_costs.min() < column_costs.min():
            row = box.top + int(row_costs.argmin()) + 1
            pending += [box._replace(bottom=row), box._replace(top=row)]
        else:
            column = box.left + int(column_costs.argmin()) + 1
            pending += [box._replace(right=column), box._replace(left=column)]
    return boxes


def _compute_split_costs(cells: np.ndarray, box: Box, margin: float) -> np.ndarray:
    """Return the area of the two parts, with their margins, if `box` is split below each row. The last is no split."""
    part, rows = cells[box.slices], np.arange(box.top, box.bottom)
    # Each row's box with its top and left negated, so that merging is a maximum, and a side is a sum.
    edges = np.array([-rows, -box.left - part.argmax(1), rows + 1, box.right - part[:, ::-1].argmax(1)])
    edges = np.minimum(np.where(part.any(1), edges + margin, -np.inf).T, (0, 0, *cells.shape))
    above, below = np.maximum.accumulate(edges), np.maximum.accumulate(edges[:0:-1])[::-1]
    above, below = ((boxes[:, :2] + boxes[:, 2:]).prod(1) for boxes in (above, below))
    return above + np.append(below, 0)


def _scale_box(box: Box, map_size: Size, size: Size, margin: int = 0, alignment: int = 1) -> Box:
    """From a map's coordinates to an image's, with `margin` pixels added, out to multiples of `alignment`."""
    spans = []
    for start, stop, map_side, side in zip(box[:2], box[2:], map_size[::-1], size[::-1], strict=True):
        start, stop = start * side // map_side - margin, -(-stop * side // map_side) + margin
        spans.append((max(0, start - start % alignment), min(side, stop + -stop % alignment)))
    (top, bottom), (left, right) = spans
    return Box(top, left, bottom, right)


def crop_map(values: np.ndarray, box: Box, size: Size) -> np.ndarray:
    """Return the part under `box` of a map that is stretched over an image of `size`, at the map's resolution."""
    if box.size == size:
        return values
    zoom = np.divide(get_size(values), size)
    crop_size = scale_size(box.size, zoom[0])[0], scale_size(box.size, zoom[1])[1]
    step = zoom * box.size / crop_size
    matrix = np.column_stack([np.diag(step), zoom * (box.left, box.top) + (step - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, matrix, crop_size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
