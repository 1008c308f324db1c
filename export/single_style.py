"""One style fixed into one self-contained graph: an image in and an image out."""

from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import numpy_helper

from brushcam.backends.onnx_sessions import open_session
from brushcam.core.errors import BrushcamError
from brushcam.core.files import write_atomically
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.noise import NOISE_STRIDE, get_noise_tile
from brushcam.imaging.scene import draw_scene
from brushcam.models.manifest import REFINEMENT_GRAPH, STEP_GRAPHS
from brushcam.models.vectors import read_part

_MIN_PSNR = 40.0  # dB
_CONTRACT = {
    "picture": "input: uint8 RGB, height x width x 3",
    "result": "output: uint8 RGB, the same size",
    "state": "none: each image is stylized by itself",
}

# The equivalent of `build_step_arrays`. The step's nodes are inserted before the last line.
_WRAPPER = """
single_style (uint8[{height}, {width}, 3] picture) => (uint8[{height}, {width}, 3] result)
<int64[2] zeros = {{0, 0}}, int64[2] sides = {{0, 1}}, int64 zero = {{0}}, int64 one = {{1}},
 int64[1] first = {{0}}>
{{
    size = Shape <end = 2> (picture)
    negated = Neg (size)
    lacking = Mod (negated, multiple)
    short = Sub (least, size)
    added = Max (lacking, short)
    pads = Concat <axis = 0> (zeros, added)
    frame = Pad <mode = "edge"> (picture, pads, "", sides)
    padded = Add (size, added)
    cells = Div (padded, cell)
    weights = ConstantOfShape <value = float[1] {{1}}> (cells)
    region = Unsqueeze (weights, first)
    row_count = Gather (cells, zero)
    rows = Range (zero, row_count, one)
    tile_rows = Mod (rows, period)
    column_count = Gather (cells, one)
    columns = Range (zero, column_count, one)
    tile_columns = Mod (columns, period)
    strip = Gather <axis = 0> (tile, tile_rows)
    grain = Gather <axis = 1> (strip, tile_columns)
    result = Slice (painted, zeros, size, sides)
}}
"""


def export_single_style(stylizer: Stylizer, size: Size | None, path: Path, overwrite: bool = False) -> float:
    """Write the stylizer's style, strength and precision as one file. Returns its PSNR against the stylizer, in dB."""
    style = stylizer.style
    if not style.strength:
        raise BrushcamError("the style none changes nothing, so there is nothing to export")
    if REFINEMENT_GRAPH in style.model.manifest.graphs:
        raise BrushcamError(f"{style.name} has a revision network, which cannot be exported: tune without --revision")
    image, any_size_model = draw_scene(1.0, (400, 272)), _build_model(stylizer, None)
    (result,) = open_session(any_size_model.SerializeToString()).run(None, {"picture": image})
    if (psnr := min(99.0, cv2.PSNR(result, stylizer(image)))) < _MIN_PSNR:
        raise BrushcamError(f"the graph differs from brushcam's own result ({psnr:.0f} dB): raise --alpha")
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_bytes((_build_model(stylizer, size) if size else any_size_model).SerializeToString())
    return psnr


def _build_model(stylizer: Stylizer, size: Size | None) -> onnx.ModelProto:
    style = stylizer.style
    manifest, precision = style.model.manifest, style.model.runtime.precision
    model = onnx.load_from_string(read_part(manifest.get_graph(STEP_GRAPHS[precision])))
    step = onnx.compose.add_prefix_graph(model.graph, "step/", rename_inputs=False, rename_outputs=False)
    width, height = size or ("width", "height")
    graph = onnx.parser.parse_graph(_WRAPPER.format(width=width, height=height))
    constants = {
        "style": manifest.interpolate_style(style.vector, stylizer.alpha * style.strength)[None],
        "statistics": np.zeros((1, 2, manifest.spec.statistics_size), np.float32),
        "rate": np.float32(1),
        "tile": get_noise_tile(),
        "period": len(get_noise_tile()),
        "multiple": manifest.spec.stride,
        "least": manifest.spec.min_side,
        "cell": NOISE_STRIDE,
    }
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    graph.initializer.extend(step.initializer)
    crop = graph.node.pop()
    graph.node.extend([*step.node, crop])
    model.graph.CopyFrom(graph)
    model.producer_name, model.producer_version = "brushcam", version("brushcam")
    settings = {"style": style.name, "alpha": f"{stylizer.alpha:g}", "precision": precision}
    onnx.helper.set_model_props(model, _CONTRACT | {key: ascii(text)[1:-1] for key, text in settings.items()})
    return model
