"""The torch backend, in full or half precision, on the CPU, CUDA or Apple's MPS."""

from pathlib import Path

import numpy as np
import torch

from brushcam.backends.cuda.arrays import Array
from brushcam.backends.device_operations import DeviceOperations
from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.torch_devices import choose_device, has_fast_bf16
from brushcam.backends.torch_graphs import open_torch_graph
from brushcam.imaging.operations import HOST_OPERATIONS
from brushcam.models.protocol import Runtime, StepInputs, StepOutputs
from brushcam.networks.frame_graphs.registry import GRAPH_FUNCTIONS
from brushcam.networks.loading import load_weights

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class TorchModel:
    """A `StyleModel` on the weights in `directory`."""

    def __init__(self, directory: Path, options: RuntimeOptions) -> None:
        device, precision = choose_device(options.device), options.precision
        device = torch.device("cuda:0") if device.type == "cuda" else device  # as ONNX Runtime and the streams
        if precision == "auto":
            cpu_precision = "bf16" if has_fast_bf16(device) else "fp32"
            precision = cpu_precision if device.type == "cpu" else "fp16"  # type: ignore[assignment]
        if options.threads:
            torch.set_num_threads(options.threads)
        module = load_weights(directory)
        self.manifest, self.runtime = module.create_manifest(directory), Runtime(device.type, "torch", precision)
        self._device, self._style_step = device, module.create_style_step().to(device)
        self.device_operations = DeviceOperations(
            open_torch_graph(module.create_frame_step(DTYPES[precision]).to(device), device, "step"),
            lambda name, stream_name: open_torch_graph(GRAPH_FUNCTIONS[name], device, stream_name),
            device.type == "cuda",
        )
        self.operations = self.device_operations if device.type == "cuda" else HOST_OPERATIONS

    @torch.inference_mode()
    def encode_style(self, style_image: np.ndarray) -> np.ndarray:
        return self._style_step(torch.tensor(np.asarray(style_image, order="C"), device=self._device)).cpu().numpy()

    def prepare_style(self, vectors: np.ndarray) -> Array:
        return self.device_operations.upload_array(vectors)

    def run_step(self, inputs: StepInputs) -> StepOutputs:
        return self.device_operations.run_step(inputs, inputs.style, self.manifest.spec)
