"""One style fixed into one self-contained graph: an image in and an image out."""

from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import helper
from torch.export import Dim

from brushcam.backends.onnx_sessions import open_session
from brushcam.core.errors import BrushcamError
from brushcam.core.files import write_atomically
from brushcam.core.frame import Size
from brushcam.engine.regions import MIN_OPAQUE_STRENGTH
from brushcam.engine.stylizer import Stylizer
from brushcam.export.graphs import trace_module
from brushcam.export.image_stylizer import CHOICE_GRAPH, CHOICE_OPERATOR, STEP_OPERATOR, ImageStylizer
from brushcam.imaging.resize import resize_image
from brushcam.imaging.scene import draw_scene
from brushcam.models.manifest import REFINEMENT_GRAPH, STEP_GRAPHS
from brushcam.models.vectors import read_part

# A stylizer's strokes are at other positions, so the two results are compared at a size that averages them out.
_CHECKED_SIZE, _COMPARED_SIZE = (512, 320), (8, 5)
_MIN_PSNR = 22.0  # dB
_CONTRACT = {
    "picture": "input: uint8 RGB, height x width x 3",
    "result": "output: uint8 RGB, the same size",
    "state": "none: each image is stylized by itself",
}


def export_single_style(stylizer: Stylizer, size: Size | None, path: Path, overwrite: bool = False) -> float:
    """Write the stylizer's style and settings as one file, for images of any size or only of `size`.

    Returns the PSNR in dB of a thumbnail of its result against the stylizer's.
    """
    style = stylizer.style
    manifest, precision, strength = style.model.manifest, style.model.runtime.precision, stylizer.alpha * style.strength
    if not style.strength:
        raise BrushcamError("the style none changes nothing, so there is nothing to export")
    if strength < MIN_OPAQUE_STRENGTH:
        raise BrushcamError(f"a strength of {strength:g} is under the limit of {MIN_OPAQUE_STRENGTH}: raise --strength")
    if REFINEMENT_GRAPH in manifest.graphs:
        raise BrushcamError(f"{style.name} has a revision network, which cannot be exported: tune without --revision")
    step = onnx.load_from_string(read_part(manifest.get_graph(STEP_GRAPHS[precision])))
    image, module = draw_scene(1.0, _CHECKED_SIZE), ImageStylizer(style, strength, stylizer.texture, stylizer.size)
    model = trace_module(module, [image], [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}], ["picture"], ["result"])
    _inline_graphs(model.graph, {STEP_OPERATOR: step.graph, CHOICE_OPERATOR: onnx.parser.parse_graph(CHOICE_GRAPH)})
    model.ClearField("opset_import")
    model.opset_import.extend(step.opset_import)

    (result,) = open_session(model.SerializeToString()).run(None, {"picture": image})
    actual, expected = (resize_image(np.asarray(output), _COMPARED_SIZE) for output in (result, stylizer(image)))
    if (psnr := min(99.0, cv2.PSNR(actual, expected))) < _MIN_PSNR:
        raise BrushcamError(f"the graph differs from brushcam's own result: {psnr:.0f} dB, under {_MIN_PSNR:.0f}")
    width, height = size or ("width", "height")
    for value in (*model.graph.input, *model.graph.output):
        value.CopyFrom(helper.make_tensor_value_info(value.name, onnx.TensorProto.UINT8, [height, width, 3]))
    model.producer_name, model.producer_version = "brushcam", version("brushcam")
    settings = {"style": style.name, "alpha": f"{stylizer.alpha:g}", "precision": precision}
    helper.set_model_props(model, _CONTRACT | {key: ascii(text)[1:-1] for key, text in settings.items()})
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
    return psnr


def _inline_graphs(graph: onnx.GraphProto, bodies: dict[str, onnx.GraphProto]) -> None:
    """Replace each node of an operator in `bodies` by a copy of that graph."""
    nodes = []
    for index, node in enumerate(graph.node):
        if (operator := f"{node.domain}::{node.op_type}") not in bodies:
            nodes.append(node)
            continue
        body = onnx.compose.add_prefix_graph(bodies[operator], f"{node.op_type}{index}/")
        nodes += [
            helper.make_node("Identity", [name], [value.name])
            for name, value in zip(node.input, body.input, strict=True)
        ]
        nodes += body.node
        nodes += [
            helper.make_node("Identity", [value.name], [name])
            for name, value in zip(node.output, body.output, strict=True)
        ]
        graph.initializer.extend(body.initializer)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
