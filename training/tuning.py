"""Tuning one style vector within a budget of time or steps."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from brushcam.models.directory import DEFAULT_MODEL
from brushcam.models.vectors import Part, encode_style_image
from brushcam.networks.fast.module import FastModule
from brushcam.networks.loading import load_weights
from brushcam.networks.refinement import RefinementNetwork
from brushcam.training.data.sources import create_atlas_image
from brushcam.training.loop import Recipe, TrainingLoop, use_seed
from brushcam.training.loss_weights import TUNING_WEIGHTS, Emphasis, apply_emphasis
from brushcam.training.options import TrainingOptions, compute_decay
from brushcam.training.recipes.base import TrainingImages
from brushcam.training.recipes.builtin_styles import BuiltinStylesRecipe
from brushcam.training.recipes.refinement import REFINEMENT_WEIGHTS, RefinementRecipe

_STYLE_NAME = "tuned"
# At the built-in styles' quality, a fine grain can lose more to JPEG than tuning gains.
_JPEG_QUALITY = 100
_WARMUP_STEP_COUNT = 10
_REFINEMENT_FRACTION = 0.4  # of the budget
_VALIDATION_INTERVAL, _VALIDATION_BATCH_COUNT = 50, 2


@dataclass
class TuningBudget:
    """`max_step_count`, if given, replaces `seconds`. `report_progress` gets the stage's name and the fraction used."""

    seconds: float
    max_step_count: int | None
    report_progress: Callable[[str, float], None]
    is_stopped: bool = False
    step_count: int = field(default=0, init=False)  # of all stages so far
    _start_time: float = field(default_factory=time.monotonic, init=False)

    def plan_steps(self, stage: str, end_fraction: float) -> Iterator[tuple[int, float]]:
        """Yield at least one step with its rate factor, which falls to 0 at `end_fraction` of the budget."""
        start_fraction = self._get_used_fraction()
        for step in count(1):
            used_fraction = self._get_used_fraction()
            remaining = max(0, end_fraction - used_fraction) / max(end_fraction - start_fraction, 1e-6)
            if self.is_stopped or (step > 1 and not remaining):
                return
            self.report_progress(stage, used_fraction)
            self.step_count += 1
            yield step, min(1, step / _WARMUP_STEP_COUNT) * compute_decay("cooldown", remaining)

    def _get_used_fraction(self) -> float:
        if self.max_step_count:
            return self.step_count / self.max_step_count
        return (time.monotonic() - self._start_time) / self.seconds


class TuningResult(NamedTuple):
    vector: np.ndarray
    style_image: Part  # as in `Manifest.style_images`
    gain: float  # the fraction by which the validation loss fell; if 0, `vector` is the predicted one
    refinement: RefinementNetwork | None  # None unless it was asked for and lowered its loss


class StyleTuner:
    """Learns a style vector for an HxWx3 uint8 image on the bundled model, as its built-in styles were learned."""

    def __init__(
        self,
        style_image: np.ndarray,
        contents: list[np.ndarray],
        device: torch.device,
        emphasis: Emphasis = "balanced",
        vgg: str = TrainingOptions.vgg,
        deit: str = TrainingOptions.deit,
        seed: int = TrainingOptions.seed,
    ) -> None:
        self._style_image, self._seed = style_image, seed
        self._weights = apply_emphasis(TUNING_WEIGHTS, emphasis)
        options = TrainingOptions(Path(), Path(), Path(), start_from=DEFAULT_MODEL, seed=seed, vgg=vgg, deit=deit)
        # With no other style images, the loss network's channels are calibrated on this one and the contents.
        images = TrainingImages(
            contents, [style_image] * 8 + contents[:: max(1, len(contents) // 8)], {_STYLE_NAME: style_image}
        )
        torch.manual_seed(seed)
        self.recipe = BuiltinStylesRecipe(images, options, device, {_STYLE_NAME: {"emphasis": emphasis}})
        start = load_weights(DEFAULT_MODEL)
        assert isinstance(start, FastModule)
        self.recipe.initialize_state(start, lambda steps, _: steps)

    def tune_style(self, budget: TuningBudget, with_refinement: bool) -> TuningResult:
        plan = budget.plan_steps("Tuning", 1 - _REFINEMENT_FRACTION * with_refinement)
        gain = train_to_best(self.recipe, self._weights, plan, self._seed)
        network = self._train_refinement(budget) if with_refinement and not budget.is_stopped else None
        style_image = encode_style_image(create_atlas_image(self._style_image), _JPEG_QUALITY)
        return TuningResult(self.recipe.export_module().builtin_vectors[_STYLE_NAME], style_image, gain, network)

    def _train_refinement(self, budget: TuningBudget) -> RefinementNetwork | None:
        recipe = RefinementRecipe(self.recipe, self._style_image)
        gain = train_to_best(recipe, REFINEMENT_WEIGHTS, budget.plan_steps("Revision", 1), self._seed)
        return recipe.network.cpu() if gain else None


def train_to_best(recipe: Recipe, weights: Mapping[str, float], plan: Iterable[tuple[int, float]], seed: int) -> float:
    """Leave `recipe` in the best state that was validated. Return the fraction by which its loss fell."""

    @torch.no_grad()
    def validate_state() -> tuple[float, dict[str, torch.Tensor]]:
        loss = 0.0
        for index in range(_VALIDATION_BATCH_COUNT):
            with use_seed(seed, "validation", index):
                _, metrics = recipe.compute_losses(0)
            # The adversarial term says as much about the discriminator as about the outputs.
            names = metrics.keys() - {"adversarial", "discriminator"}
            loss += sum(weights[name] * metrics[name].item() for name in sorted(names))
        return loss, copy.deepcopy(recipe.state_dict())

    best = first = validate_state()
    loop = TrainingLoop(recipe, seed)
    for step, rate_factor in plan:
        loop.run_step(step, rate_factor)
        if step % _VALIDATION_INTERVAL == 0:
            best = min(best, validate_state(), key=itemgetter(0))
    best = min(best, validate_state(), key=itemgetter(0))
    recipe.load_state_dict(best[1])
    return 1 - best[0] / first[0]
