"""The texture layer of a single image: overlapping discs of the style image's detail on a lattice, chosen by color.

Training, `StyleTransfer` and exported styles draw it. A stream draws sprites instead, which follow the motion.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.texture import constants
from brushcam.imaging.texture.constants import ATLAS_SIDE, CANDIDATE_STRIDE, CELL_SIDE, GRID_SIDE, PATCH_SIDE
from brushcam.networks.layers import compute_color_statistics

_PITCH = PATCH_SIDE // 2  # of the lattice
_BLUR_REDUCTION, _BLUR_RADIUS = 4, 9
_GOLDEN_RATIO = (1 + 5**0.5) / 2
LATTICE_REUSE_COST = constants.REUSE_COST / 2  # about half of the discs are hidden


class Atlas(NamedTuple):
    """The K candidate patches of each of N square style images. The second half are mirrored."""

    details: Tensor  # Nx3xHxW: the style images less their blur
    descriptors: Tensor  # N x K x 111
    penalties: Tensor  # NxK
    color_statistics: Tensor  # Nx12
    origins: Tensor  # Kx2: top and left


class Lattice(NamedTuple):
    choices: Tensor  # N x rows x columns: each disc's candidate
    offset: Tensor  # the top and left of the contents on the lattice


def resize_style_images(images: Tensor, side: int = ATLAS_SIDE) -> Tensor:
    """Return the center squares of NCHW `images`, as `prepare_style_image` does."""
    short_edge = min(images.shape[2:])
    top, left = ((length - short_edge) // 2 for length in images.shape[2:])
    squares = images[:, :, top : top + short_edge, left : left + short_edge]
    return functional.interpolate(squares, side, mode="bicubic", antialias=short_edge > side).clamp(0, 1)


def compute_blur(style_images: Tensor, side: int) -> Tensor:
    """Return what an atlas's details leave out of `style_images`, resized to `side`."""
    positions = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=style_images.device) * _BLUR_REDUCTION
    taps = (-positions.square() / (2 * constants.DETAIL_SIGMA**2)).softmax(0)
    reduced = functional.pad(functional.avg_pool2d(style_images, _BLUR_REDUCTION), [_BLUR_RADIUS] * 4, "reflect")
    blurred = functional.conv2d(reduced, torch.outer(taps, taps).expand(3, 1, -1, -1), groups=3)
    return functional.interpolate(blurred, side, mode="bilinear")


def create_atlas(style_images: Tensor) -> Atlas:
    """`style_images` are NCHW in 0..1, with a side that is a multiple of 8, from `PATCH_SIDE` up."""
    side, dilation = style_images.shape[2], CELL_SIDE // CANDIDATE_STRIDE
    details, kernel = style_images - compute_blur(style_images, side), _create_descriptor_kernel(style_images.device)
    cells = functional.avg_pool2d(style_images, CELL_SIDE, CANDIDATE_STRIDE)
    halves = [functional.conv2d(cells, weight, dilation=dilation).flatten(2) for weight in (kernel, kernel.flip(3))]
    # Uneven contrast is an object, such as an eye. Even contrast is brushwork, preferred up to the typical level.
    contrast = functional.avg_pool2d(details.square().mean(1, True), CELL_SIDE, CANDIDATE_STRIDE).sqrt()
    spread, energy = torch.std_mean(functional.unfold(contrast, GRID_SIDE, dilation), 1)
    penalties = constants.SALIENCY_WEIGHT * spread - constants.ENERGY_WEIGHT * energy.minimum(energy.mean(1, True))
    excess = spread - spread.mean(1, True) - spread.std(1, correction=0, keepdim=True)
    penalties = penalties + constants.OUTLIER_WEIGHT * excess.relu()
    positions = torch.arange(0.0, side - PATCH_SIDE + 1, CANDIDATE_STRIDE, device=style_images.device)
    origins, color_statistics = torch.cartesian_prod(positions, positions), compute_color_statistics(style_images)
    return Atlas(details, torch.cat(halves, 2).mT, penalties.repeat(1, 2), color_statistics, origins.repeat(2, 1))


def sample_lattice(atlas: Atlas, contents: Tensor) -> Lattice:
    """Return a lattice at a random offset, whose discs are independent softmax samples."""
    offset = torch.randint(_PITCH, PATCH_SIDE, (2,), device=contents.device)
    costs = _compute_costs(atlas, contents, offset)
    return Lattice((costs + constants.TEMPERATURE * torch.empty_like(costs).exponential_().log()).argmin(3), offset)


def choose_in_sequence(costs: Tensor, origins: Tensor) -> Tensor:
    """Return the cheapest candidate for each row of discs x N x K `costs`, with a cost near each earlier choice."""
    reuse_costs, choices = torch.zeros_like(costs[0]), []
    for disc_costs in costs:
        choices.append((disc_costs + reuse_costs).argmin(1))
        squared_distances = (origins - origins[choices[-1]][:, None]).square().sum(2)
        reuse_costs += LATTICE_REUSE_COST * (-squared_distances / (2 * constants.REUSE_SIGMA**2)).exp()
    return torch.stack(choices)


