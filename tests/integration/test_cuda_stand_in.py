"""The CUDA plumbing, on a stand-in for the driver that keeps its memory on the host and finishes all work at once."""

import ctypes
import gc
from collections import Counter
from itertools import count

import numpy as np
import pytest
from onnxruntime import InferenceSession

from brushcam import BrushcamError, Stylizer
from brushcam.backends import onnx_graphs, onnx_sessions
from brushcam.backends.cuda import arrays as cuda_arrays
from brushcam.backends.cuda import driver as cuda_driver
from brushcam.backends.device_operations import DeviceOperations
from brushcam.backends.devices import cuda_capture_lock, has_nvidia_gpu
from brushcam.backends.onnx_sessions import open_session
from brushcam.engine.state import StreamState
from brushcam.imaging.scene import draw_scene
from brushcam.media.decode.decoders import find_accelerator
from brushcam.models.manifest import STEP_GRAPHS


class FakeDriver:
    def __init__(self, version=13000, capability=(9, 0)):
        self.version, self.capability = version, capability
        self.call_counts, self._handles, self._memory = Counter(), count(1), {}

    def __getattr__(self, name):
        def call_function(*arguments):
            self.call_counts[name] += 1
            values = [getattr(argument, "value", None) for argument in arguments]
            if name == "cuMemcpyAsync":
                ctypes.memmove(*values[:3])
            elif arguments and hasattr(arguments[0], "_obj"):
                arguments[0]._obj.value = self._create_result(name, values)
            return 0

        return call_function

    def _create_result(self, name, values):
        if name.startswith("cuMemAlloc"):
            block = np.full(values[1], 0xFF, np.uint8)  # NaN, if it is read before it is written
            return self._memory.setdefault(block.ctypes.data, block).ctypes.data
        if name == "cuDeviceGetAttribute":
            return self.capability[values[1] - 75]
        return self.version if name == "cuDriverGetVersion" else next(self._handles)


@pytest.fixture
def driver(monkeypatch):
    driver = FakeDriver()
    monkeypatch.setattr(cuda_driver, "load_driver", lambda: driver)
    monkeypatch.setattr(cuda_driver, "_spare_events", [])
    for array_type in (cuda_arrays.CudaArray, cuda_arrays._PinnedArray):
        monkeypatch.setattr(array_type, "_pool", cuda_arrays._Pool("cuMemAlloc", "cuMemFree"))
    yield driver
    gc.collect()  # finalizers call the driver
    for function in (cuda_driver._retain_context, cuda_driver.get_stream):
        function.cache_clear()


@pytest.fixture
def create_stylizer(driver, monkeypatch):
    def open_cpu_session(*arguments, stream=None, **keywords):
        assert cuda_capture_lock.acquire(timeout=5)  # as for a CUDA session, also during a capture
        cuda_capture_lock.release()
        return open_session(*arguments, **keywords)

    monkeypatch.setattr(onnx_graphs.OnnxCudaGraph, "device", "cpu")
    monkeypatch.setattr(onnx_graphs, "open_session", open_cpu_session)
    monkeypatch.setattr(onnx_graphs, "CapturedWork", lambda stream, queue_work: lambda: queue_work())

    def create_stylizer(uses_driver):
        stylizer = Stylizer(device="cpu", precision="fp32", threads=1)
        model = stylizer.model
        if uses_driver:
            model._session, model.device_operations = (
                None,
                DeviceOperations(
                    onnx_graphs.OnnxCudaGraph(model.manifest.get_graph(STEP_GRAPHS["fp32"]), "step"),
                    lambda name, stream: onnx_graphs.OnnxCudaGraph(onnx_graphs.get_frame_graph_path(name), stream),
                    is_cuda=True,
                ),
            )
        model.operations = model.device_operations
        return stylizer

    return create_stylizer


def test_queued_frames_equal_those_of_plain_sessions(create_stylizer, driver, caplog):
    frames = [draw_scene(index / 5, (200, 120) if index < 6 else (90, 70)) for index in range(10)]
    actual, expected = create_stylizer(True), create_stylizer(False)
    outputs = [get_result() for get_result in [actual.begin(frame) for frame in frames]]
    actual.state = StreamState.from_bytes(actual.state.to_bytes())
    outputs.append(actual(frames[-1]))
    for output, frame in zip(outputs, [*frames, frames[-1]], strict=True):
        np.testing.assert_allclose(output.astype(int), expected(frame), rtol=0, atol=1)
    for _ in range(3):
        actual(frames[-1])
    allocation_count = driver.call_counts["cuMemAlloc"]
    for _ in range(5):
        actual(frames[-1])
    assert driver.call_counts["cuMemAlloc"] == allocation_count
    assert not caplog.records  # a failed capture is only logged


def test_driver_that_fails_after_the_session_opens_falls_back_to_the_cpu(create_stylizer, driver, monkeypatch, caplog):
    monkeypatch.setattr("brushcam.backends.onnx_model.has_nvidia_gpu", lambda: True)
    monkeypatch.setattr("brushcam.backends.onnx_model.open_accelerated_session", lambda graph, *_: open_session(graph))
    assert Stylizer().running_on.startswith("cuda")
    driver.cuMemcpyAsync, driver.cuGetErrorString = lambda *_: 700, lambda *_: 0
    assert Stylizer().running_on.startswith("cpu")
    assert "using the CPU, although there is an NVIDIA GPU: cuMemcpyAsync failed" in caplog.text


def test_session_is_freed_only_after_a_synchronized_run(create_stylizer, monkeypatch):
    """On a GPU, any other order aborts the process."""
    last_runs, run = {}, InferenceSession.run_with_iobinding

    def record_run(session, binding, options=None):
        last_runs[id(session)] = "unsynchronized" if options else "synchronized"
        run(session, binding, options)

    monkeypatch.setattr(InferenceSession, "run_with_iobinding", record_run)
    stylizer = create_stylizer(True)
    for _ in range(4):
        stylizer(draw_scene(1, (90, 70)))
    assert "unsynchronized" in last_runs.values()
    del stylizer
    gc.collect()
    assert set(last_runs.values()) == {"synchronized"}


@pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnx_sessions.onnxruntime.get_available_providers(), reason="no build"
)
@pytest.mark.parametrize(
    ("version", "capability", "cause"),
    [
        (12040, (6, 1), "compute capability 6.1"),
        (12040, (8, 6), "driver is for CUDA 12.4"),
        (13000, (8, 6), r"cannot load libcurand\.so\.10: add the \[cuda\] extra"),
    ],
)
def test_cuda_failure_names_its_cause(driver, monkeypatch, version, capability, cause):
    driver.version, driver.capability = version, capability
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: print("Failed to load libcurand.so.10: no such file"))
    with pytest.raises(BrushcamError, match=f"CUDA is not working here: .*{cause}"):
        Stylizer(device="cuda")


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine without an NVIDIA GPU")
@pytest.mark.parametrize("version", [12040, 13000], ids=["old_driver", "failed_provider"])
def test_auto_device_falls_back_to_the_cpu_with_a_message(driver, monkeypatch, caplog, scene, version):
    driver.version = version
    monkeypatch.setattr("brushcam.backends.onnx_model.has_nvidia_gpu", lambda: True)
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: None)
    assert np.array_equal(Stylizer()(scene), Stylizer(device="cpu")(scene))
    assert "using the CPU, although there is an NVIDIA GPU" in caplog.text


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine without an NVIDIA GPU")
def test_decoding_stays_in_software_without_a_gpu():
    assert find_accelerator("cuda") is None
