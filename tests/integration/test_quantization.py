"""Each operator of the int8 rewrite against its fp32 graph."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from brushcam.backends.onnx_sessions import open_session
from brushcam.export.int8 import quantize_graph

HEADER = """
<ir_version: 10, opset_import: ["": 20]>
test (float[1, 4, 8, 8] x, float[4, 4, 3, 3] kernel, float[4] bias, float[1, 4, 1, 1] gain) => (float[] y)
<float zero = {0}, float low = {-4}, float high = {6.2},
 int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float[4] scales = {1, 1, 2, 2}>
"""
FEATURES = "a = Conv(x, fixed_kernel, fixed_bias) b = Clip(a, low, high)"
GRAPHS = {
    "constant kernel": "a = Conv(x, fixed_kernel, fixed_bias) y = Clip(a, low, high)",
    "input kernel": "a = Conv(x, kernel, bias) y = Clip(a, low, high)",
    "input kernel without bias": "a = Conv(x, kernel) y = Clip(a, low, high)",
    "gain after constant kernel": "a = Conv(x, fixed_kernel, fixed_bias) b = Mul(a, gain) y = Clip(b, low, high)",
    "gain after input kernel": "a = Conv(x, kernel, bias) b = Mul(gain, a) y = Clip(b, low, high)",
    "adain": f"{FEATURES} c = Mul(b, gain) d = Add(c, gain) y = Clip(d, low, high)",
    "constant gains": f"{FEATURES} c = Mul(b, fixed_gain) d = Clip(c, low, high) y = Clip(d, zero, high)",
    "sum": f"{FEATURES} c = Add(b, b) y = Clip(c, low, high)",
    "reflection": f'{FEATURES} y = Pad<mode = "reflect">(b, pads)',
    "upsampling": f'{FEATURES} y = Resize<mode = "linear">(b, "", scales)',
}


@pytest.mark.parametrize("name", GRAPHS)
def test_quantized_operator_matches_fp32(name):
    rng = np.random.default_rng(0)
    feed = {
        "x": rng.normal(0, 1, (1, 4, 8, 8)).astype(np.float32),
        "kernel": rng.normal(0, 0.15, (4, 4, 3, 3)).astype(np.float32),
        "bias": rng.normal(0, 0.5, 4).astype(np.float32),
        "gain": np.array([2, 0.5, -1, 1.5], np.float32).reshape(1, 4, 1, 1),
    }
    model = onnx.parser.parse_model(f"{HEADER} {{ {GRAPHS[name]} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(feed[key], f"fixed_{key}") for key in ("kernel", "bias", "gain")
    )
    expected, actual = (
        open_session(graph.SerializeToString()).run(None, feed)[0] for graph in (model, quantize_graph(model))
    )
    assert expected.std() > 0.5 and np.abs(actual - expected).max() < 0.15
