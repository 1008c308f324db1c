import copy
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import compute_rms
from hypothesis import given
from hypothesis import strategies as st

from brushcam import BrushcamError, StyleTransfer, Stylizer
from brushcam.export.verification import create_example_inputs
from brushcam.imaging.noise import NoiseTransform
from brushcam.networks.adain import AdaIN
from brushcam.networks.fast.network import split_vectors
from brushcam.networks.fast.style_encoder import TunedStyles
from brushcam.networks.fast.texture_branch import apply_gate
from brushcam.networks.fast.vectors import MATRIX_SHAPES, MODULATION_SIZES, assemble_vectors
from brushcam.networks.layers import compute_color_statistics
from brushcam.networks.loading import load_weights, save_weights
from brushcam.training.data.tensors import convert_to_batch, convert_to_images

VERSION1_MODEL = Path(__file__).parents[1] / "files/version-1-model"
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def module():
    return load_weights("fast").requires_grad_(False)


@pytest.fixture(scope="module")
def transfer():
    return StyleTransfer()


@given(st.integers(0, 99))
def test_adain_follows_the_formula(seed):
    rng = np.random.default_rng(seed)
    features, mean, std = (rng.normal(1, 2, shape).astype(np.float32) for shape in ((2, 3, 4, 5), (2, 3), (2, 3)))
    centered = features - features.mean((2, 3), keepdims=True)
    expected = (
        std[..., None, None] * centered / np.sqrt(features.var((2, 3), keepdims=True) + 1e-5) + mean[..., None, None]
    )
    assert AdaIN()(*map(torch.tensor, (features, mean, std))).numpy() == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 99), st.booleans())
def test_color_root_squares_to_the_covariance(seed, is_gray):
    generator = torch.Generator().manual_seed(seed)
    image = torch.rand(1, 1 if is_gray else 3, 300, 300, generator=generator).expand(1, 3, -1, -1)
    root = compute_color_statistics(image)[0, :9].reshape(3, 3)
    assert (root @ root).numpy() == pytest.approx(np.cov(image.flatten(2)[0]), abs=3e-4)


def test_constant_features_cannot_make_a_grid():
    torch.manual_seed(0)
    matrices = [torch.randn(1, *shape) for shape in MATRIX_SHAPES]
    vectors = assemble_vectors(matrices, torch.randn(1, sum(MODULATION_SIZES)), torch.rand(1, 12))
    patch = (split_vectors(vectors)["output.weight"][0].sum((2, 3)) @ torch.rand(32)).reshape(3, 16)
    assert patch.abs().max() > 1 and patch.std(1).max() < 1e-3


