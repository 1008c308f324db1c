"""Every frame graph, by the name of its function and its ONNX file."""

from collections.abc import Callable

from torch import Tensor

from brushcam.networks.frame_graphs import motion, pixels

type GraphFunction = Callable[..., tuple[Tensor, ...]]
type InputLayout = tuple[str | int, ...]  # a dtype, then the sides; a name is a free side, such as "height" or "4*rows"

_IMAGE, _OTHER_IMAGE = ("uint8", "height", "width", 3), ("uint8", "other_height", "other_width", 3)
_SIZE = ("uint8", "other_height", "other_width", 0)
_MAP, _SCALAR = ("float32", "map_height", "map_width"), ("float32",)
_OFFSET = ("float32", 1, 2, 1, 1)
_THUMBNAIL = ("float32", 1, 3, "16*rows", "16*columns")


def _describe_planes(channel_count: int, prefix: str) -> InputLayout:
    return "float32", 1, channel_count, f"{prefix}_height", f"{prefix}_width"


INPUT_LAYOUTS: dict[GraphFunction, tuple[InputLayout, ...]] = {
    pixels.resize_image: (_IMAGE, _SIZE),
    pixels.pad_image: (_IMAGE, ("int64", "other_height"), ("int64", "other_width")),
    pixels.crop_image: (_IMAGE, _SIZE),
    pixels.measure_image: (_IMAGE, _SIZE, ("float32", "8*rows", "8*columns")),
    pixels.normalize_exposure: (_IMAGE, _THUMBNAIL, _SCALAR),
    pixels.restore_exposure: (_IMAGE, _MAP, _SCALAR),
    pixels.sample_noise: (_describe_planes(4, "tile"), _SIZE, _OFFSET, _describe_planes(1, "map"), _SCALAR),
    pixels.smooth_output: (
        _IMAGE,
        _SIZE,
        ("uint8", 1, 3, "other_height", "other_width"),
        _describe_planes(2, "map"),
        _describe_planes(1, "map"),
    ),
    pixels.restore_size: (_OTHER_IMAGE, _OTHER_IMAGE, _IMAGE),
    pixels.blend_images: (_IMAGE, _IMAGE, _MAP),
    pixels.preserve_colors: (_IMAGE, _IMAGE, _MAP),
    pixels.compute_color_moments: (_IMAGE, _MAP),
    motion.track_motion: (
        _THUMBNAIL,
        _THUMBNAIL,
        _OFFSET,
        ("float32", 1, 1, "4*rows", "4*columns"),
        _MAP,
        ("float32", 11),
    ),
}
GRAPH_FUNCTIONS = {function.__name__: function for function in INPUT_LAYOUTS}
