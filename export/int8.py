"""Rewriting an fp32 graph in integers, with the style still an input.

ONNX Runtime's own quantizer handles neither kernels that are inputs nor per-channel style multiplications. No
calibration is needed, because the clamp after each layer states its range.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxscript import ir

# Seven bits, because processors without VNNI add pairs of products in 16 bits and would saturate on eight.
_WEIGHT_LEVELS = 63
_UNCLAMPED_RANGE = (-5.0, 5.0)  # the noise field and what is made directly from it
_CONTRIB = "com.microsoft"


class QuantizedTensor(NamedTuple):
    """A uint8 tensor that stands for `(value - zero_point) * scale`."""

    name: str
    scale: float
    zero_point: int


def quantize_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    rewriter = _Rewriter(model.graph)
    for node in model.graph.node:
        rewriter.visit_node(node)
    source = model.graph
    constants = [numpy_helper.from_array(value, name) for name, value in rewriter.constants.items()]
    graph = helper.make_graph(rewriter.nodes, source.name, source.input, source.output, constants)
    opsets = [*model.opset_import, helper.make_opsetid(_CONTRIB, 1)]
    rewritten = ir.from_proto(helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version))
    ir.passes.common.TopologicalSortPass()(rewritten)
    ir.passes.common.RemoveUnusedNodesPass()(rewritten)
    return ir.to_proto(rewritten)


class _Rewriter:
    """Copies the graph, giving each feature map a quantized counterpart. Unused float nodes are removed later."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.nodes: list[NodeProto] = []
        self.quantized_tensors: dict[str, QuantizedTensor] = {}
        self.channels: dict[str, int] = {}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)
        self.absorbed: set[str] = set()

    def visit_node(self, node: NodeProto) -> None:
        op_type, inputs, output = node.op_type, node.input, node.output[0]
        if output in self.absorbed:
            return
        x = self.quantized_tensors.get(inputs[0])
        if op_type == "Cast" and helper.get_node_attr_value(node, "to") == TensorProto.FLOAT:
            self._record_tensor(output, QuantizedTensor(inputs[0], 1.0, 0))
        elif op_type == "Conv":
            self._rewrite_convolution(node)
        elif x is None or op_type in ("Reshape", "DepthToSpace"):  # the statistics and the gate continue in floats
            self.nodes.append(node)
        elif op_type in ("Add", "Sub") and inputs[1] in self.constants:
            levels = round(self.constants[inputs[1]].item() / x.scale)
            self._record_tensor(output, x._replace(zero_point=x.zero_point + (levels if op_type == "Sub" else -levels)))
        elif op_type == "Mul" and inputs[1] in self.constants and self.constants[inputs[1]].size == 1:
            self._record_tensor(output, x._replace(scale=x.scale * self.constants[inputs[1]].item()))
        elif op_type == "Mul":
            self._rewrite_channel_affine(node, x)
        elif op_type == "Add":
            result, scale, zero_point = self._absorb_clamp(node)
            sides = [part for name in inputs for part in self._list_operands(self.quantized_tensors[name])]
            total = self._add_node("QLinearAdd", *sides, np.float32(scale), np.uint8(zero_point), domain=_CONTRIB)
            self._record_tensor(result, QuantizedTensor(total, scale, zero_point))
        elif op_type == "Clip":  # of a tensor that is also used unclamped
            limits = (np.uint8(round(self.constants[name].item() / x.scale) + x.zero_point) for name in inputs[1:])
            self._record_tensor(output, x._replace(name=self._add_node("Clip", x.name, *limits)))
        elif op_type == "Resize":
            self._record_tensor(output, self._add_upsampling(x))
        elif op_type in ("Slice", "Pad", "Transpose", "Round"):
            moved = (
                x.name if op_type == "Round" else self._add_node(op_type, x.name, *inputs[1:], **_get_attributes(node))
            )
            self._record_tensor(output, x._replace(name=moved))
        elif op_type == "Cast":
            self.nodes.append(helper.make_node("Identity", [x.name], [output]))
        else:
            raise NotImplementedError(f"no int8 form of {op_type}")

    def _rewrite_convolution(self, node: NodeProto) -> None:
        source, kernel, bias = (*node.input, "")[:3]  # the exporter leaves out a bias of zeros
        x = self.quantized_tensors.get(source) or self._quantize_input(source)
        gain = self._absorb_consumer(node, "Mul")
        result, scale, zero_point = self._absorb_clamp(gain or node)
        if kernel in self.constants:
            # Constant weights and bias keep ONNX Runtime on its fastest kernel; only the scales vary.
            weight_scales = np.abs(self.constants[kernel]).max((1, 2, 3)) / _WEIGHT_LEVELS + np.float32(1e-8)
            weights = (self.constants[kernel] / weight_scales[:, None, None, None]).round().astype(np.int8)
            offsets = (self.constants.get(bias, 0) / (weight_scales * x.scale)).round().astype(np.int32)
            self.channels[result] = len(weight_scales)
            parts = weights, weight_scales, offsets
        else:
            parts = self._quantize_kernel(x, kernel, bias)
        if gain:  # the integer bias is in units of the weight scales, so this multiplies it too
            (factor,) = set(gain.input) - {node.output[0]}
            parts = parts[0], self._add_node("Mul", parts[1], self._flatten_tensor(factor)), parts[2]
        self._record_tensor(result, self._add_convolution(x, *parts, scale, zero_point, **_get_attributes(node)))

    def _rewrite_channel_affine(self, node: NodeProto, x: QuantizedTensor) -> None:
        """A scale and an optional shift for each channel, as a depthwise 1x1 convolution."""
        shift = self._absorb_consumer(node, "Add")
        result, scale, zero_point = self._absorb_clamp(shift or node)
        kernel = self._add_node("Reshape", node.input[1], np.array([-1, 1, 1, 1]))
        parts = self._quantize_kernel(x, kernel, self._flatten_tensor(shift.input[1]) if shift else "")
        self._record_tensor(
            result, self._add_convolution(x, *parts, scale, zero_point, group=self.channels[node.input[0]])
        )

    def _add_upsampling(self, x: QuantizedTensor) -> QuantizedTensor:
        """Bilinear enlarging as four weighted sums, which take a third of the time of ONNX Runtime's own."""
        name, zero_point = self._add_node("Transpose", x.name, perm=[0, 2, 3, 1]), np.uint8(0)
        for axis in (2, 1):
            padded = self._add_node("Pad", name, np.array([1, 1]), "", np.array([axis]), mode="edge")
            halves = []
            for start, end in ((0, -2), (2, 2**31)):
                neighbor = self._add_node("Slice", padded, np.array([start]), np.array([end]), np.array([axis]))
                terms = (
                    name,
                    np.float32(0.75),
                    zero_point,
                    neighbor,
                    np.float32(0.25),
                    zero_point,
                    np.float32(1),
                    zero_point,
                )
                halves.append(self._add_node("QLinearAdd", *terms, domain=_CONTRIB))
            shape = self._add_node("Mul", self._add_node("Shape", name), np.where(np.arange(4) == axis, 2, 1))
            name = self._add_node("Reshape", self._add_node("Concat", *halves, axis=axis + 1), shape)
        return x._replace(name=self._add_node("Transpose", name, perm=[0, 3, 1, 2]))

    def _add_convolution(
        self,
        x: QuantizedTensor,
        weights: Any,
        weight_scales: Any,
        offsets: Any,
        scale: float,
        zero_point: int,
        **attributes: Any,
    ) -> QuantizedTensor:
        inputs = (
            *self._list_operands(x),
            weights,
            weight_scales,
            np.int8(0),
            np.float32(scale),
            np.uint8(zero_point),
            offsets,
        )
        return QuantizedTensor(self._add_node("QLinearConv", *inputs, **attributes), scale, zero_point)

    def _quantize_kernel(self, x: QuantizedTensor, kernel: str, bias: str) -> tuple[Any, Any, Any]:
        """Weights, their scales and the bias, for a kernel that is known only once the style is."""
        largest = self._add_node("ReduceMax", self._add_node("Abs", kernel), np.array([1, 2, 3]))
        weight_scales = self._add_node(
            "Max", self._add_node("Div", largest, np.float32(_WEIGHT_LEVELS)), np.float32(1e-4)
        )
        weights = self._add_node(
            "Cast", self._add_node("Round", self._add_node("Div", kernel, weight_scales)), to=TensorProto.INT8
        )
        bias = bias or self._get_name(np.float32(0))
        offsets = self._add_node(
            "Div", bias, self._add_node("Mul", self._flatten_tensor(weight_scales), np.float32(x.scale))
        )
        return (
            weights,
            self._flatten_tensor(weight_scales),
            self._add_node("Cast", self._add_node("Round", offsets), to=TensorProto.INT32),
        )

    def _quantize_input(self, name: str) -> QuantizedTensor:
        scale, zero_point = _compute_quantization(*_UNCLAMPED_RANGE)
        self.quantized_tensors[name] = QuantizedTensor(
            self._add_node("QuantizeLinear", name, np.float32(scale), np.uint8(zero_point)), scale, zero_point
        )
        return self.quantized_tensors[name]

    def _absorb_clamp(self, node: NodeProto) -> tuple[str, float, int]:
        """The name, scale and zero_point of the node's result after its clamp, which saturation then does for free."""
        if clip := self._absorb_consumer(node, "Clip"):
            return clip.output[0], *_compute_quantization(*(self.constants[name].item() for name in clip.input[1:]))
        return node.output[0], *_compute_quantization(*_UNCLAMPED_RANGE)

    def _absorb_consumer(self, node: NodeProto, op_type: str) -> NodeProto | None:
        consumers = self.consumers[node.output[0]]
        if [consumer.op_type for consumer in consumers] != [op_type]:
            return None
        self.absorbed.add(consumers[0].output[0])
        return consumers[0]

    def _record_tensor(self, name: str, tensor: QuantizedTensor) -> None:
        self.quantized_tensors[name] = tensor
        self.nodes.append(
            helper.make_node("DequantizeLinear", list(map(self._get_name, self._list_operands(tensor))), [name])
        )

    def _list_operands(self, x: QuantizedTensor) -> tuple[str, np.float32, np.uint8]:
        return x.name, np.float32(x.scale), np.uint8(x.zero_point)

    def _flatten_tensor(self, name: str) -> str:
        return self._add_node("Reshape", name, np.array([-1]))

    def _add_node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        output = f"int8_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, list(map(self._get_name, inputs)), [output], **attributes))
        return output

    def _get_name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants[name := f"constant_{len(self.constants)}"] = np.asarray(value)
        return name


def _compute_quantization(low: float, high: float) -> tuple[float, int]:
    scale = (high - low) / 255
    return scale, round(-low / scale)


def _get_attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
