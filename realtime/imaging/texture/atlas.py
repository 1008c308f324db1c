"""`Atlas`: the patches of a style image, and which of them suits each part of a scene.

`networks/texture_layer.py` has the same costs as differentiable batches, with which the network was trained.
"""

from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brushcam.imaging.color import compute_color_statistics
from brushcam.imaging.kernels import compile_kernel
from brushcam.imaging.resize import resize_image
from brushcam.imaging.texture import constants
from brushcam.imaging.texture.constants import ATLAS_SIDE, CANDIDATE_STRIDE, CELL_SIDE, GRID_SIDE, PATCH_SIDE
from brushcam.imaging.vectors import load_vector, store_vector

_ORIGIN_COUNT = (ATLAS_SIDE - PATCH_SIDE) // CANDIDATE_STRIDE + 1  # along each side
_CANDIDATE_COUNT = 2 * _ORIGIN_COUNT**2  # the second half are mirrored
_BLOCK_SIZE = 64  # candidates whose sums stay in registers
_TAPER = np.outer(*[np.hanning(GRID_SIDE + 2)[1:-1].astype(np.float32)] * 2)[..., None]
_TAPER /= _TAPER.sum()
_GAUSSIANS = np.exp(
    -0.5 * (np.subtract.outer(*[range(_ORIGIN_COUNT)] * 2) * CANDIDATE_STRIDE / constants.REUSE_SIGMA) ** 2
)
_GAUSSIANS = _GAUSSIANS.astype(np.float32)
# Added to costs, this makes their minimum a softmax sample. RandomState promises the same numbers in every release.
_GUMBEL_NOISE = constants.TEMPERATURE * np.log(np.random.RandomState(0).exponential(size=1 << 16)).astype(np.float32)


