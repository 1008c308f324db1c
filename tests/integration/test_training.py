import copy
import csv
import json
import os
import signal
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from cli_runner import invoke_cli
from helpers import assert_rejected, start_cli, wait_until
from PIL import Image
from safetensors.torch import load_file

from brushcam import Stylizer
from brushcam.imaging.scene import draw_scene
from brushcam.networks.loading import load_weights
from brushcam.training.data.sources import create_atlas_image
from brushcam.training.loop import TrainingLoop, use_seed
from brushcam.training.losses.content import compare_pixels, estimate_skin
from brushcam.training.losses.loss_network import GramAndMean
from brushcam.training.options import TrainingOptions
from brushcam.training.recipes.base import TrainingImages, create_recipe
from brushcam.training.recipes.regression import fit_convolution

VERSION1_MODEL = Path(__file__).parents[1] / "files/version-1-model"
CPU = torch.device("cpu")
SHEET_ROW_HEIGHT = 128


@pytest.fixture
def data_arguments(monkeypatch):
    monkeypatch.setattr("brushcam.training.trainer._SHEET_COLUMN_COUNT", 1)
    for directory in ("contents", "styles", "builtin"):
        Path(directory).mkdir()
    for index in range(3):
        Image.fromarray(draw_scene(3 * index, (160, 120))).save(f"contents/{index}.jpg")
        Image.fromarray(np.roll(draw_scene(index, (120, 160)), index, 2)).save(f"styles/{index}.png")
    Image.fromarray(draw_scene(5, (64, 64))).convert("L").save("builtin/mine.png")
    return "--photos contents --paintings styles --crop 64 --warmup 2 --device cpu".split()


@pytest.fixture
def train_arguments(data_arguments):
    return ["train", *data_arguments, *"--builtin builtin --reader-steps 2 --steps 3 --save-every 1".split()]


@pytest.fixture
def small_paper_samples(small_style_images, monkeypatch):
    for module in ("recipes.paper", "data.paper_augmentation"):
        monkeypatch.setattr(f"brushcam.training.{module}.STYLE_CROP_SIDE", SHEET_ROW_HEIGHT)


def create_small_recipe(network):
    scenes = [draw_scene(3 * index, (160, 120)) for index in range(3)]
    images = TrainingImages(scenes, [np.roll(scene, 1, 2) for scene in scenes], {})
    torch.manual_seed(0)
    return create_recipe(images, TrainingOptions(Path(), Path(), Path(), network=network, crop_side=64), CPU)


def test_killed_run_resumes_exactly_and_its_export_runs(train_arguments, scene):
    Path("contents/damaged.jpg").write_bytes(b"not an image")
    whole = invoke_cli(*train_arguments, "-o", "whole")
    assert whole.returncode == 0 and "damaged.jpg" in whole.stderr, whole.stderr
    process = start_cli(*train_arguments, "-o", "killed")
    wait_until(Path("killed/sheet-000002.jpg").exists, 400)
    process.kill()
    process.communicate()
    assert invoke_cli(*train_arguments, "-o", "killed").returncode == 0
    expected, resumed = (load_file(f"{name}/weights.safetensors") for name in ("whole", "killed"))
    assert all(torch.equal(expected[name], resumed[name]) for name in expected)
    rows = list(csv.DictReader(Path("killed/losses.csv").read_text().splitlines()))
    assert [row["step"] for row in rows] == ["1", "2", "3"] and {"texture", "critic", "gate", "marks"} <= rows[0].keys()
    assert all(np.isfinite(float(value)) for value in rows[-1].values())

    exported = invoke_cli("export", "--model", "killed", "-o", "model")
    assert exported.returncode == 0, exported.stderr
    stylizer = Stylizer("mine", model="model")
    assert np.ptp(stylizer(scene).astype(int), axis=2).mean() < 8  # its style image is gray
    assert list(stylizer.model.manifest.style_images) == ["mine"]
    assert all(expected[f"network.texture.gate_kernels.{level}"].any() for level in range(3))  # they start at zero


def test_interrupt_saves_the_run_which_resumes_only_with_its_start(data_arguments):
    arguments = ["train", *data_arguments, "-o", "run", "--steps"]
    process = start_cli(*arguments, "1000", "--start-from", "fast")
    wait_until(Path("run/checkpoint.pt").exists, 400)
    time.sleep(1)  # for the first step to begin
    process.send_signal(signal.SIGTERM)
    assert "repeat the command" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    step = torch.load("run/checkpoint.pt")["step"]
    assert 0 < step < TrainingOptions.save_interval
    assert_rejected(invoke_cli(*arguments, str(step + 1)), "with --start-from")
    assert invoke_cli(*arguments, str(step + 1), "--start-from", "fast").returncode == 0
    trained, start = load_weights("run"), load_weights("fast")
    assert list(trained.builtin_vectors) == list(start.builtin_vectors)
    assert list(trained.style_images) == list(start.style_images)


