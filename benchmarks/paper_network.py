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


class _StyleEncoder(nn.Module):
    """From an HxWx3 uint8 style image to its feature mean and std."""

    def __init__(self, network: PaperNetwork) -> None:
        super().__init__()
        self.network = network

    def extract_features(self, image: Tensor) -> Tensor:
        batch = image.permute(2, 0, 1)[None].contiguous()
        return self.network.encoder(batch.to(next(self.parameters()).dtype) / 255)

    def forward(self, style_image: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.compute_statistics(self.extract_features(style_image))


class _FrameStep(_StyleEncoder):
    """From a frame and a style's mean and std to the stylized frame."""

    def forward(self, frame: Tensor, mean: Tensor, std: Tensor) -> Tensor:  # type: ignore[override]
        output = self.network.decoder(self.network.adain(self.extract_features(frame), mean, std))
        return (output[0].clamp(0, 1) * 255).byte().permute(1, 2, 0)


def create_baselines(device_name: str, threads: int | None) -> dict[str, TimedNetwork]:
    """Return the network in each runtime, eager fp32 first. Half precision is omitted where it would be emulated."""
    device = choose_device(device_name if device_name in ("cuda", "mps") else "cpu")
    torch.set_num_threads(threads or torch.get_num_threads())
    precisions = ["fp32"]
    if device.type != "cpu":
        precisions.append("fp16")
    elif has_fast_bf16(device):
        precisions.append("bf16")
    baselines = {f"eager {precision}": _create_eager_baseline(device, precision) for precision in precisions}
    return baselines | {"ONNX fp32": _create_onnx_baseline(device, threads)}


def _create_eager_baseline(device: torch.device, precision: str) -> TimedNetwork:
    """Copying the result to the host is what waits for a GPU."""
    network = PaperNetwork(Variant(depth=19)).to(device, DTYPES[precision]).requires_grad_(False)
    if precision != "fp32":
        network.to(memory_format=torch.channels_last)
    statistics = torch.rand(2, 1, FEATURE_COUNT, device=device)
    step, encoder = _FrameStep(network), _StyleEncoder(network)
    return TimedNetwork(
        lambda frame: step(torch.tensor(frame, device=device), *statistics).cpu().numpy(),
        lambda style_image: encoder(torch.tensor(style_image, device=device))[0].cpu(),
    )


def _create_onnx_baseline(device: torch.device, threads: int | None) -> TimedNetwork:
    network, image = PaperNetwork(Variant(depth=19)), np.zeros((64, 96, 3), np.uint8)
    mean, std = np.random.default_rng(0).random((2, 1, FEATURE_COUNT), np.float32)
    sides = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    graphs = (
        trace_module(
            _FrameStep(network), [image, mean, std], [sides, None, None], ["frame", "mean", "std"], ["output"]
        ),
        trace_module(_StyleEncoder(network), [image], [sides], ["style_image"], ["mean", "std"]),
    )
    provider = "cuda" if device.type == "cuda" else "cpu"
    step, encoder = (open_session(graph.SerializeToString(), threads, provider) for graph in graphs)
    if PROVIDERS[provider][0] not in step.get_providers():
        raise BrushcamError("ONNX Runtime cannot run the paper's network on CUDA here: try 'brushcam doctor'")
    return TimedNetwork(
        lambda frame: step.run(None, {"frame": frame, "mean": mean, "std": std})[0],
        lambda style_image: encoder.run(None, {"style_image": style_image}),
    )
