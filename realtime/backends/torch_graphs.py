"""torch functions as the graphs of `DeviceOperations`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from brushcam.backends.cuda.arrays import CudaArray
from brushcam.backends.cuda.graph import CudaGraph, Output
from brushcam.backends.device_operations import Graph

type TensorFunction = Callable[..., Sequence[Tensor]]


def open_torch_graph(function: TensorFunction, device: torch.device, stream_name: str) -> Graph:
    return TorchCudaGraph(function, stream_name) if device.type == "cuda" else partial(_run_on_arrays, function, device)


@torch.inference_mode()
def _run_on_arrays(function: TensorFunction, device: torch.device, *inputs: np.ndarray) -> list[np.ndarray]:
    outputs = function(*(torch.tensor(np.asarray(array, order="C"), device=device) for array in inputs))
    return [output.contiguous().cpu().numpy() for output in outputs]


class TorchCudaGraph(CudaGraph):
    def __init__(self, function: TensorFunction, stream_name: str) -> None:
        super().__init__(stream_name)
        self._function, self._torch_stream = function, torch.cuda.ExternalStream(self.stream, 0)

    def run_once(self, inputs: list[CudaArray]) -> list[Output]:
        with torch.cuda.stream(self._torch_stream):
            return self._run_function(_wrap_arrays(inputs))

    def capture_run(
        self, inputs: list[CudaArray], outputs: Sequence[Output]
    ) -> tuple[Callable[[], None], list[Output]]:
        graph, tensors = torch.cuda.CUDAGraph(), _wrap_arrays(inputs)
        with torch.cuda.graph(graph, stream=self._torch_stream, capture_error_mode="relaxed"):
            captured_outputs = self._run_function(tensors)
        torch_stream = self._torch_stream

        def replay_graph() -> None:
            with torch.cuda.stream(torch_stream):
                graph.replay()

        return replay_graph, captured_outputs

    @torch.inference_mode()
    def _run_function(self, inputs: list[Tensor]) -> list[Output]:
        tensors = [tensor.contiguous() for tensor in self._function(*inputs)]
        return [
            Output(tensor.data_ptr(), tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), tensor)
            for tensor in tensors
        ]


def _wrap_arrays(arrays: list[CudaArray]) -> list[Tensor]:
    return [torch.as_tensor(array, device="cuda:0") for array in arrays]
