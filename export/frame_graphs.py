"""Tracing the frame graphs into the bundled ONNX files: `python -m brushcam.export.frame_graphs [NAME...]`."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnxscript import rewriter
from torch import Tensor, nn
from torch.export import Dim

from brushcam.backends.onnx_graphs import get_frame_graph_path
from brushcam.export.graphs import trace_module
from brushcam.networks.frame_graphs.registry import GRAPH_FUNCTIONS, INPUT_LAYOUTS, GraphFunction

# All different, or the tracer would take them to be equal.
_EXAMPLE_SIDES = {"height": 50, "width": 70, "other_height": 44, "other_width": 66, "map_height": 9, "map_width": 13}
_EXAMPLE_SIDES |= {"phase_count": 4, "cell_side": 7}
_EXAMPLE_LIMITS: dict[str | int, int] = {"uint8": 256, "int64": 40, "int32": 60}  # indices stay in range


class _FunctionModule(nn.Module):
    def __init__(self, function: GraphFunction) -> None:
        super().__init__()
        self._function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._function(*inputs)


def create_example_inputs(function: GraphFunction) -> list[np.ndarray]:
    generator, inputs = np.random.default_rng(0), []
    for dtype, *sides in INPUT_LAYOUTS[function]:
        shape = [side if isinstance(side, int) else _EXAMPLE_SIDES[side] for side in sides]
        inputs.append(np.array(generator.uniform(0, _EXAMPLE_LIMITS.get(dtype, 1), shape), str(dtype)))
    return inputs


def trace_frame_graph(function: GraphFunction) -> onnx.ModelProto:
    dimensions, layouts = {name: Dim(name, min=2) for name in _EXAMPLE_SIDES}, INPUT_LAYOUTS[function]
    free_sides = [{axis: side for axis, side in enumerate(sides) if isinstance(side, str)} for _, *sides in layouts]
    shapes = tuple({axis: dimensions[side] for axis, side in sides.items()} for sides in free_sides)
    names = list(inspect.signature(function).parameters)
    model = trace_module(_FunctionModule(function), create_example_inputs(function), [shapes], names, [])
    for graph_input, sides in zip(model.graph.input, free_sides, strict=True):
        for axis, side in sides.items():
            graph_input.type.tensor_type.shape.dim[axis].dim_param = side
    return rewriter.rewrite(model, [rewriter.RewriteRule(_match_rounding, _quantize_levels)])


def _match_rounding(op: Any, levels: Any) -> Any:
    return op.Cast(op.Round(op.Clip(levels, 0.0, 255.0)), to=onnx.TensorProto.UINT8)


def _quantize_levels(op: Any, levels: Any) -> Any:
    """One kernel instead of Clip, Round and Cast."""
    return op.QuantizeLinear(levels, op.CastLike(op.Constant(value_float=1.0), levels))


def export_frame_graphs(names: Sequence[str]) -> None:
    for name in names:
        get_frame_graph_path(name).write_bytes(trace_frame_graph(GRAPH_FUNCTIONS[name]).SerializeToString())


if __name__ == "__main__":
    export_frame_graphs(sys.argv[1:] or list(GRAPH_FUNCTIONS))