def test_grouped_decoding_equals_single_decoding(module):
    torch.manual_seed(0)
    network, images, noise = module.network, torch.rand(4, 3, 32, 48), torch.randn(4, 4, 4, 6)
    vectors = torch.tensor(np.stack([module.builtin_vectors[name] for name in list(module.builtin_vectors)[:4]]))
    layers = 0.1 * torch.randn(2, 4, 3, 32, 48)
    grid = network.decode_grid(
        network.encode_content(images, torch.float32), vectors, noise, row_count=2, layers=layers
    ).images
    for row, style_index in np.ndindex(2, 4):
        index = [2 * row + style_index // 2]
        assert torch.allclose(
            grid[row, style_index],
            network(images[index], vectors[[style_index]], noise[index], layers[row, [style_index]]),
            atol=1e-4,
        )


def test_frame_step_runs_the_trained_network(module):
    inputs = create_example_inputs(module.spec, (320, 192), module.builtin_vectors["starry-night"][None])
    base, _, gate = module.create_frame_step()(*map(torch.tensor, inputs.values()))
    image, noise, layer = (convert_to_batch(inputs[name], CPU) for name in ("frame", "grain", "layer"))
    layer, vectors = layer - 128 / 255, torch.tensor(inputs["style"])
    expected, untextured = (module.network(image, vectors, noise, layers) for layers in (layer, None))
    actual = convert_to_batch(base.numpy(), CPU) + apply_gate(gate[None, None], layer)
    # The frame step samples its statistics.
    assert compute_rms(*convert_to_images(torch.cat([actual, expected]))) < 4
    assert compute_rms(*convert_to_images(torch.cat([untextured, expected]))) > 8
    assert torch.allclose(module.network(image, vectors, noise, 0 * layer), untextured, atol=1e-5)


def test_tuned_styles_continue_from_a_vector(module):
    torch.manual_seed(0)
    tuned, vector = TunedStyles(module.encode_style, torch.rand(2, 3, 64, 64)), module.builtin_vectors["udnie"]
    other = tuned()[0].clone()
    tuned.load_vector(1, torch.tensor(vector))
    assert torch.equal(tuned()[0], other)
    assert np.abs(tuned()[1, :-12].detach().numpy() - vector[:-12]).max() < 2e-3


def test_version1_weights_convert_and_save_in_the_current_version(scene):
    Path("converted").mkdir()
    save_weights(load_weights(VERSION1_MODEL), Path("converted"))
    for options in ({"style": "udnie"}, {"style": "great-wave", "alpha": 0.5, "match_color": True}):
        expected = Stylizer(model=VERSION1_MODEL, precision="int8", **options)(scene)
        converted = Stylizer(model=VERSION1_MODEL, backend="torch", precision="fp32", **options)(scene)
        saved = Stylizer(model="converted", precision="fp32", **options)(scene)
        assert cv2.PSNR(converted, expected) > 35 and cv2.PSNR(saved, converted) > 50


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 50, 33), (2, 3, 17, 70)])
def test_style_transfer_takes_any_size_and_is_differentiable(transfer, shape):
    content = torch.rand(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    output = transfer(content, "udnie", alpha=0.8)
    output.mean().backward()
    assert output.shape == shape and content.grad.any()


def test_style_transfer_has_a_layer_and_the_tones_of_stylizer_for_each_kind_of_style(transfer, scene, style_path):
    content, style = convert_to_batch(scene, CPU), convert_to_batch(cv2.imread(str(style_path))[..., ::-1], CPU)
    for given_style, expected_style in (
        ("starry-night", "starry-night"),
        (style_path, style_path),
        (style.requires_grad_(), style_path),
    ):
        output = transfer(content, given_style)
        pair = convert_to_images(output)[0], Stylizer(expected_style, precision="fp32")(scene)
        # A stylizer's strokes are at other positions.
        assert compute_rms(*(cv2.resize(image, (5, 3), interpolation=cv2.INTER_AREA) for image in pair)) < 10
    output.mean().backward()
    assert style.grad.any()
    noise = convert_to_batch(NoiseTransform().sample_field(*scene.shape[:2]), CPU)
    for name, has_layer in (("starry-night", True), ("roman-mosaic", False)):
        untextured = transfer.module.stylize_batch(
            content, torch.tensor(transfer.module.builtin_vectors[name])[None], noise
        )
        assert ((transfer(content, name) - untextured).std() > 0.02) == has_layer


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((np.zeros((3, 8, 8)),), "content"),
        ((torch.zeros(8, 8, 3),), "content"),
        ((torch.zeros(3, 8, 8), "udnie", 2), "alpha"),
        ((torch.zeros(3, 3, 8, 8), torch.zeros(3, 8, 8, dtype=torch.uint8)), "style"),
    ],
)
def test_style_transfer_names_a_bad_argument(transfer, arguments, name):
    with pytest.raises(BrushcamError, match=name):
        transfer(*arguments)


def test_style_transfer_can_be_copied_and_returns_content_at_zero_strength(transfer):
    content = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert torch.equal(copy.deepcopy(transfer)(content, "udnie"), transfer(content, "udnie"))
    assert torch.equal(transfer(content, "none"), content) and torch.equal(transfer(content, alpha=0), content)