def test_steps_depend_only_on_seed_and_state():
    recipe = create_small_recipe("fast")
    initial_state, final_states = copy.deepcopy(recipe.state_dict()), set()
    for attempt in range(2):  # the second finds the styles cached, and another global random state
        torch.manual_seed(attempt)
        recipe.load_state_dict(initial_state)
        loop = TrainingLoop(recipe, seed=0)
        for step in (1, 2):
            loop.run_step(step, 1)
        final_states.add(b"".join(value.contiguous().numpy().tobytes() for value in recipe.state_dict().values()))
    assert len(final_states) == 1


def test_styles_only_continues_a_builtin_style(train_arguments):
    Path("builtin/mine.png").rename("builtin/udnie.png")
    arguments = "--start-from fast --styles-only --steps 1 --rate 3e-3 --loss realism=0 --loss likeness=0.24 -o run"
    assert invoke_cli(*train_arguments, *arguments.split()).returncode == 0
    before, after = load_weights("fast"), load_weights("run")
    assert all(
        torch.equal(value.half(), after.state_dict()[name].half()) for name, value in before.state_dict().items()
    )
    assert list(after.builtin_vectors) == list(before.builtin_vectors)
    assert np.array_equal(after.builtin_vectors["great-wave"], before.builtin_vectors["great-wave"])
    change = after.builtin_vectors["udnie"][:-12] - before.builtin_vectors["udnie"][:-12]
    assert 5e-4 < np.abs(change).max() < 0.02


@pytest.mark.parametrize("tile_count", [1, 2, 3])
def test_tiled_style_image_keeps_its_colors_and_has_no_seam(tile_count):
    gradient = np.tile(np.arange(256, dtype=np.uint8)[:, None], (256, 1, 3))
    tiled = create_atlas_image(gradient[::2, ::2], None, tile_count)
    steps = np.abs(np.diff(tiled[0, :, 0].astype(int)))
    assert tiled.shape == (512, 512, 3)
    assert tiled.mean() == pytest.approx(gradient.mean(), abs=1)
    assert steps.max() <= 2
    assert steps.sum() == pytest.approx(255 * tile_count, abs=6)


def test_version1_fast_checkpoint_resumes(train_arguments):
    tensors = load_file(VERSION1_MODEL / "weights.safetensors")
    tensors["builtin_vectors"] = tensors["builtin_vectors"][:1]
    recipe = {f"weights.{name}": tensor.float() for name, tensor in tensors.items()}
    Path("run").mkdir()
    identity = ["fast", "adain", "none", False, "mine"]
    torch.save({"version": 1, "step": 5, "identity": identity, "recipe": recipe, "optimizers": []}, "run/checkpoint.pt")
    Path("run/losses.csv").write_text("step,seconds,restraint\n5,1.0,0.25\n")
    assert invoke_cli(*train_arguments, "-o", "run", "--steps", 6).returncode == 0
    assert not load_weights("run").spec.has_texture_layer
    assert torch.load("run/version-1/checkpoint.pt")["recipe"].keys() == recipe.keys()
    expected, actual = (load_weights(model).network.encoder.last.matrix for model in (VERSION1_MODEL, "run"))
    assert 0 < (actual - expected).abs().max() < 0.01
    rows = list(csv.DictReader(Path("run/losses.csv").read_text().splitlines()))
    assert [(row["step"], row["restraint"]) for row in rows] == [("5", "0.25"), ("6", "")]


@pytest.mark.usefixtures("small_paper_samples")
def test_paper_decoder_starts_as_a_reconstruction_and_resumes_from_version1(train_arguments):
    arguments = [*train_arguments, "--network", "paper", "--batch", 2, "-o", "run"]
    Path("styles/empty.png").touch()
    assert invoke_cli(*arguments, "--steps", 1).returncode == 0
    image = cv2.resize(draw_scene(0, (160, 120)), (480, 360))  # as soft as the few crops that it was fitted to
    assert np.corrcoef(Stylizer("mine", model="run", alpha=0)(image).ravel(), image.ravel())[0, 1] > 0.4
    assert_rejected(invoke_cli(*train_arguments, "-o", "run"), "another --network")

    checkpoint = torch.load("run/checkpoint.pt")
    recipe = {
        name.replace("module.", "weights.").replace(".color.", ".colour."): tensor
        for name, tensor in checkpoint["recipe"].items()
    }
    momenta = sorted(checkpoint["optimizer"]["muon"].items(), key=lambda item: int(item[0].split(".")[3]))
    optimizer = {
        "muon": {"state": {index: {"momentum_buffer": value} for index, (_, value) in enumerate(momenta)}},
        "adam": {"state": checkpoint["optimizer"]["adam"]},
    }
    recipe["weights.builtin_vectors"] = torch.zeros(1, 1076)
    Path("old").mkdir()
    fields = {"version": 1, "step": 1, "identity": checkpoint["identity"], "recipe": recipe, "optimizers": [optimizer]}
    torch.save(fields, "old/checkpoint.pt")
    assert all(invoke_cli(*arguments, "--steps", 2, "-o", name).returncode == 0 for name in ("run", "old"))
    expected, migrated = (load_file(f"{name}/weights.safetensors") for name in ("run", "old"))
    assert all(torch.equal(expected[name], migrated[name]) for name in expected)


