"""A training run, its export, a tuned file and their outputs, all written by 0.2.0.

The large tensors hold repeated rows, so that the archive is small.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from cli_runner import invoke_cli
from helpers import compute_rms
from PIL import Image

from brushcam import StyleTransfer, Stylizer
from brushcam.imaging.scene import draw_scene
from brushcam.networks.fast.module import FastModule
from brushcam.networks.loading import load_weights, save_weights
from brushcam.training.data.tensors import convert_to_batch, convert_to_images

IMAGE = draw_scene(1.0, (160, 96))


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("version-2")
    with tarfile.open(Path(__file__).parents[1] / "files/version-2-run.tar.xz") as archive:
        archive.extractall(directory)
    return directory


@pytest.mark.parametrize("kind", ["graphs", "weights", "tuned file"])
def test_it_renders_as_it_did(run_directory, kind):
    options = {
        "graphs": {"style": "mine", "model": run_directory},
        "weights": {"style": "mine", "model": run_directory, "backend": "torch", "precision": "fp32"},
        "tuned file": {"style": run_directory / "tuned.brush"},
    }
    stylizer = Stylizer(**options[kind], alpha=0.8, device="cpu")
    assert not stylizer.style.model.manifest.spec.has_texture_layer
    expected = np.array(Image.open(run_directory / ("output-torch.png" if kind == "weights" else "output.png")))
    assert compute_rms(stylizer(IMAGE), expected) < 1


def test_its_tuned_file_runs_in_torch_on_the_same_encoder_with_a_texture_branch(run_directory):
    module = load_weights(run_directory)
    module.network.texture = FastModule().network.texture
    save_weights(module, Path())
    output = StyleTransfer(".")(convert_to_batch(IMAGE, torch.device("cpu")), run_directory / "tuned.brush", 0.8)
    assert compute_rms(convert_to_images(output)[0], np.array(Image.open(run_directory / "output-module.png"))) < 1


def test_its_checkpoint_resumes_with_no_layer(run_directory):
    shutil.copytree(run_directory, "run")
    Path("images").mkdir()
    Image.fromarray(IMAGE).save("images/mine.png")
    arguments = "--photos images --paintings images --builtin images --crop 64 --device cpu -o run --steps 2"
    result = invoke_cli("train", *arguments.split())
    assert result.returncode == 0, result.stderr
    before, after = load_weights(run_directory), load_weights("run")
    assert not after.spec.has_texture_layer and not after.style_images and not Path("run/vectors.npz").exists()
    assert 0 < (after.network.encoder.last.matrix - before.network.encoder.last.matrix).abs().max() < 0.01
    assert list(after.builtin_vectors) == ["mine"] and torch.load("run/checkpoint.pt")["step"] == 2
