"""The graphs that draw texture layers, mix them and add them to an image."""

import torch
from torch import Tensor

from brushcam.imaging.detail import GATE_UNIT
from brushcam.imaging.kernels import UNIT_FACTOR
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL
from brushcam.networks.frame_graphs.pixels import crop_image
from brushcam.networks.frame_graphs.planes import blend_levels, round_levels, stretch_map


def draw_sprites(details: Tensor, alphas: Tensor, table: Tensor, slots: Tensor, cell: Tensor) -> tuple[Tensor]:
    """Return a layer of whole cells. `assign_cells` gives `table`, `slots` and `cell`."""
    slot_count, row_count, column_count = slots.shape
    cell_side, side = cell.shape[0], alphas.shape[1]
    fields = table.long().T.index_select(1, slots.flatten()).reshape(-1, slot_count, row_count, 1, column_count, 1)
    corner_x, corner_y, detail_offsets, alpha_offsets, opacities = (field.squeeze(0) for field in fields.split(1))
    # Each pixel's position in the square of each of its cell's sprites, whose edge is transparent.
    columns, rows = (torch.arange(count * cell_side, device=cell.device) for count in (column_count, row_count))
    x = (columns.reshape(column_count, cell_side) - corner_x).clamp(0, side - 1)
    y = (rows.reshape(row_count, cell_side, 1, 1) - corner_y).clamp(0, side - 1)
    shape = slot_count, row_count * cell_side, column_count * cell_side, -1
    patches = details.flatten(0, 2).index_select(0, ((detail_offsets + y * details.shape[2]).int() + x.int()).flatten())
    indices = 3 * (alpha_offsets + y * side).int() + 3 * x.int()
    discs = alphas.flatten().index_select(0, indices.flatten())
    weights = discs.reshape(indices.shape).half() * (opacities.half() / UNIT_FACTOR**2)
    layer: Tensor | float = NEUTRAL_LEVEL
    for patch, weight in reversed(
        [*zip(patches.reshape(shape).half().split(1), weights.reshape(shape).split(1), strict=True)]
    ):
        layer = blend_levels(patch, layer, weight)
    return (round_levels(layer).squeeze(0),)


def add_layer(total: Tensor, layer: Tensor, total_gain: Tensor, matrix: Tensor) -> tuple[Tensor]:
    red, green, blue = (layer.float() - NEUTRAL_LEVEL).split(1, 2)
    detail = red * matrix[:, 0] + green * matrix[:, 1] + blue * matrix[:, 2]
    return (round_levels(blend_levels(total.float(), NEUTRAL_LEVEL, total_gain) + detail),)


def convert_gate(gate: Tensor, size: Tensor) -> tuple[Tensor]:
    """Also crops it to `size`."""
    return crop_image(round_levels(GATE_UNIT * gate)[..., None].expand(-1, -1, 3), size)


def add_texture(
    image: Tensor, gate: Tensor, layer: Tensor, gain: Tensor, min_level: Tensor, is_excess: Tensor
) -> tuple[Tensor]:
    """`gain` and `min_level` are in the units of the gate's levels."""
    levels = gate[..., :1].float()
    weights = (torch.maximum(levels, min_level) - is_excess * levels) * stretch_map(gain, levels)
    return (
        round_levels(image.half() + stretch_map(weights.squeeze(2).half(), image) * (layer.half() - NEUTRAL_LEVEL)),
    )
