"""`DeviceOperations`: a model's step and the `PixelOperations` around it, as graphs on one device."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from brushcam.backends.cuda.arrays import CudaArray, upload_array
from brushcam.backends.step_arrays import build_layer_arrays, build_step_arrays, build_step_outputs, compute_padding
from brushcam.core.frame import Size
from brushcam.imaging.detail import GATE_UNIT, GatedLayer, compute_gate_size
from brushcam.imaging.exposure import MIN_DIVISOR, Exposure
from brushcam.imaging.operations import Pixels, Weight
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.cells import assign_cells
from brushcam.imaging.texture.drawing import Placements, SpriteSheet
from brushcam.models.protocol import StepInputs, StepOutputs
from brushcam.models.spec import ModelSpec

type Graph = Callable[..., Sequence[Any]]

# These have a stream of their own, so they can work on the next frame.
_PREPROCESSING_GRAPHS = ("resize_image", "pad_image", "draw_sprites")


class DeviceOperations:
    """`open_graph` takes the name of a function in `networks/frame_graphs/`, and the name of its CUDA stream.

    A graph takes arrays from the host or from the device. It returns `CudaArray`s on CUDA, and otherwise NumPy arrays.
    """

    def __init__(self, step: Graph, open_graph: Callable[[str, str], Graph], is_cuda: bool) -> None:
        self._step, self._is_cuda = step, is_cuda
        self._get_graph = cache(
            lambda name: open_graph(name, "preprocessing" if name in _PREPROCESSING_GRAPHS else "postprocessing")
        )

    def run_step(self, inputs: StepInputs, style: Any, spec: ModelSpec) -> StepOutputs:
        """The result is on the device only if the image is."""
        if not isinstance(inputs.image, CudaArray):
            image, *arrays = build_step_arrays(inputs, spec)
            return build_step_outputs(inputs, *self._step(image, style, *arrays, *build_layer_arrays(inputs, spec)))
        image, *arrays = build_step_arrays(inputs, spec, self._pad_image)
        layers, size = build_layer_arrays(inputs, spec, self._pad_image), get_size(inputs.image)
        base, statistics, *gates = self._step(image, style, *arrays, *layers)
        gates = [self._run_graph("convert_gate", gate, _create_size_array(compute_gate_size(size))) for gate in gates]
        return StepOutputs(self._crop_image(base, size), statistics, *gates)

    def upload_array(self, array: Pixels) -> Pixels:
        return upload_array(array) if self._is_cuda and isinstance(array, np.ndarray) else array

    def resize_image(self, image: Pixels, size: Size) -> Pixels:
        while get_size(image) != size:
            width, height = (max(target, side // 2) for target, side in zip(size, get_size(image), strict=True))
            image = self._run_graph("resize_image", image, _create_size_array((width, height)))
        return image

    def normalize_exposure(self, image: Pixels, exposure: Exposure) -> Pixels:
        return self._scale_levels(image, exposure, 1 / np.maximum(exposure.gain, MIN_DIVISOR), 0)

    def restore_exposure(self, image: Pixels, exposure: Exposure) -> Pixels:
        return self._scale_levels(image, exposure, exposure.gain, (1 - np.min(exposure.gain)) * exposure.black_level)

    def blend_by_mask(self, foreground: Pixels, background: Pixels, weight: Weight) -> Pixels:
        if not isinstance(weight, np.ndarray) and weight >= 1:
            return foreground
        return self._run_graph("blend_images", foreground, background, _create_map(weight))

    def blend_warped(self, previous: Pixels, current: Pixels, flow: np.ndarray, retention: np.ndarray) -> Pixels:
        planes = np.stack([flow[..., axis] * (2 / side) for axis, side in enumerate(get_size(flow))])
        return self._run_graph("blend_warped", previous, current, planes[None], retention)

    def restore_size(
        self, stylized: Pixels, reduced: Pixels, source: Pixels, texture: GatedLayer | None = None
    ) -> Pixels:
        if get_size(source) <= get_size(stylized):
            return self.resize_image(self.add_texture(stylized, texture) if texture else stylized, get_size(source))
        image = self._run_graph("restore_size", stylized, reduced, source)
        return self.add_texture(image, texture) if texture else image

    def draw_sprites(self, sheet: SpriteSheet, placements: Placements) -> Pixels:
        layer = self._run_graph("draw_sprites", sheet.details, sheet.alphas, *assign_cells(sheet, placements))
        return self._crop_image(layer, sheet.size)

    def add_layer(self, total: Pixels | None, layer: Pixels, gain: np.ndarray | float) -> Pixels:
        matrix = (gain if isinstance(gain, np.ndarray) else gain * np.eye(3)).astype(np.float32)
        if total is None and np.array_equal(matrix, np.eye(3)):
            return layer
        total_gain = np.array(total is not None, np.float32)
        return self._run_graph("add_layer", layer if total is None else total, layer, total_gain, matrix)

    def add_texture(self, image: Pixels, texture: GatedLayer, is_excess: bool = False) -> Pixels:
        scalars = (np.array(value, np.float32) for value in (texture.min_gate * GATE_UNIT, is_excess))
        gain = _create_map(texture.gain * (-1 if is_excess else 1) / GATE_UNIT)
        return self._run_graph("add_texture", image, texture.gate, texture.layer, gain, *scalars)

    def preserve_colors(self, stylized: Pixels, source: Pixels, weights: np.ndarray) -> Pixels:
        return self._run_graph("preserve_colors", stylized, source, weights)

    def _run_graph(self, name: str, *inputs: Pixels) -> Pixels:
        return self._get_graph(name)(*inputs)[0]

    def _scale_levels(self, image: Pixels, exposure: Exposure, gain: Weight, offset: float) -> Pixels:
        if exposure.is_normal:
            return image
        scalars = (255, -offset) if exposure.is_inverted else (0, offset)
        return self._run_graph("scale_levels", image, _create_map(gain), *(np.array(x, np.float32) for x in scalars))

    def _pad_image(self, image: Pixels, multiple: int, min_side: int) -> Pixels:
        paddings = compute_padding(image.shape[:2], multiple, min_side)
        sides = zip(image.shape[:2], paddings, strict=True)
        indices = (np.pad(np.arange(side, dtype=np.int64), (0, padding), "symmetric") for side, padding in sides)
        return self._run_graph("pad_image", image, *indices) if any(paddings) else image

    def _crop_image(self, image: Pixels, size: Size) -> Pixels:
        return image if get_size(image) == size else self._run_graph("crop_image", image, _create_size_array(size))


def _create_map(weight: Weight) -> np.ndarray:
    return np.atleast_2d(weight).astype(np.float32)


def _create_size_array(size: Size) -> np.ndarray:
    """A graph takes a size as the shape of an empty array, so that it is constant in a session with fixed shapes."""
    return np.empty((size[1], size[0], 0), np.uint8)
