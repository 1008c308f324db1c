"""The one training loop, behind every model, ablation and tuning."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from brushcam.backends.torch_devices import has_fast_bf16
from brushcam.training.optimizer import Optimizer, OptimizerSettings

type Metrics = dict[str, Tensor]  # unweighted loss terms, as detached scalars

SKIPPED_METRIC = "skipped"  # 1 for a step whose gradients were not finite
_WARMUP_RUN_COUNT = 3


class Recipe(nn.Module, ABC):
    """What is trained, on which samples, and with which losses. Its state is what a checkpoint holds."""

    device: torch.device
    learning_rate: float  # the peak
    optimizer_settings: OptimizerSettings
    supports_cuda_graph = False  # `compute_losses` then neither synchronizes with the host nor reads `step`

    @abstractmethod
    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        """Return the loss and its terms on a new batch, which depends only on `step` and torch's random state."""


class TrainingLoop:
    """Each step depends only on the seed, its index and the state before it, so a CPU run resumes exactly."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._recipe, self._seed = recipe, seed
        self.optimizer = Optimizer(recipe.named_parameters(), recipe.optimizer_settings)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._graph_metrics: Metrics = {}

    def run_step(self, step: int, rate_factor: float) -> Metrics:
        """On a GPU this returns before the step has run."""
        if self._graph is None and self._recipe.supports_cuda_graph and self._recipe.device.type == "cuda":
            self._capture_graph()
        torch.manual_seed(derive_seed(self._seed, "step", step))
        self.optimizer.learning_rate.fill_(rate_factor * self._recipe.learning_rate)
        if self._graph is None:
            return self._run_eagerly(step)
        self._graph.replay()
        return dict(zip(self._graph_metrics, torch.stack(list(self._graph_metrics.values())), strict=True))

    def _run_eagerly(self, step: int) -> Metrics:
        loss, metrics = self._recipe.compute_losses(step)
        return metrics | {SKIPPED_METRIC: self.optimizer.step(loss)}

    def _capture_graph(self) -> None:
        """A step is thousands of small kernels, which take longer to launch one by one than to run."""
        torch.backends.cudnn.benchmark = True
        self.optimizer.learning_rate.zero_()  # the warm-up runs real steps
        stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_RUN_COUNT):
                self._run_eagerly(0)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(self._graph, stream=stream):
            self._graph_metrics = self._run_eagerly(0)


def derive_seed(seed: int, purpose: str, index: int) -> int:
    return int(np.random.SeedSequence([seed, index, *purpose.encode()]).generate_state(1)[0])


@contextmanager
def use_seed(seed: int, purpose: str, index: int = 0) -> Iterator[None]:
    """Within the block, torch's random numbers depend only on the arguments."""
    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(derive_seed(seed, purpose, index))
        yield


def choose_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_fast_bf16(device) else torch.float32


def use_reduced_precision(device: torch.device) -> torch.autocast:
    # A CUDA graph cannot capture the cache of cast weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bf16(device), cache_enabled=False)
