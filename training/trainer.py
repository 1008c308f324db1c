"""A training run, and the files that it leaves in its directory."""

import csv
import logging
import shutil
import time
from functools import cached_property

import numpy as np
import torch

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import check_output, write_atomically
from brushcam.core.versions import check_format_version
from brushcam.media.images.files import write_image
from brushcam.models.directory import WEIGHTS_FILE
from brushcam.models.manifest import MANIFEST_FILE
from brushcam.models.vectors import read_part
from brushcam.networks.loading import load_weights, save_weights
from brushcam.training.data.tensors import convert_to_images
from brushcam.training.loop import SKIPPED_METRIC, Metrics, TrainingLoop
from brushcam.training.loss_weights import get_public_name
from brushcam.training.options import ProgressTracker, TrainingOptions, compute_rate_factor
from brushcam.training.recipes.base import TrainingImages, create_recipe

CHECKPOINT_VERSION = 3
LOG_FILE = "losses.csv"
_SHEET_COLUMN_COUNT = 5
_MAX_SKIPPED_FRACTION = 0.5
_VERSION1_DIRECTORY = "version-1"

logger = logging.getLogger(__name__)


class Trainer:
    """Starts a run in `options.output_directory`, or resumes the one that is there."""

    def __init__(self, options: TrainingOptions, device: torch.device) -> None:
        self.options, self.step, self.is_stop_requested = options, 0, False
        self._inherited_vectors: dict[str, torch.Tensor] = {}  # the built-in styles of `options.start_from`
        self._inherited_images: dict[str, bytes] = {}
        self._checkpoint_path = options.output_directory / "checkpoint.pt"
        self._log_path = options.output_directory / LOG_FILE
        images = TrainingImages.from_options(options)
        torch.manual_seed(options.seed)
        self.recipe = create_recipe(images, options, device)
        self._identity = [options.network, options.merge, options.norm, options.styles_only, *images.builtin_styles]

    @cached_property
    def _loop(self) -> TrainingLoop:
        """Created once the state is loaded, because older weights have no texture branch to optimize."""
        return TrainingLoop(self.recipe, self.options.seed)

    def open_run(self, track_progress: ProgressTracker) -> None:
        """Raises `BrushcamError` if the checkpoint does not fit the options."""
        with wrap_errors(f"cannot create {self.options.output_directory}"):
            self.options.output_directory.mkdir(parents=True, exist_ok=True)
        if self._checkpoint_path.exists():
            self._load_checkpoint()
        else:
            self._initialize_run(track_progress)

    def run_steps(self, track_progress: ProgressTracker) -> None:
        """Train to `step_count`, or until `is_stop_requested`, and save. Raises `BrushcamError` on divergence."""
        options = self.options
        history: list[Metrics] = []
        start_time = time.perf_counter()
        for self.step in track_progress(range(self.step + 1, options.step_count + 1), "Training"):  # noqa: B020
            factor = compute_rate_factor(options.schedule, self.step, options.step_count, options.warmup_step_count)
            history.append(self._loop.run_step(self.step, factor))
            is_last = self.is_stop_requested or self.step == options.step_count
            should_save = is_last or self.step % options.save_interval == 0
            if should_save or self.step % options.log_interval == 0:
                self._log_metrics(history, start_time)
                if should_save:
                    self._save_checkpoint()
                history, start_time = [], time.perf_counter()
            if is_last:
                break

    def render_sheet(self) -> np.ndarray:
        """Return rows of content images, style images and outputs, to evaluate a run by eye."""
        rows = self.recipe.eval().render_samples(_SHEET_COLUMN_COUNT)
        self.recipe.train()
        return np.vstack([np.hstack(list(convert_to_images(row))) for row in rows])

    def _initialize_run(self, track_progress: ProgressTracker) -> None:
        options = self.options
        check_output(options.output_directory / WEIGHTS_FILE, overwrite=False, advice="train into another directory")
        start = load_weights(options.start_from) if options.start_from else None
        if start and start.architecture != options.network:
            raise BrushcamError(f"to start from {options.start_from}, give --network {start.architecture}")
        if start:  # the content encoder is frozen, so they stay valid
            self._inherited_vectors = {
                name: torch.tensor(vector).half() for name, vector in start.builtin_vectors.items()
            }
            self._inherited_images = {name: read_part(part) for name, part in start.style_images.items()}
        self.recipe.initialize_state(start, track_progress)
        self._save_checkpoint()

    def _log_metrics(self, history: list[Metrics], start_time: float) -> None:
        means = {name: torch.stack([metrics[name] for metrics in history]).nanmean().item() for name in history[0]}
        if means.pop(SKIPPED_METRIC) > _MAX_SKIPPED_FRACTION:
            raise BrushcamError(f"training diverged by step {self.step}: run it again with a lower --rate")
        values = {"seconds": (time.perf_counter() - start_time) / len(history), **means}
        row = {"step": self.step} | {get_public_name(name): round(value, 5) for name, value in values.items()}
        # A resumed run's earlier rows may have other columns.
        rows = [earlier for earlier in self._read_log() if int(earlier["step"]) < self.step]
        with write_atomically(self._log_path, overwrite=True) as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(row | (rows[0] if rows else {})))
            writer.writeheader()
            writer.writerows([*rows, row])

    def _read_log(self) -> list[dict[str, str]]:
        return list(csv.DictReader(self._log_path.read_text().splitlines())) if self._log_path.exists() else []

    def _save_checkpoint(self) -> None:
        directory = self.options.output_directory
        if self.step:  # before the checkpoint, so that a finished run always has its last weights
            (directory / MANIFEST_FILE).unlink(missing_ok=True)  # graphs exported here are now out of date
            module = self.recipe.export_module()
            inherited = {name: vector.float().cpu().numpy() for name, vector in self._inherited_vectors.items()}
            images = {
                name: image for name, image in self._inherited_images.items() if name not in module.builtin_vectors
            }
            module.style_images = {**images, **module.style_images}
            module.builtin_vectors = {**inherited, **module.builtin_vectors}
            save_weights(module, directory)
            write_image(directory / f"sheet-{self.step:06}.jpg", self.render_sheet(), overwrite=True)
        checkpoint = {
            "version": CHECKPOINT_VERSION,
            "step": self.step,
            "identity": self._identity,
            "inherited_vectors": self._inherited_vectors,
            "inherited_images": self._inherited_images,
            "recipe": self.recipe.state_dict(),
            "optimizer": self._loop.optimizer.state_dict(),
        }
        with write_atomically(self._checkpoint_path, overwrite=True) as path, path.open("wb") as file:
            torch.save(checkpoint, file)

    def _load_checkpoint(self) -> None:
        path = self._checkpoint_path
        try:
            checkpoint = torch.load(path, self.recipe.device, weights_only=True)
            version = int(checkpoint["version"])
        except Exception as error:
            raise BrushcamError(f"{path} is damaged, or is not a brushcam checkpoint") from error
        check_format_version(path, version, CHECKPOINT_VERSION)
        if checkpoint["identity"] != self._identity:
            raise BrushcamError(f"{path} was started with another --network, variant, --styles-only or --builtin")
        try:
            if version == 1:
                optimizer_state = self.recipe.migrate_version1(checkpoint)
            else:
                self.recipe.load_state_dict(checkpoint["recipe"])
                optimizer_state = checkpoint["optimizer"]
        except (RuntimeError, KeyError) as error:
            advice = f"give --start-from {self.options.output_directory} and another -o"
            raise BrushcamError(f"{path} holds networks of other sizes: {advice}") from error
        if version > 1 and checkpoint["optimizer"]["muon"].keys() != self._loop.optimizer.get_momenta().keys():
            # The option decides which parameters train, and Adam's state is matched to them by index.
            raise BrushcamError(f"{path} was started {'without' if self.options.start_from else 'with'} --start-from")
        self._inherited_vectors = checkpoint.get("inherited_vectors", {})
        self._inherited_images = checkpoint.get("inherited_images", {})
        if optimizer_state:
            self._loop.optimizer.load_state_dict(optimizer_state)
        else:
            self._back_up_version1()
        self.step = checkpoint["step"]
        logger.info("resuming %s at step %d, with the options given now", self.options.output_directory, self.step)

    def _back_up_version1(self) -> None:
        """Continuing replaces what does not convert, such as built-in styles that were learned with the model."""
        directory = self.options.output_directory / _VERSION1_DIRECTORY
        with wrap_errors(f"cannot write {directory}"):
            directory.mkdir(exist_ok=True)
            for path in (self._checkpoint_path, self.options.output_directory / WEIGHTS_FILE):
                if path.exists() and not (directory / path.name).exists():
                    with write_atomically(directory / path.name, overwrite=False) as temporary_path:
                        shutil.copyfile(path, temporary_path)
        logger.warning("the run continues with a new objective; its earlier weights and styles stay in %s", directory)
