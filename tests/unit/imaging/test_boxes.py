from itertools import combinations

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from brushcam.imaging.blending import blend_by_mask, blend_images
from brushcam.imaging.boxes import Box, cover_cells, crop_map, intersect_boxes

SIZE = (120, 96)
BOXES = st.builds(
    lambda top, left, height, width: Box(top, left, top + height, left + width),
    *(st.integers(0, 48), st.integers(0, 60), st.integers(1, 48), st.integers(1, 60)),
)


@given(st.lists(BOXES, max_size=6))
def test_boxes_are_disjoint_and_cover_the_cells(parts):
    cells = np.zeros(SIZE[::-1], bool)
    for part in parts:
        cells[part.slices] = True
    boxes = cover_cells(cells, 2, 40)
    assert not any(intersect_boxes(*pair) for pair in combinations(boxes, 2))
    assert sum(cells[box.slices].sum() for box in boxes) == cells.sum()


def test_box_is_split_only_where_that_saves_more_than_a_box_costs():
    cells = np.zeros((34, 60), bool)
    cells[2:30, 5:10] = cells[25:30, 10:50] = cells[3, 12] = True
    assert sorted(cover_cells(cells, 2, 120)) == [Box(2, 5, 30, 13), Box(25, 13, 30, 50)]


@given(BOXES, st.sampled_from([(30, 24), (47, 31), SIZE]))
def test_cropped_map_has_the_values_under_the_box(box, map_size):
    x, y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) / side for side in map_size))
    cropped = crop_map(np.dstack([x, y]), box, SIZE)
    center = np.array([box.left + box.right, box.top + box.bottom]) / 2
    assert np.abs(cropped.mean((0, 1)) * SIZE - center).max() < (0.1 if min(box[:2]) > 2 else 2)


@given(BOXES, st.booleans())
def test_blend_by_mask_equals_the_plain_blend(box, is_inverted):
    foreground, background = np.random.default_rng(0).integers(0, 256, (2, *SIZE[::-1], 3), np.uint8)
    mask = np.zeros(SIZE[::-1], np.float32)
    mask[box.slices] = 1
    weight = cv2.resize(1 - mask if is_inverted else mask, (30, 24), interpolation=cv2.INTER_AREA)
    expected = blend_images(foreground, background, weight)
    assert cv2.absdiff(blend_by_mask(foreground, background, weight), expected).max() <= 1