class Atlas:
    """`image` is square uint8 RGB of any size."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = image

    def extract_detail(self, side: int) -> np.ndarray:
        """Return the image less its blur as a uint8 layer of `side` rows, with its mirror image on the right."""
        blurred = cv2.resize(self._blurred, (side, side))
        detail = cv2.addWeighted(resize_image(self.image, (side, side)), 1, blurred, -1, constants.NEUTRAL_LEVEL)
        return cv2.hconcat([detail, cv2.flip(detail, 1)])

    def choose_patches(self, patches: np.ndarray, scene_cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return `patches` with each -1 replaced by a candidate's index.

        For each of those, `scene_cells` has the colors from `whiten_colors`, and `seeds` an integer.
        """
        descriptors, penalties, statistics = self._candidates
        matrix = constants.GUIDE_GAIN * statistics[:9].reshape(3, 3)
        guide = np.clip(np.einsum("ij,...j->...i", matrix, scene_cells) + statistics[9:], 0, 1).astype(np.float32)
        distances = np.empty((len(guide), len(descriptors) * _BLOCK_SIZE), np.float32)
        _measure_distances(distances, _describe_patches(guide).astype(np.float32), descriptors)
        # Without a cost for reuse, the one patch that has a region's color is stamped all over it.
        counts = np.bincount(patches[patches >= 0] % _ORIGIN_COUNT**2, minlength=_ORIGIN_COUNT**2).astype(np.float32)
        reuse = np.einsum("ij,jk->ik", np.einsum("ij,jk->ik", _GAUSSIANS, counts.reshape(penalties.shape)), _GAUSSIANS)
        penalties, patches = penalties + constants.REUSE_COST * reuse, patches.copy()
        for index, costs, seed in zip(
            np.flatnonzero(patches < 0), distances[:, :_CANDIDATE_COUNT], seeds.tolist(), strict=True
        ):
            costs += _GUMBEL_NOISE[seed % (_GUMBEL_NOISE.size - _CANDIDATE_COUNT) :][:_CANDIDATE_COUNT]
            patches[index] = patch = (costs.reshape(2, *penalties.shape) + penalties).argmin()
            row, column = divmod(patch % _ORIGIN_COUNT**2, _ORIGIN_COUNT)
            penalties += constants.REUSE_COST * _GAUSSIANS[row, :, None] * _GAUSSIANS[column]
        return patches

    @cached_property
    def _blurred(self) -> np.ndarray:
        small = resize_image(self.image, (ATLAS_SIDE // 4,) * 2)
        return cv2.GaussianBlur(small, (19, 19), constants.DETAIL_SIGMA / 4)

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their descriptors, as blocks of columns; their penalties, by row and column; and the color statistics."""
        image = resize_image(self.image, (ATLAS_SIDE, ATLAS_SIDE))
        colors = image / np.float32(255)
        detail = colors - cv2.resize(self._blurred, (ATLAS_SIDE, ATLAS_SIDE)) / np.float32(255)
        contrast = np.sqrt(_list_cells(cv2.transform(detail * detail, np.full((1, 3), 1 / 3))))
        # Uneven contrast is an object, such as an eye. Even contrast is brushwork, preferred up to the typical level.
        spread, energy = contrast.std((1, 2), ddof=1), contrast.mean((1, 2))
        penalties = constants.SALIENCY_WEIGHT * spread - constants.ENERGY_WEIGHT * np.minimum(energy, energy.mean())
        penalties += constants.OUTLIER_WEIGHT * np.maximum(spread - spread.mean() - spread.std(), 0)
        cells = _list_cells(colors)
        descriptors = _describe_patches(np.concatenate([cells, cells[:, :, ::-1]]))
        blocks = np.pad(descriptors, ((0, -len(descriptors) % _BLOCK_SIZE), (0, 0))).reshape(
            -1, _BLOCK_SIZE, descriptors.shape[1]
        )
        return (
            np.ascontiguousarray(blocks.mT, np.float32),
            penalties.reshape(_ORIGIN_COUNT, -1),
            compute_color_statistics(image, 2),
        )


def get_patch_centers(patches: np.ndarray) -> np.ndarray:
    """Return each patch's (x, y) in `Atlas.extract_detail(ATLAS_SIDE)`."""
    is_mirrored, rows, columns = np.unravel_index(patches, (2, _ORIGIN_COUNT, _ORIGIN_COUNT))
    x, y = (indices * CANDIDATE_STRIDE + PATCH_SIDE / 2 for indices in (columns, rows))
    return np.column_stack([np.where(is_mirrored, 2 * ATLAS_SIDE - x, x), y])


def whiten_colors(colors: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Return a scene's `colors` with a mean of 0 and a covariance of about 1, given its color `statistics`."""
    matrix = np.linalg.inv(statistics[:9].reshape(3, 3) + constants.GUIDE_STD_FLOOR * np.eye(3))
    return np.einsum("ij,...j->...i", matrix, colors - statistics[9:])


@compile_kernel
def _measure_distances(distances: np.ndarray, queries: np.ndarray, descriptors: np.ndarray) -> None:
    """BLAS would leave its threads spinning, and OpenCV's product is several times slower for a few queries."""
    block_count, row_count, _ = descriptors.shape
    for block in range(block_count):
        for query in range(len(queries)):
            sums = load_vector(descriptors, 0, _BLOCK_SIZE) * 0
            for row in range(row_count):
                differences = (
                    load_vector(descriptors, (block * row_count + row) * _BLOCK_SIZE, _BLOCK_SIZE) - queries[query, row]
                )
                sums = sums + differences * differences
            store_vector(distances, (query * block_count + block) * _BLOCK_SIZE, np.sqrt(sums))


def _list_cells(values: np.ndarray) -> np.ndarray:
    """Return the mean of each cell of each candidate that is not mirrored."""
    step = CELL_SIDE // CANDIDATE_STRIDE
    blocks = resize_image(values, (ATLAS_SIDE // CANDIDATE_STRIDE,) * 2)
    means = cv2.blur(blocks, (step, step), anchor=(0, 0))[: 1 - step, : 1 - step]
    windows = sliding_window_view(means, (step * (GRID_SIDE - 1) + 1,) * 2, (0, 1))[..., ::step, ::step]
    return np.moveaxis(windows, (-2, -1), (2, 3)).reshape(-1, GRID_SIDE, GRID_SIDE, *values.shape[2:])


def _describe_patches(cells: np.ndarray) -> np.ndarray:
    """Return each patch's mean color, followed by its cells' weighted deviations from that."""
    means = np.einsum("nyxc,yx->nc", cells, _TAPER[..., 0])
    deviations = (cells - means[:, None, None]) * (constants.STRUCTURE_WEIGHT * np.sqrt(_TAPER))
    return np.hstack([means, deviations.reshape(len(cells), -1)])
