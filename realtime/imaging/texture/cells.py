"""Which sprites show in each cell of a layer, so that a device can draw all pixels at once."""

from math import ceil

import numpy as np

from brushcam.imaging.kernels import UNIT_FACTOR, compile_kernel
from brushcam.imaging.texture.drawing import Placements, SpriteSheet
from brushcam.imaging.texture.sprites import RADIUS, compute_alpha

SLOT_COUNT = 5  # sprites in a cell; of any more, the faintest are left out
_CELL_SIDE = 8  # in the sprites' pixels
_MIN_WEIGHT = 0.02
_TABLE_ALIGNMENT = 1024  # rows, so that the table's shape seldom changes


def assign_cells(sheet: SpriteSheet, placements: Placements) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arguments of the graph `draw_sprites` that follow the sheet's images."""
    zoom = max(sheet.size) / max(sheet.sprite_size)
    cell_side, (_, height, width, _), side = round(_CELL_SIDE * zoom), sheet.details.shape, sheet.alphas.shape[1]
    origins = placements.corners + placements.shifts
    detail_offsets = (placements.phases * height + origins[:, 1]) * width + origins[:, 0]
    rows = np.column_stack([placements.corners, detail_offsets, placements.phases * side**2, placements.opacities])
    table = np.zeros(((len(rows) // _TABLE_ALIGNMENT + 1) * _TABLE_ALIGNMENT, rows.shape[1]), np.int32)
    table[1 : len(rows) + 1] = rows  # row 0 is transparent
    slots = np.zeros((*(ceil(length / cell_side) for length in sheet.size[::-1]), SLOT_COUNT), np.int32)
    centers = (placements.corners + side / 2) / cell_side
    _fill_slots(slots, centers, placements.opacities / UNIT_FACTOR, RADIUS * zoom / cell_side)
    return table, np.ascontiguousarray(slots.transpose(2, 0, 1)), np.arange(cell_side, dtype=np.int32)


@compile_kernel
def _fill_slots(slots: np.ndarray, centers: np.ndarray, opacities: np.ndarray, radius: float) -> None:
    """Give each cell its rows of the table, from the top one down. Lengths are in cells."""
    height, width, _ = slots.shape
    uncovered, weights = np.ones((height, width)), np.zeros(slots.shape)  # the most at any pixel of a cell
    for index in range(len(centers) - 1, -1, -1):
        center_x, center_y = centers[index]
        for y in range(max(0, int(center_y - radius)), min(height, int(center_y + radius) + 1)):
            for x in range(max(0, int(center_x - radius)), min(width, int(center_x + radius) + 1)):
                if uncovered[y, x] < _MIN_WEIGHT:
                    continue
                offset_x, offset_y = abs(x + 0.5 - center_x), abs(y + 0.5 - center_y)
                max_alpha = compute_alpha(max(offset_x - 0.5, 0), max(offset_y - 0.5, 0), radius)
                weight = uncovered[y, x] * opacities[index] * max_alpha
                uncovered[y, x] *= 1 - opacities[index] * compute_alpha(offset_x + 0.5, offset_y + 0.5, radius)
                faintest = 0
                for slot in range(1, SLOT_COUNT):
                    if weights[y, x, slot] < weights[y, x, faintest]:
                        faintest = slot
                if weight > max(_MIN_WEIGHT, weights[y, x, faintest]):
                    for slot in range(faintest, SLOT_COUNT - 1):
                        slots[y, x, slot], weights[y, x, slot] = slots[y, x, slot + 1], weights[y, x, slot + 1]
                    slots[y, x, -1], weights[y, x, -1] = index + 1, weight