@torch.no_grad()
def choose_lattice(
    atlas: Atlas, contents: Tensor, choose_candidates: Callable[[Tensor, Tensor], Tensor] = choose_in_sequence
) -> Lattice:
    """Return a deterministic lattice. Without a cost for reuse, one patch would cover each region of one color."""
    offset = torch.full([2], _PITCH, device=contents.device)
    costs = _compute_costs(atlas, contents, offset)
    by_disc = costs.flatten(1, 2).transpose(0, 1)
    # A scattered order, so that the top of the image does not take all the best patches.
    order = (torch.arange(by_disc.shape[0], device=costs.device) * _GOLDEN_RATIO).frac().argsort()
    choices = choose_candidates(by_disc.index_select(0, order), atlas.origins).index_select(0, order.argsort())
    return Lattice(choices.T.reshape(costs.shape[:3]), offset)


def draw_layers(
    atlas: Atlas, lattice: Lattice, contents: Tensor, details: Tensor | None = None, size: tuple[int, int] | None = None
) -> Tensor:
    """Return the Nx3xHxW layers of `contents`. For a larger output, give its height and width, and finer `details`."""
    details, size = atlas.details if details is None else details, size or (contents.shape[2], contents.shape[3])
    y, x = (
        (torch.arange(count, device=contents.device) + 0.5) * side / count + lattice.offset[axis]
        for axis, (count, side) in enumerate(zip(size, contents.shape[2:], strict=True))
    )
    directions = torch.where(lattice.choices < atlas.origins.shape[0] // 2, 1.0, -1.0)
    discs = torch.cat([atlas.origins[lattice.choices] + _PITCH, directions[..., None]], 3)
    layers = contents.new_zeros(())
    for column_parity, row_parity in product(range(2), repeat=2):  # discs of one parity do not overlap
        (rows, down), (columns, across) = _locate_discs(y, row_parity), _locate_discs(x, column_parity)
        center_y, center_x, direction = discs.index_select(1, rows).index_select(2, columns).unbind(3)
        grid = (
            torch.stack([center_x + direction * across, center_y + down[:, None]], 3) * (2 / atlas.details.shape[3]) - 1
        )
        patches = functional.grid_sample(details.expand(len(grid), -1, -1, -1), grid, "bilinear", "border", False)
        radii = (down[:, None].square() + across.square()).sqrt() / _PITCH
        alpha = ((1 - radii) / (1 - constants.OPAQUE_RADIUS)).clamp(0, 1)
        layers = layers + (patches - layers) * (alpha.square() * (3 - 2 * alpha))
    return layers


def _locate_discs(positions: Tensor, parity: int) -> tuple[Tensor, Tensor]:
    """Return the index of the disc of that parity at each of `positions`, and the distance from its center."""
    indices = 2 * ((positions - parity * _PITCH) / PATCH_SIDE).floor() + parity
    return indices.long(), positions - (indices + 1) * _PITCH


def _create_descriptor_kernel(device: torch.device) -> Tensor:
    """Return the convolution from a patch's cell colors to its mean color and the weighted deviations from that."""
    taper = torch.linspace(0, torch.pi, GRID_SIDE + 2, device=device)[1:-1].sin().square()
    taper = torch.outer(taper, taper).flatten() / taper.sum().square()
    cells = torch.eye(3 * GRID_SIDE**2, device=device).unflatten(1, (3, -1))
    mean = (cells * taper).sum(2, keepdim=True)
    matrix = torch.cat([mean[..., 0], constants.STRUCTURE_WEIGHT * ((cells - mean) * taper.sqrt()).flatten(1)], 1)
    return matrix.T.reshape(-1, 3, GRID_SIDE, GRID_SIDE)


def _compute_costs(atlas: Atlas, contents: Tensor, offset: Tensor) -> Tensor:
    """Return N x rows x columns x K distances between the candidates and `contents` in the style images' colors."""
    device, own = contents.device, compute_color_statistics(contents)
    root = own[:, :9].unflatten(1, (3, 3)) + constants.GUIDE_STD_FLOOR * torch.eye(3, device=device)
    cofactors = torch.linalg.cross(root.roll(-1, 1), root.roll(-2, 1))  # torch's inverse waits for the GPU
    inverse = cofactors / (cofactors[:, :1] * root[:, :1]).sum(2, True)
    matrix = constants.GUIDE_GAIN * atlas.color_statistics[:, :9].unflatten(1, (3, 3)) @ inverse
    matched = matrix @ (contents.flatten(2) - own[:, 9:, None]) + atlas.color_statistics[:, 9:, None]
    guide = matched.reshape(contents.shape).clamp(0, 1)
    for axis, side in enumerate(contents.shape[2:]):
        indices = torch.arange(side + 2 * PATCH_SIDE, device=device) - offset[axis]
        guide = guide.index_select(2 + axis, indices.clamp(0, side - 1))
    cells, kernel = functional.avg_pool2d(guide, CELL_SIDE), _create_descriptor_kernel(device)
    queries = functional.conv2d(cells, kernel, stride=_PITCH // CELL_SIDE).permute(0, 2, 3, 1)
    products = queries @ atlas.descriptors.mT[:, None]
    squares = queries.square().sum(3, True) + atlas.descriptors.square().sum(2)[:, None, None]
    return (squares - 2 * products).clamp_min(0).sqrt() + atlas.penalties[:, None, None]
