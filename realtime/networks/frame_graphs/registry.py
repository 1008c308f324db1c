"""Every frame graph, by the name of its function and its ONNX file."""

from collections.abc import Callable

from torch import Tensor

from brushcam.imaging.texture.cells import SLOT_COUNT
from brushcam.networks.frame_graphs import layers, pixels

type GraphFunction = Callable[..., tuple[Tensor, ...]]
type InputLayout = tuple[str | int, ...]  # a dtype, then the sides; a name is a free side

_IMAGE, _OTHER_IMAGE = ("uint8", "height", "width", 3), ("uint8", "other_height", "other_width", 3)
_SIZE = ("uint8", "other_height", "other_width", 0)
_MAP, _SCALAR = ("float32", "map_height", "map_width"), ("float32",)
_FLOW = ("float32", 1, 2, "other_height", "other_width")

INPUT_LAYOUTS: dict[GraphFunction, tuple[InputLayout, ...]] = {
    pixels.resize_image: (_IMAGE, _SIZE),
    pixels.pad_image: (_IMAGE, ("int64", "other_height"), ("int64", "other_width")),
    pixels.crop_image: (_IMAGE, _SIZE),
    pixels.scale_levels: (_IMAGE, _MAP, _SCALAR, _SCALAR),
    pixels.blend_warped: (_IMAGE, _IMAGE, _FLOW, _MAP),
    pixels.restore_size: (_OTHER_IMAGE, _OTHER_IMAGE, _IMAGE),
    layers.convert_gate: (("float32", "height", "width"), _SIZE),
    layers.add_texture: (_IMAGE, _OTHER_IMAGE, _IMAGE, _MAP, _SCALAR, _SCALAR),
    layers.add_layer: (_IMAGE, _IMAGE, _SCALAR, ("float32", 3, 3)),
    layers.draw_sprites: (
        ("uint8", "phase_count", "height", "width", 3),
        ("uint8", "phase_count", "other_height", "other_height", 3),
        ("int32", "other_width", 5),
        ("int32", SLOT_COUNT, "map_height", "map_width"),
        ("int32", "cell_side"),
    ),
    pixels.blend_images: (_IMAGE, _IMAGE, _MAP),
    pixels.preserve_colors: (_IMAGE, _IMAGE, _MAP),
}
GRAPH_FUNCTIONS = {function.__name__: function for function in INPUT_LAYOUTS}
