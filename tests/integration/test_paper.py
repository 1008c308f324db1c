"""The paper's model against the paper's formulas, worked in NumPy around the bare encoder and decoder."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file

from brushcam import BrushcamError, Stylizer
from brushcam.benchmarks.flicker import measure_still_flicker
from brushcam.imaging.scene import draw_scene
from brushcam.models.directory import resolve_model_directory
from brushcam.networks.loading import load_weights
from brushcam.networks.paper.network import PaperNetwork, Variant
from brushcam.networks.paper.norms import ACTIVATIONS

FRAME = draw_scene(1.0, (160, 96))
STYLE_SIDE = 128  # as in `small_style_images`
STYLE_IMAGES = [np.roll(draw_scene(index, (STYLE_SIDE,) * 2), index, 2) // index + 30 * (index - 1) for index in (1, 2)]


@pytest.fixture(scope="module")
def network():
    return load_weights("paper").network.requires_grad_(False)


@pytest.fixture(scope="module")
def features(network):
    return [encode_image(network, image) for image in (FRAME, *STYLE_IMAGES)]


@pytest.fixture(scope="module")
def shared_stylizer():
    return Stylizer(model="paper", precision="fp32", device="cpu")


@pytest.fixture
def stylizer(shared_stylizer, small_style_images):
    shared_stylizer.reset()
    shared_stylizer.alpha, shared_stylizer.match_color, shared_stylizer.style = 1, False, STYLE_IMAGES[0]
    return shared_stylizer


def encode_image(network, image):
    return network.encoder(torch.tensor(image).permute(2, 0, 1)[None] / 255)[0].numpy()


def decode_features(network, target):
    return network.decoder(torch.tensor(target).float()[None])[0].clamp(0, 1).permute(1, 2, 0).numpy() * 255


def apply_adain(content, style):
    (mean, std), (own_mean, own_std) = (
        (x.mean((1, 2), keepdims=True), np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)) for x in (style, content)
    )
    return std * (content - own_mean) / own_std + mean


@pytest.mark.parametrize("alpha", [0, 0.1, 0.6, 1])
def test_strength(stylizer, network, features, alpha):
    content, style, _ = features
    stylizer.alpha = alpha
    assert (
        compute_rms(
            stylizer(FRAME), decode_features(network, (1 - alpha) * content + alpha * apply_adain(content, style))
        )
        < 0.5
    )


def test_interpolation(stylizer, network, features):
    content, first, second = features
    stylizer.set_style(STYLE_IMAGES, [3, 1])
    assert (
        compute_rms(
            stylizer(FRAME),
            decode_features(network, 0.75 * apply_adain(content, first) + 0.25 * apply_adain(content, second)),
        )
        < 0.5
    )


def test_spatial_control(stylizer, network, features):
    content, first, second = features
    stylizer.style = STYLE_IMAGES
    target = np.concatenate([apply_adain(content[..., :10], first), apply_adain(content[..., 10:], second)], 2)
    assert (
        compute_rms(stylizer(FRAME, mask=np.tile(np.arange(160) < 80, (96, 1))), decode_features(network, target)) < 1
    )


def test_color_matching(stylizer, network, features):
    def compute_color_statistics(image):
        pixels = image.reshape(-1, 3).astype(float)
        left, variances, _ = np.linalg.svd(np.cov(pixels.T))
        return pixels.mean(0), left * np.sqrt(variances) @ left.T

    (mean, root), (own_mean, own_root) = compute_color_statistics(FRAME), compute_color_statistics(STYLE_IMAGES[0])
    matched = ((STYLE_IMAGES[0] - own_mean) @ (root @ np.linalg.inv(own_root)).T + mean).clip(0, 255).round()
    expected = decode_features(network, apply_adain(features[0], encode_image(network, matched.astype(np.uint8))))
    stylizer.match_color = True
    assert compute_rms(stylizer(FRAME), expected) < 5  # a stream samples the scene's colors
    assert measure_still_flicker(stylizer, FRAME) < 2


@pytest.mark.usefixtures("small_style_images")
def test_color_matching_reencodes_only_when_the_colors_move_far(style_path, monkeypatch):
    stylizer, calls = Stylizer(style_path, model="paper", match_color=True, steady=0), []
    encode_style = stylizer.model.encode_style
    monkeypatch.setattr(stylizer.model, "encode_style", lambda image: calls.append(1) or encode_style(image))
    for frame in (FRAME // 4, FRAME // 4 + 1, FRAME, FRAME[:, ::-1], FRAME):
        last = stylizer(frame)
    assert len(calls) == 2
    stylizer.reset()
    assert compute_rms(last, stylizer(FRAME)) < 1


def test_built_in_styles_keep_colors_and_none_keeps_pixels(stylizer):
    stylizer.style, stylizer.match_color = "the-scream", True
    assert stylizer(FRAME).mean((0, 1)) == pytest.approx(FRAME.mean((0, 1)), abs=20)
    assert np.array_equal(stylizer(FRAME, mask=np.tile(np.arange(160) < 80, (96, 1)))[:, 100:], FRAME[:, 100:])


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_stays_close_even_on_a_flat_frame(stylizer, precision):
    half, stylizer.style = Stylizer("udnie", model="paper", precision=precision, device="cpu", steady=0), "udnie"
    for frame in (FRAME[:48, :64], np.full((32, 32, 3), 255, np.uint8)):
        stylizer.reset()
        assert cv2.PSNR(half(frame), stylizer(frame)) > 30


@pytest.mark.usefixtures("small_style_images")
def test_its_export_runs_on_onnx_with_every_control():
    assert_rejected(invoke_cli("demo", "--model", "paper", "--backend", "onnx"), "brushcam export")
    shutil.copytree(resolve_model_directory("fast"), "model")  # whose int8 graph must not outlive it
    result = invoke_cli("export", "--model", "paper", "-o", "model", "--overwrite")
    assert result.returncode == 0, result.stderr
    styles, mask = [STYLE_IMAGES[0], "udnie", "the-kiss"], np.tile(np.linspace(0, 1, 160), (96, 1))
    exported = Stylizer(styles, model="model", alpha=0.8, match_color=True, device="cpu")
    stylizer = Stylizer(styles, model="paper", alpha=0.8, match_color=True, precision="fp32", device="cpu")
    assert exported.running_on == "cpu, onnx, fp32"
    assert compute_rms(exported(FRAME, mask=mask), stylizer(FRAME, mask=mask)) < 1
    assert exported(FRAME[:1, :1]).shape == (1, 1, 3)


def create_sequential_state(indices, shapes):
    state = {}
    for index, (outputs, inputs, side) in zip(indices, shapes, strict=True):
        state[f"{index}.weight"] = torch.randn(outputs, inputs, side, side) * (2 / inputs / side**2) ** 0.5
        state[f"{index}.bias"] = torch.randn(outputs) / 10
    return state


@pytest.mark.usefixtures("small_style_images")
def test_the_published_pairs_layout_loads(style_path):
    torch.manual_seed(0)
    down, up = (3, 64, 64, 128, 128, 256, 256, 256, 256, 512, 512), (512, 256, 256, 256, 256, 128, 128, 64, 64, 3)
    shapes = [[(b, a, 3) for a, b in zip(widths, widths[1:], strict=False)] for widths in (down, up)]  # noqa: RUF007
    vgg = create_sequential_state((0, 2, 5, 9, 12, 16, 19, 22, 25, 29, 32), [(3, 3, 1), *shapes[0]])
    decoder = create_sequential_state((1, 5, 8, 11, 14, 18, 21, 25, 28), shapes[1])
    Path("pair").mkdir()
    torch.save(vgg, "pair/vgg_normalised.pth", _use_new_zipfile_serialization=False)
    torch.save(decoder, "pair/decoder.pth")
    network = load_weights("pair").network
    assert torch.equal(network.encoder.levels[3][0].weight, vgg["29.weight"])
    assert torch.equal(network.decoder[-1].bias, decoder["28.bias"])
    assert Stylizer(style_path, model="pair")(FRAME).shape == FRAME.shape
    with pytest.raises(BrushcamError, match="give a picture"):
        Stylizer(model="pair")


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_published_file_cannot_run_code(is_zip):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    Image.fromarray(FRAME).save("in.png")
    for name in ("vgg_normalised.pth", "decoder.pth"):
        torch.save({"0.weight": Payload()}, name, _use_new_zipfile_serialization=is_zip)
    assert_rejected(invoke_cli("image", "in.png", "--model", "."), "vgg_normalised.pth is damaged")
    assert not Path("executed").exists()


def test_concatenation_hands_the_decoder_both_feature_maps():
    torch.manual_seed(0)
    network, (image, style) = PaperNetwork(Variant(merge="concat")), torch.rand(2, 1, 3, 16, 16)
    joined = np.concatenate([network.encoder(image), network.encoder(style)], 1)
    assert torch.allclose(network(image, style), network.decoder(torch.tensor(joined)), atol=1e-5)


def compute_variance(x, axes):
    return x.var(axes, keepdims=True)


def compute_group_variance(x):
    return compute_variance(x.reshape(len(x), 32, -1), 2).repeat(x.shape[1] // 32, 1)[..., None]


FORMULAS = {
    "bn": lambda x, g, b, v: np.maximum(
        0, g * (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(compute_variance(x, (0, 2, 3)) + 1e-5) + b
    ),
    "in": lambda x, g, b, v: np.maximum(
        0, g * (x - x.mean((2, 3), keepdims=True)) / np.sqrt(compute_variance(x, (2, 3)) + 1e-5) + b
    ),
    "evonorm-s0": lambda x, g, b, v: g * x / (1 + np.exp(-v * x)) / np.sqrt(compute_group_variance(x) + 1e-5) + b,
    "evonorm-b0": lambda x, g, b, v: (
        g
        * x
        / np.maximum(
            np.sqrt(compute_variance(x, (0, 2, 3)) + 1e-3), v * x + np.sqrt(compute_variance(x, (2, 3)) + 1e-3)
        )
        + b
    ),
}


@given(st.sampled_from(list(FORMULAS)), st.integers(0, 99))
def test_each_norm_follows_its_formula(name, seed):
    rng, layer = np.random.default_rng(seed), ACTIVATIONS[name](64)
    x, learned = rng.normal(1, 2, (3, 64, 4, 5)).astype(np.float32), rng.normal(0, 1, (3, 64, 1, 1))
    for parameter, values in zip(layer.parameters(), learned, strict=False):
        parameter.data.copy_(torch.tensor(values).reshape(parameter.shape))
    assert np.allclose(layer(torch.tensor(x)).detach(), FORMULAS[name](x, *learned), atol=1e-4)


def test_evonorm_b0_uses_its_running_variance_at_inference():
    x = np.random.default_rng(0).normal(0, 2, (3, 8, 4, 5)).astype(np.float32)
    layer = ACTIVATIONS["evonorm-b0"](8)
    layer(torch.tensor(x))
    running = 0.9 + 0.1 * x.var((0, 2, 3), ddof=1, keepdims=True)
    expected = x / np.maximum(np.sqrt(running + 1e-3), x + np.sqrt(compute_variance(x, (2, 3)) + 1e-3))
    assert np.allclose(layer.eval()(torch.tensor(x)).detach(), expected, atol=1e-4)


def test_version1_weights_file_loads():
    module = load_weights("paper")
    tensors, metadata = module.get_stored()
    vectors = torch.tensor(module.builtin_vectors["udnie"])[None]
    tensors = {name: tensor.half() for name, tensor in (tensors | {"builtin_vectors": vectors}).items()}
    Path("old").mkdir()
    save_file(tensors, "old/weights.safetensors", metadata | {"version": "1", "builtin": "mine"})
    assert np.array_equal(Stylizer("mine", model="old")(FRAME), Stylizer("udnie", model="paper")(FRAME))
