import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms, create_clip
from PIL import Image

from brushcam import Stylizer
from brushcam.backends.onnx_sessions import open_session
from brushcam.backends.selection import describe_model
from brushcam.export.exporter import export_tuned_style
from brushcam.export.graphs import trace_refinement_graph
from brushcam.export.int8 import quantize_graph
from brushcam.models.archive import read_tuned_file
from brushcam.models.manifest import REFINEMENT_GRAPH
from brushcam.models.vectors import decode_style_image
from brushcam.networks.refinement import RefinementNetwork
from brushcam.styles.style import prepare_style_image
from brushcam.training.data.tensors import convert_to_batch
from brushcam.training.data.tuning_images import list_tuning_contents, read_installed_image
from brushcam.training.loop import Recipe, TrainingLoop
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.recipes.fast_base import DEVICE_DEFAULTS
from brushcam.training.tuning import StyleTuner, TuningBudget, train_to_best

CPU = torch.device("cpu")


class StageBudget(TuningBudget):
    """`seconds` holds each stage's step count. The rate has no warm-up, so that few steps are enough."""

    def plan_steps(self, stage, end_fraction):
        return ((step, 0.5) for step in range(1, self.seconds[stage] + 1))


@pytest.fixture(autouse=True)
def _use_small_crops(monkeypatch):
    monkeypatch.setitem(DEVICE_DEFAULTS, "cpu", DEVICE_DEFAULTS["cpu"]._replace(crop_side=96, calibration_count=4))


def test_tune_on_a_clip_writes_a_style_that_blends(style_path, scene, tmp_path):
    clip, style_path = create_clip(tmp_path / "in.mp4"), shutil.copy(style_path, "my painting.png")
    arguments = (
        "--steps",
        3,
        "--threads",
        torch.get_num_threads(),
        "--revision",
        "--emphasis",
        "bolder",
        "--photos",
        clip,
        "--json",
    )
    result = invoke_cli("tune", style_path, *arguments)
    assert result.returncode == 0 and "-s 'my painting.brush'" in result.stderr, result.stderr
    assert Image.open("my painting-before-after.jpg").width > 1000
    manifest, report = read_tuned_file(Path("my painting.brush")), json.loads(result.stdout)
    assert (REFINEMENT_GRAPH in manifest.graphs) == report["revision"]
    assert report["steps"] == 3 and (report["gain"] > 0) == report["improved"] and "3 steps lowered" in result.stderr
    stored = decode_style_image(manifest.style_images["tuned"], "test")
    assert compute_rms(stored, prepare_style_image(np.array(Image.open(style_path)))) < 1
    tuned, builtin, blended = (
        Stylizer(style)(scene) for style in ("my painting.brush", "udnie", ["my painting.brush", "udnie"])
    )
    assert compute_rms(tuned, scene) > 20
    assert max(compute_rms(blended, tuned), compute_rms(blended, builtin)) < compute_rms(tuned, builtin)
    assert_rejected(invoke_cli("tune", style_path), "already exists")
    assert_rejected(invoke_cli("image", style_path, "-s", "my painting"), "did you mean my painting.brush")


def test_bad_arguments_are_rejected_before_training(style_path):
    assert_rejected(invoke_cli("tune", style_path, "-o", "out.jpg"), "give -o out.brush")
    assert_rejected(invoke_cli("tune", style_path, "-o", "."), "is a directory")
    assert_rejected(invoke_cli("tune", style_path, "--minutes", "nan"), "--minutes")
    assert_rejected(invoke_cli("tune", "udnie"), "give a picture")
    Image.new("RGBA", (64, 64)).save("transparent.png")
    assert_rejected(invoke_cli("tune", "transparent.png"), "no style to learn")


