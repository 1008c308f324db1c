"""`DeviceGraphs`: a model's step and the frame graphs around it, on one device."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from brushcam.backends.cuda.arrays import Array, upload_array
from brushcam.core.frame import Size
from brushcam.imaging.resize import get_size

type Graph = Callable[..., Sequence[Any]]

# A frame passes through the streams in order, so each works on another frame. Any other graph is postprocessing.
_STREAM_NAMES = {
    **dict.fromkeys(("resize_image", "measure_image", "normalize_exposure"), "preprocessing"),
    **dict.fromkeys(("track_motion", "sample_noise", "pad_image", "compute_color_moments"), "motion"),
}


class DeviceGraphs:
    """`open_graph` takes the name of a function in `networks/frame_graphs/`, and the name of its CUDA stream.

    A graph takes arrays from the host or from the device. It returns `CudaArray`s on CUDA, and otherwise NumPy arrays.
    """

    def __init__(self, step: Graph, open_graph: Callable[[str, str], Graph], is_cuda: bool) -> None:
        self.run_step, self._is_cuda = step, is_cuda
        self._get_graph = cache(lambda name: open_graph(name, _STREAM_NAMES.get(name, "postprocessing")))

    def run_graph(self, name: str, *inputs: Array) -> Sequence[Any]:
        return self._get_graph(name)(*inputs)

    def upload_array(self, array: Array) -> Array:
        """For an array that several runs read."""
        return upload_array(array) if self._is_cuda and isinstance(array, np.ndarray) else array

    def crop_image(self, image: Array, size: Size) -> Array:
        return image if get_size(image) == size else self.run_graph("crop_image", image, create_size_array(size))[0]

    def resize_image(self, image: Array, size: Size) -> Array:
        while get_size(image) != size:
            width, height = (max(target, side // 2) for target, side in zip(size, get_size(image), strict=True))
            (image,) = self.run_graph("resize_image", image, create_size_array((width, height)))
        return image

    def restore_size(self, stylized: Array, reduced: Array, source: Array) -> Array:
        if source.shape[1] <= stylized.shape[1]:
            return self.resize_image(stylized, get_size(source))
        return self.run_graph("restore_size", stylized, reduced, source)[0]

    def blend_images(self, foreground: Array, background: Array, weight: np.ndarray | float) -> Array:
        if not isinstance(weight, np.ndarray) and weight >= 1:
            return foreground
        return self.run_graph("blend_images", foreground, background, np.atleast_2d(weight).astype(np.float32))[0]


def create_size_array(size: Size) -> np.ndarray:
    """A graph takes a size as the shape of an empty array, so that it is constant in a session with fixed shapes."""
    return np.empty((size[1], size[0], 0), np.uint8)
