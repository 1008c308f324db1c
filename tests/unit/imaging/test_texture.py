from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brushcam.backends.device_operations import DeviceOperations
from brushcam.backends.onnx_graphs import FixedShapeGraph, get_frame_graph_path
from brushcam.imaging.flow import create_thumbnail
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.resize import scale_size
from brushcam.imaging.scene import draw_scene
from brushcam.imaging.texture.atlas import Atlas, get_patch_centers
from brushcam.imaging.texture.drawing import create_sheet, draw_sprites, place_sprites
from brushcam.imaging.texture.motion import track_points
from brushcam.imaging.texture.placement import SceneColors, advance_sprites, create_sprites
from brushcam.imaging.texture.sprites import RADIUS, SpriteNoise, compute_visibility

SIZE = (320, 192)
SCENE = SceneColors(create_thumbnail(draw_scene(1.0, SIZE)), SIZE)
SPRITES = create_sprites(SCENE)


def draw_mottling(shape, sigma, contrast):
    values = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1, shape), (0, 0), sigma)
    return (128 + contrast * values / values.std()).clip(0, 255).round().astype(np.uint8)


ATLAS = Atlas(draw_mottling((512, 512, 3), 1.5, 25))


def choose_patches(atlas, sprites, scene=SCENE):
    return atlas.choose_patches(np.full(len(sprites.seeds), -1), scene.sample_cells(sprites.centers), sprites.seeds)


PATCHES = choose_patches(ATLAS, SPRITES)


def draw_layer(sprites, patches, size=SIZE):
    sheet = create_sheet(ATLAS, SIZE, size, False, np.asarray)
    return draw_sprites(sheet, place_sprites(sheet, sprites, patches))


