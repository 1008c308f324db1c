"""Tracing the torch modules into ONNX."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxscript import ir
from torch.export import Dim

from brushcam.backends.refinement import REFINEMENT_INPUT_NAMES
from brushcam.imaging.noise import NOISE_STRIDE
from brushcam.models.manifest import CONSTANT_STYLE_NAME
from brushcam.models.spec import STYLE_INPUT_NAME, ModelSpec
from brushcam.networks.base import StyleTransferModule
from brushcam.networks.refinement import RefinementNetwork, RefinementStep

_MIN_HALVED_SIZE = 10_000  # values in an initializer
_STEP_DIMENSIONS = {
    **dict.fromkeys(("frame", "layer", "painted"), ("height", "width")),
    "grain": ("height/8", "width/8"),
    "region": (None, "height/8", "width/8"),
    "gate": ("height/4", "width/4"),
}


def trace_style_graph(module: StyleTransferModule) -> onnx.ModelProto:
    example, shapes = np.zeros((96, 128, 3), np.uint8), [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    model = trace_module(module.create_style_step(), [example], shapes, [STYLE_INPUT_NAME], ["style"])
    _name_dimensions(model.graph.input[0], "height", "width")
    _store_in_half_precision(model.graph)
    return model


def trace_step_graph(step: torch.nn.Module, example: Sequence[Any], spec: ModelSpec) -> onnx.ModelProto:
    """The graph takes any number of regions if `example`, in the order of its inputs, has several."""
    rows, columns = Dim("rows", min=2), Dim("columns", min=2)
    image, noise = ({0: scale * rows, 1: scale * columns} for scale in (spec.stride, spec.stride // NOISE_STRIDE))
    regions = {0: Dim("regions")} if len(example[1]) > 1 else {}
    shapes = [image, regions, noise, {**regions, 1: noise[0], 2: noise[1]}, regions, None, image][: len(example)]
    model = trace_module(step, example, shapes, spec.step_input_names, spec.step_output_names)
    for value in (*model.graph.input, *model.graph.output):
        _name_dimensions(value, *_STEP_DIMENSIONS.get(value.name, ()))
    return model


def trace_refinement_graph(network: RefinementNetwork) -> onnx.ModelProto:
    rows, columns = Dim("rows", min=2), Dim("columns", min=2)
    shapes = [{0: scale * rows, 1: scale * columns} for scale in (2, 4)]
    example = [np.zeros((48, 64, 3), np.uint8), np.zeros((96, 128), np.uint8)]
    return trace_module(RefinementStep(network), example, shapes, REFINEMENT_INPUT_NAMES, ["brushwork"])


def trace_module(
    module: torch.nn.Module,
    example: Sequence[Any],
    shapes: list[Any],
    input_names: Sequence[str],
    output_names: Sequence[str],
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(map(torch.tensor, example)),
            input_names=list(input_names),
            output_names=list(output_names),
            dynamic_shapes=shapes,
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    # Higher limits than the default, so that every fixed kernel ends as a plain constant.
    onnxscript.optimizer.optimize(program.model, input_size_limit=10**6, output_size_limit=10**6)
    ir.passes.common.ClearMetadataAndDocStringPass()(program.model)  # the exporter records source paths
    model = program.model_proto
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        del value.metadata_props[:]
    return model


def make_style_constant(step: onnx.ModelProto, color_size: int) -> onnx.ModelProto:
    """Return a copy whose `style` input is only the last `color_size` values. The rest is an external initializer.

    Unless `color_size` is 0, the step must begin by splitting its style there.
    """
    model = onnx.ModelProto()
    model.CopyFrom(step)
    style_input = model.graph.input[1]
    width = style_input.type.tensor_type.shape.dim[1]
    constant = model.graph.initializer.add(
        name=CONSTANT_STYLE_NAME, data_type=TensorProto.FLOAT, dims=[1, width.dim_value - color_size]
    )
    constant.data_location = TensorProto.EXTERNAL
    constant.external_data.add(key="location", value=CONSTANT_STYLE_NAME)
    width.dim_value, sources = color_size, {style_input.name: CONSTANT_STYLE_NAME}
    if color_size:
        (split,) = (node for node in model.graph.node if style_input.name in node.input)
        sources = dict(zip(split.output, (CONSTANT_STYLE_NAME, style_input.name), strict=True))
        model.graph.node.remove(split)
    for node in model.graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
    return model


def _store_in_half_precision(graph: onnx.GraphProto) -> None:
    """Weights come from an fp16 file, so most take half the space without loss. The runtime folds the casts."""
    for initializer in graph.initializer:
        values, name = numpy_helper.to_array(initializer), initializer.name
        if values.dtype == np.float32 and values.size >= _MIN_HALVED_SIZE and (values.astype(np.half) == values).all():
            initializer.CopyFrom(numpy_helper.from_array(values.astype(np.half), f"{name}.fp16"))
            graph.node.insert(0, helper.make_node("Cast", [initializer.name], [name], to=TensorProto.FLOAT))


def _name_dimensions(value: onnx.ValueInfoProto, *names: str | None) -> None:
    for dimension, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
        if name:
            dimension.dim_param = name
