"""The paper's VGG-19 network, for timing only: its weights are random, which does not change its cost."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim

from brushcam.backends.onnx_sessions import PROVIDERS, open_session
from brushcam.backends.torch_devices import choose_device, has_fast_bf16
from brushcam.backends.torch_model import DTYPES
from brushcam.benchmarks.paper_table import TimedNetwork
from brushcam.core.errors import BrushcamError
from brushcam.export.graphs import trace_module
from brushcam.networks.paper.network import FEATURE_COUNT, PaperNetwork, Variant


class _PaperStep(nn.Module):
    """From an HxWx3 uint8 image to its feature mean and std, or with a style's mean and std to the stylized image."""

    def __init__(self) -> None:
        super().__init__()
        self.network = PaperNetwork(Variant(depth=19)).requires_grad_(False)

    def forward(self, image: Tensor, statistics: Tensor | None = None) -> Tensor:
        batch = image.permute(2, 0, 1)[None].contiguous()
        features = self.network.encoder(batch.to(next(self.parameters()).dtype) / 255)
        if statistics is None:
            return torch.stack(self.network.compute_statistics(features))
        output = self.network.decoder(self.network.adain(features, statistics[0], statistics[1]))
        return (output[0].clamp(0, 1) * 255).byte().permute(1, 2, 0)


def create_baselines(device_name: str, threads: int | None) -> dict[str, TimedNetwork]:
    """Return the network in each runtime, eager fp32 first. Half precision is omitted where it would be emulated."""
    device = choose_device(device_name if device_name in ("cuda", "mps") else "cpu")
    torch.set_num_threads(threads or torch.get_num_threads())
    precisions = ["fp32", "fp16"] if device.type != "cpu" else ["fp32", "bf16"] if has_fast_bf16(device) else ["fp32"]
    baselines = {f"eager {precision}": _create_eager_baseline(device, precision) for precision in precisions}
    return baselines | {"ONNX fp32": _create_onnx_baseline(device, threads)}


def _create_eager_baseline(device: torch.device, precision: str) -> TimedNetwork:
    """Copying the result to the host is what waits for a GPU."""
    step, statistics = _PaperStep().to(device, DTYPES[precision]), torch.rand(2, 1, FEATURE_COUNT, device=device)
    if precision != "fp32":
        step.to(memory_format=torch.channels_last)
    return TimedNetwork(
        lambda frame: step(torch.tensor(frame, device=device), statistics).cpu().numpy(),
        lambda style_image: step(torch.tensor(style_image, device=device)).cpu(),
    )


def _create_onnx_baseline(device: torch.device, threads: int | None) -> TimedNetwork:
    module, image, sides = _PaperStep(), np.zeros((64, 96, 3), np.uint8), {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    statistics = np.random.default_rng(0).random((2, 1, FEATURE_COUNT), np.float32)
    graphs = (
        trace_module(module, [image, statistics], [sides, None], ["frame", "statistics"], ["output"]),
        trace_module(module, [image], [sides], ["style_image"], ["statistics"]),
    )
    provider = "cuda" if device.type == "cuda" else "cpu"
    step, encoder = (open_session(graph.SerializeToString(), threads, provider) for graph in graphs)
    if PROVIDERS[provider][0] not in step.get_providers():
        raise BrushcamError("ONNX Runtime cannot run the paper's network on CUDA here: try 'brushcam doctor'")
    return TimedNetwork(
        lambda frame: step.run(None, {"frame": frame, "statistics": statistics})[0],
        lambda style_image: encoder.run(None, {"style_image": style_image}),
    )