def test_tuning_approaches_the_style_and_refinement_adds_texture(scene):
    style_image = read_installed_image("gravel.png")  # a flat image has no texture to add
    tuner = StyleTuner(style_image, list_tuning_contents([]), CPU)
    vector, atlas_image, gain, refinement = tuner.tune_style(
        StageBudget({"Tuning": 10, "Revision": 30}, None, print), True
    )
    assert 0 < gain < 1
    export_tuned_style(describe_model("fast"), vector, atlas_image, None, Path("tuned.brush"))
    export_tuned_style(describe_model("fast"), vector, atlas_image, refinement, Path("refined.brush"))

    def measure_distance(style):
        style_loss, names = tuner.recipe.objective.style_loss, ("ihc.png", "hubble_deep_field.jpg")
        outputs = np.stack([Stylizer(style)(read_installed_image(name)[:256, :256]) for name in names])
        taps = style_loss.loss_network.extract_features(convert_to_batch(outputs, CPU))
        return sum(style_loss.compare_moments(taps, tuner.recipe.targets.features.moments, torch.zeros(1)).values())

    assert measure_distance("tuned.brush") < measure_distance(style_image)
    assert compute_rms(decode_style_image(atlas_image, "test"), style_image) < 0.5
    tuned = Stylizer("tuned.brush", device="cpu")
    assert tuned.style.model is tuned.model and tuned.running_on.endswith("int8")
    on_other_model = Stylizer("tuned.brush", model=Path(__file__).parents[1] / "files/version-1-model", device="cpu")
    assert np.array_equal(on_other_model(scene), tuned(scene))
    assert refinement(torch.tensor(scene).permute(2, 0, 1)[None] - 128.0, torch.zeros(1, 1, 384, 640)).std() > 0.5
    quantized, exact = (Stylizer("refined.brush", device="cpu", precision=name)(scene) for name in ("int8", "fp32"))
    assert compute_rms(quantized, exact) < 8

    untrained = tuner.tune_style(TuningBudget(0, 1, print, is_stopped=True), with_refinement=True)
    assert untrained.refinement is None and not untrained.gain


def test_tuning_without_improvement_keeps_the_existing_file(style_path, monkeypatch):
    monkeypatch.setattr(TuningBudget, "plan_steps", lambda *_: ())
    Path("kept.brush").write_text("an earlier result")
    result = invoke_cli("tune", style_path, "-o", "kept.brush", "--overwrite")
    assert result.returncode == 1 and "kept.brush is kept" in result.stderr
    assert Path("kept.brush").read_text() == "an earlier result"


class OvershootingRecipe(Recipe):
    """Training increases one weight without end, although validation is best at 0.3."""

    device, learning_rate, optimizer_settings = CPU, 0.003, OptimizerSettings(adam_ratio=1)

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def compute_losses(self, step):
        error = (self.weight - (9 if step else 0.3)).abs().sum()
        return error, {"error": error.detach()}


def test_best_state_is_kept_instead_of_the_last():
    recipe = OvershootingRecipe()
    assert train_to_best(recipe, {"error": 1}, ((step, 1) for step in range(1, 300)), seed=0)
    assert recipe.weight.item() == pytest.approx(0.3, abs=0.07)


def test_interrupted_tune_writes_a_file_that_runs(style_path, scene, monkeypatch):
    run_step = TrainingLoop.run_step

    def run_interrupted_step(*arguments):
        signal.raise_signal(signal.SIGINT)
        return run_step(*arguments)

    monkeypatch.setattr(TrainingLoop, "run_step", run_interrupted_step)
    result = invoke_cli("tune", style_path, "-o", "early", "--json")
    assert result.returncode == 0 and "Ctrl-C" in result.stderr, result.stderr
    report = json.loads(result.stdout)
    assert report["stopped_early"] and report["steps"] == 1
    untuned = Stylizer(style_path)(scene)
    assert compute_rms(Stylizer("early")(scene), untuned) < 0.5 * compute_rms(untuned, scene)


def test_refinement_graphs_match_the_network():
    torch.manual_seed(0)
    network, rng = RefinementNetwork().requires_grad_(False), np.random.default_rng(0)
    network.output.weight.normal_(0, 0.02)
    coarse, detail = rng.integers(0, 256, (20, 36, 3), np.uint8), rng.integers(118, 138, (40, 72), np.uint8)
    inputs = torch.tensor(coarse).permute(2, 0, 1)[None] - 128.0, torch.tensor(detail)[None, None] - 128.0
    expected = network(*inputs)[0].permute(1, 2, 0).numpy() + 128
    graph, feed = trace_refinement_graph(network), {"draft": coarse, "detail": detail}
    exact, quantized = (
        open_session(model.SerializeToString()).run(None, feed)[0] for model in (graph, quantize_graph(graph))
    )
    assert expected.std() > 5 and np.abs(exact - expected.clip(0, 255)).max() < 0.6
    assert compute_rms(exact, quantized) < 2