def test_paper_decoder_learns_style_without_losing_content():
    recipe = create_small_recipe("paper")
    recipe.initialize_state(None, None)

    @torch.no_grad()
    def measure_unseen_samples():
        with use_seed(0, "test"):
            first, second = (recipe.compute_losses(10**4)[1] for _ in range(2))
        return {name: first[name] + second[name] for name in first}

    before, loop = measure_unseen_samples(), TrainingLoop(recipe, seed=0)
    for step in range(1, 11):
        loop.run_step(step, 0.6)
    after = measure_unseen_samples()
    assert after["style"] < 0.9 * before["style"] and after["content"] < 1.1 * before["content"]


@pytest.mark.usefixtures("small_paper_samples")
def test_ablate_runs_every_variant(data_arguments, monkeypatch):
    monkeypatch.setattr("brushcam.training.recipes.paper._INITIALIZATION_COUNT", 1)
    result = invoke_cli("ablate", *data_arguments, "--steps", 1, "--batch", 2, "-o", "out", "--json")
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)
    assert [row["variant"] for row in rows] == ["adain", "concat", "bn", "in", "evonorm-b0", "evonorm-s0"]
    assert len({row["style"] for row in rows}) > 3
    assert Image.open("out/pictures.jpg").height > 8 * SHEET_ROW_HEIGHT
    assert len(Image.open("out/losses.png").getcolors(10**6)) > 6
    assert_rejected(invoke_cli("image", "contents/0.jpg", "--model", "out/concat", "-s", "contents/1.jpg"), "concat")


@pytest.mark.parametrize("image_count", [1, 4])  # 16 positions each, for 37 unknowns
def test_fitted_convolution_minimizes_the_ridge_loss(image_count):
    torch.manual_seed(0)
    layer, (inputs, targets) = torch.nn.Conv2d(4, 4, 3, padding=1), torch.randn(2, image_count, 4, 4, 4)
    fit_convolution(layer, inputs, targets, 0.05)
    patches = torch.nn.functional.unfold(inputs, 3, padding=1)
    penalty = 0.05 * (patches.square().sum() + 16 * image_count) / 37
    loss = (layer(inputs) - targets).square().sum() + penalty * sum(x.square().sum() for x in layer.parameters())
    assert all(gradient.abs().max() < 1e-3 for gradient in torch.autograd.grad(loss, list(layer.parameters())))


def test_checkpoint_cannot_run_code(train_arguments):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    Path("run").mkdir()
    torch.save({"version": Payload()}, "run/checkpoint.pt")
    assert_rejected(invoke_cli(*train_arguments, "-o", "run"), "not a brushcam checkpoint")
    assert not Path("executed").exists()


def test_checkpoint_of_other_networks_is_named_and_kept(train_arguments):
    Path("run").mkdir()
    torch.save({"version": 2, "identity": ["fast", "adain", "none", False, "mine"], "recipe": {}}, "run/checkpoint.pt")
    assert_rejected(invoke_cli(*train_arguments, "-o", "run"), "--start-from run")
    assert torch.load("run/checkpoint.pt")["recipe"] == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--loss nonsense=1", "texture"),
        ("--loss content=nan", "finite"),
        ("--norm bn", "--network paper"),
        ("--styles-only", "--start-from"),
        ("--styles-only --network paper", "cannot be trained"),
    ],
)
def test_inconsistent_options_are_rejected(train_arguments, arguments, message):
    assert_rejected(invoke_cli(*train_arguments, *arguments.split()), message)


@pytest.mark.parametrize("network", ["fast", "paper"])
def test_directory_with_no_decodable_image_is_rejected(train_arguments, network):
    for path in Path("contents").iterdir():
        path.write_bytes(b"not an image")
    result = invoke_cli(*train_arguments, "--network", network)
    assert result.returncode == 1 and "no image in contents can be decoded" in result.stderr


def test_gram_gradient_matches_finite_differences():
    features = torch.rand(2, 5, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(GramAndMean.apply, features, eps=1e-2, atol=1e-3)


@pytest.mark.parametrize("color", [(230, 190, 175), (180, 130, 105), (90, 60, 45)])
def test_skin_of_any_lightness_keeps_it_as_far_as_the_style_allows(color):
    skin = (torch.tensor(color) / 255).reshape(1, 1, 3, 1, 1).expand(-1, -1, -1, 32, 32)
    light_style, sky = torch.ones(1, 3, 8, 8), skin.flip(2)
    assert estimate_skin(skin).min() > 0.7 and estimate_skin(sky).max() < 0.01
    darker, same = (compare_pixels(skin * gain, skin, light_style)["skin_tone"] for gain in (0.5, 1))
    assert darker > 0.1 and same == 0 and compare_pixels(sky * 0.5, sky, light_style)["skin_tone"] < 0.01
    pale, contrasting_style = torch.ones_like(skin), torch.eye(8).expand(1, 3, 8, 8)
    assert compare_pixels(pale, skin, contrasting_style)["skin_tone"] > 0.05
    assert compare_pixels(pale, skin, light_style)["skin_tone"] == 0  # it has no darker color
