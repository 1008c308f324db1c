import tracemalloc
from fractions import Fraction
from functools import cache
from itertools import pairwise, starmap

import cv2
import numpy as np
import pytest
import torch
from helpers import compute_rms

from brushcam import Stylizer
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.engine.tracking import CameraTracker
from brushcam.imaging.scene import draw_scene
from brushcam.imaging.texture.constants import ATLAS_SIDE
from brushcam.networks.texture_layer import create_atlas

STYLE = "starry-night"
WALL = np.full((128, 192, 3), (120, 150, 200), np.uint8)
WALL[-24:] = draw_scene(1.0, (192, 128))[-24:]
WIDE_SCENE = draw_scene(1.0, (440, 240))


@cache
def open_model():
    return Stylizer(device="cpu").model


def create_stylizer(style=STYLE, **options):
    return Stylizer(style, model=open_model(), **options)


def measure_band(image, sigma=3):
    gray = image[: 3 * len(image) // 4].astype(np.float32).mean(2)
    return (gray - cv2.GaussianBlur(gray, (0, 0), sigma)).std()


def extract_layer(frame, style=STYLE, **options):
    """Return what the layer adds, on the plain part."""
    with_layer, without = (create_stylizer(style, texture=amount, **options)(frame) for amount in (1, 0))
    return (with_layer.astype(float) - without)[:96, :, :3]


def draw_pan(index):
    return WIDE_SCENE[:, 3 * index : 3 * index + 384]


def test_atlas_has_the_costs_that_training_uses():
    atlas = next(iter(create_stylizer().style.components)).atlas
    image = cv2.resize(atlas.image, (ATLAS_SIDE, ATLAS_SIDE), interpolation=cv2.INTER_AREA)
    expected, atlas = create_atlas(torch.tensor(image).permute(2, 0, 1)[None] / 255), type(atlas)(image)
    descriptors, penalties, statistics = atlas._candidates
    descriptors = np.hstack(descriptors)[:, : expected.descriptors.shape[1]]
    distances = (
        np.linalg.norm(values - values[100], axis=1) for values in (descriptors.T, expected.descriptors[0].numpy())
    )
    np.testing.assert_allclose(*distances, atol=1e-3)
    np.testing.assert_allclose(np.tile(penalties.ravel(), 2), expected.penalties[0], atol=1e-3)
    np.testing.assert_allclose(statistics, expected.color_statistics[0], atol=1e-2)
    detail = atlas.extract_detail(ATLAS_SIDE)[:, :ATLAS_SIDE] - 128.0
    assert compute_rms(detail, (255 * expected.details[0].permute(1, 2, 0).numpy()).clip(-128, 127)) < 1


def test_texture_scales_the_layer():
    none, half, full = (create_stylizer(texture=amount)(WALL) for amount in (0, 0.5, 1))
    assert 3 < compute_rms(half, none) < 0.8 * compute_rms(full, none)


@pytest.mark.parametrize("style", ["roman-mosaic", "none"])
def test_style_without_an_image_has_no_layer(style):
    assert not extract_layer(WALL, style).any()


def test_layer_is_sharp_at_the_output_size():
    large = cv2.resize(WALL, None, fx=3, fy=3)
    enlarged = cv2.resize(create_stylizer()(WALL), None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    output = create_stylizer(size=128)(large)
    assert measure_band(output, 0.8) > 1.3 * measure_band(enlarged, 0.8)
    assert cv2.PSNR(*(cv2.GaussianBlur(image, (0, 0), 6) for image in (output, enlarged))) > 30


def test_tiny_inference_size_does_not_enlarge_the_atlas_without_limit():
    stylizer = create_stylizer(size=16)
    tracemalloc.start()
    stylizer(cv2.resize(WALL, (960, 640)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 400e6


def test_layer_follows_strength_exposure_masks_and_colors():
    full = extract_layer(WALL)
    assert extract_layer(WALL, alpha=0.4).std() < 0.6 * full.std()
    assert 0.05 * full.std() < extract_layer(WALL // 6).std() < 0.5 * full.std()
    masked = extract_layer(WALL, [STYLE, "roman-mosaic"], mask=np.array([[1.0, 1, 0, 0]]).repeat(8, 1))
    assert masked[:, :70].std() > 0.6 * full.std() and masked[:, 130:].std() < 0.5
    assert np.ptp(extract_layer(WALL, preserve_color=True), axis=2).mean() < 0.5
    gray = np.dstack([WALL[..., 1]] * 3)
    assert np.ptp(extract_layer(gray, match_color=True), axis=2).mean() < 0.3 * np.ptp(full, axis=2).mean()
    assert extract_layer(np.dstack([WALL, np.tri(128, 192, 100, np.uint8) * 255]))[:, :90].std() > 0.6 * full.std()


@pytest.mark.parametrize("change", [{"style": "udnie"}, {"style": "roman-mosaic"}, {"texture": 0}])
def test_fade_has_no_jump(change):
    stylizer = create_stylizer()
    outputs = [stylizer(WALL)]
    stylizer.fade_to(**change, seconds=0.6)
    outputs += [stylizer(WALL) for _ in range(17)]
    assert max(starmap(compute_rms, pairwise(outputs))) < 0.25 * compute_rms(outputs[0], outputs[-1])
    assert compute_rms(outputs[-1], create_stylizer(**change)(WALL)) < 1


@pytest.mark.parametrize("shape", [(1, 1, 3), (40, 900, 3), (64, 64, 4)])
@pytest.mark.parametrize("is_plain", [False, True])
def test_any_style_image_keeps_the_scene(scene, shape, is_plain):
    image = np.random.default_rng(0).integers(200 * is_plain, 201, shape, np.uint8)
    output = create_stylizer(image)(scene)
    assert np.corrcoef(*(cv2.GaussianBlur(x, (0, 0), 3).mean(2).ravel() for x in (output, scene)))[0, 1] > 0.5


def test_narrow_style_image_does_not_blur_the_output():
    image = next(iter(create_stylizer().style.components)).style_image
    assert measure_band(create_stylizer(image[300:320])(WALL)) > 0.5 * measure_band(create_stylizer(image)(WALL))


def test_strokes_move_with_a_pan():
    *_, before, after = map(create_stylizer(), map(draw_pan, range(6)))
    sky = np.s_[10:80, 20:340]
    assert compute_rms(after[sky], before[:, 3:][sky]) < 0.3 * compute_rms(after[sky], before[sky])


def test_saved_state_continues_bit_for_bit():
    original, restored = (create_stylizer([STYLE, "udnie"]) for _ in range(2))
    for index in range(8):
        original(draw_pan(index))
    restored.state = StreamState.from_bytes(original.state.to_bytes())
    assert all(np.array_equal(restored(frame), original(frame)) for frame in map(draw_pan, [8, 9, 9, 9]))


def test_tracker_gives_the_sprites_of_a_stylizer_whatever_its_mask():
    stylizer, state = create_stylizer(mask=np.eye(2)), StreamState()
    for index in range(10):
        frame = Frame(draw_pan(2 * index).copy(), Fraction(index, 25))
        state = CameraTracker().track_frame(frame, create_stylizer().timeline.final_settings, state)
        expected = stylizer.submit_frame(frame)().state
    actual, expected = (item.areas[None].track.sprites for item in (state, expected))
    assert np.array_equal(actual.centers, expected.centers)
    assert np.array_equal(*(next(iter(sprites.patches.values())) for sprites in (actual, expected)))
