"""Rectangles in an image, and the parts of low-resolution maps that they cover."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.resize import blend_images, get_size, scale_size

_MAP_ALIGNMENT = 12  # pixels; a multiple of the usual ratios of an image's size to a mask's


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


def merge_boxes(boxes: Iterable[Box]) -> Box:
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def intersect_boxes(first: Box, second: Box) -> Box | None:
    top, left = max(first.top, second.top), max(first.left, second.left)
    bottom, right = min(first.bottom, second.bottom), min(first.right, second.right)
    return Box(top, left, bottom, right) if top < bottom and left < right else None


def merge_overlapping_boxes(boxes: Iterable[Box]) -> list[Box]:
    """Return disjoint boxes that cover `boxes`."""
    merged: list[Box] = []
    for box in boxes:
        while overlapping := [other for other in merged if intersect_boxes(box, other)]:
            merged = [other for other in merged if other not in overlapping]
            box = merge_boxes([box, *overlapping])
        merged.append(box)
    return merged


def find_bounding_box(mask: np.ndarray, size: Size, margin: int = 0, alignment: int = 1) -> Box | None:
    """Return the box around the nonzero values of a uint8 or bool `mask` that is stretched over an image of `size`."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = Box(top, left, top + height, left + width)
    return _scale_box(box, get_size(mask), size, margin, alignment) if box.area else None


def find_component_boxes(mask: np.ndarray, size: Size, margin: int, alignment: int) -> list[Box]:
    """Like `find_bounding_box`, with disjoint boxes around the connected components of a uint8 `mask`."""
    _, _, components, _ = cv2.connectedComponentsWithStats(mask)
    return merge_overlapping_boxes(
        _scale_box(Box(top, left, top + height, left + width), get_size(mask), size, margin, alignment)
        for left, top, width, height, _ in components[1:].tolist()
    )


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


def blend_by_mask(foreground: np.ndarray, background: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """Like `blend_images`, and faster for a map that is 0 or 1 outside a box."""
    if not isinstance(weight, np.ndarray):
        return blend_images(foreground, background, weight)
    size = get_size(foreground)
    margin = 1 + max(size[0] // weight.shape[1], size[1] // weight.shape[0])  # the reach of interpolation
    candidates = [
        (find_bounding_box(differs, size, margin, _MAP_ALIGNMENT) or Box(0, 0, 0, 0), image)
        for differs, image in ((weight < 0.999, foreground), (weight > 0.001, background))
    ]
    box, outer_image = min(candidates, key=lambda candidate: candidate[0].area)
    if box.size == size:
        return blend_images(foreground, background, weight)
    result = outer_image.copy()
    if box.area:
        result[box.slices] = blend_images(foreground[box.slices], background[box.slices], crop_map(weight, box, size))
    return result