def measure_uncovered(sprites, size=SIZE):
    grid_size = -(-size[0] // 8), -(-size[1] // 8)
    return compute_visibility(sprites.centers / 8, sprites.opacities, RADIUS / 8, grid_size)[2].max()


@given(st.integers(1, 700), st.integers(1, 400))
def test_sprites_cover_a_frame_of_any_size(width, height):
    sprites = create_sprites(SceneColors(draw_scene(1.0, (32, 32)), (width, height)))
    assert measure_uncovered(sprites, (width, height)) < 0.35


@given(st.floats(-5, 5), st.floats(-5, 5), st.floats(-0.01, 0.01))
@settings(max_examples=6)
def test_moving_sprites_keep_the_frame_covered_and_do_not_pile_up(x, y, zoom):
    sprites = SPRITES
    for _ in range(80):
        shifts = ((sprites.centers - np.divide(SIZE, 2)) * zoom + (x, y)).astype(np.float32)
        sprites = advance_sprites(sprites, shifts, SCENE, 0.04)
        assert measure_uncovered(sprites) < 0.7
    assert len(sprites.seeds) < 3 * len(SPRITES.seeds)


def test_sprites_are_replaced_gradually_when_the_colors_change():
    sprites = replace(SPRITES, patches={"": PATCHES})
    inverted, layers = SceneColors(create_thumbnail(~draw_scene(1.0, SIZE)), SIZE), []
    for _ in range(16):
        patches = np.where(sprites.patches[""] < 0, sprites.seeds % 5000, sprites.patches[""])
        layers.append(draw_layer(sprites, patches).astype(float))
        sprites = advance_sprites(sprites, 0 * sprites.centers, inverted, 0.04)
    assert np.abs(np.diff(layers, axis=0)).mean((1, 2, 3)).max() < 0.3 * np.abs(layers[-1] - layers[0]).mean()


@given(st.floats(-9, 9), st.floats(-9, 9), st.sampled_from([1, 1.5, 4]))
@settings(max_examples=8)
def test_layer_moves_with_its_sprites_and_keeps_its_contrast(x, y, zoom):
    size = round(SIZE[0] * zoom), round(SIZE[1] * zoom)
    interior = np.s_[60:-60, 60:-60]
    before = draw_layer(SPRITES, PATCHES, size)
    after = draw_layer(replace(SPRITES, centers=SPRITES.centers + np.float32([x, y])), PATCHES, size)
    expected = cv2.warpAffine(before, np.float32([[1, 0, x * zoom], [0, 1, y * zoom]]), size, flags=cv2.INTER_CUBIC)
    assert cv2.PSNR(after[interior], expected[interior]) > 38
    assert after[interior].std() == pytest.approx(expected[interior].std(), rel=0.03)


@given(st.floats(-5, 5), st.floats(-0.02, 0.02), st.sampled_from([1, 1.5, 3]))
@settings(max_examples=5)
def test_graph_draws_the_same_layer(shift, divergence, zoom):
    sprites = SPRITES
    for _ in range(20):
        sprites = advance_sprites(sprites, (sprites.centers * divergence + shift).astype(np.float32), SCENE, 0.04)
    sheet = create_sheet(ATLAS, SIZE, scale_size(SIZE, zoom), False, np.asarray)
    placements = place_sprites(sheet, sprites, sprites.seeds % 5000)
    operations = DeviceOperations(None, lambda name, _: FixedShapeGraph(get_frame_graph_path(name), "cpu", 1), False)
    assert cv2.PSNR(operations.draw_sprites(sheet, placements), draw_sprites(sheet, placements)) > 48


def test_patches_match_the_scenes_colors():
    image = np.dstack([draw_mottling((512, 512), 1.5, 25)] * 3) // 2
    image[:, 256:] += 127
    scene = SceneColors(np.uint8([[[220] * 3] * 16 + [[30] * 3] * 16] * 32), SIZE)
    x = get_patch_centers(choose_patches(Atlas(image), SPRITES, scene))[:, 0]
    is_bright, columns = np.abs(x - 512) < 256, SPRITES.centers[:, 0]
    assert is_bright[columns < 110].all() and not is_bright[columns > 210].any()


def test_plain_wall_gets_no_patch_twice():
    wall = SceneColors(np.full((32, 32, 3), 180, np.uint8), SIZE)
    assert len(set(choose_patches(ATLAS, SPRITES, wall))) == len(PATCHES)


def test_noise_moves_with_the_sprites():
    assert np.array_equal(SpriteNoise(SPRITES).sample_field(192, 320), NoiseTransform().sample_field(192, 320))
    shifts = np.where(SPRITES.centers[:, :1] < 160, np.float32([16, 0]), np.float32(0))
    before, after = (
        SpriteNoise(item).sample_field(192, 320) for item in (SPRITES, advance_sprites(SPRITES, shifts, SCENE, 0.04))
    )
    np.testing.assert_allclose(after[:, 4:12], before[:, 2:10], atol=0.1)
    np.testing.assert_allclose(after[:, 30:], before[:, 30:], atol=0.1)


POINTS = (np.indices((10, 6)).reshape(2, -1).T * 15 + 10).astype(np.float32)


def test_sensor_noise_and_brightness_move_no_point():
    wall, generator = draw_mottling((384, 640), 8, 3), np.random.default_rng(0)
    frames = (cv2.add(wall, generator.normal(level, 5, wall.shape), dtype=cv2.CV_8U) for level in (0, 2))
    previous, current = map(create_thumbnail, frames)
    assert not track_points(previous, current, POINTS)[0].any()


def test_plain_area_follows_the_camera_but_not_a_subject():
    wide = np.full((96, 170), 128, np.uint8)
    wide[50:] = draw_mottling((46, 170), 1.5, 30)
    np.testing.assert_allclose(track_points(wide[:, 2:162], wide[:, :160], POINTS)[0], [[2, 0]] * 60, atol=0.1)
    wide[:, :60] = wide[:, 110:] = 128
    shifts, _ = track_points(wide[:, 2:162], wide[:, :160], POINTS)
    assert not shifts[POINTS[:, 0] < 40].any() and shifts[:, 0].max() == pytest.approx(2, abs=0.2)
