import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from brushcam.imaging.texture.constants import PATCH_SIDE
from brushcam.models.directory import read_manifest
from brushcam.models.vectors import decode_style_image
from brushcam.networks.texture_layer import choose_lattice, create_atlas, draw_layers, sample_lattice
from brushcam.training.recipes.builtin_styles import read_style_settings


@pytest.fixture(scope="module")
def atlas():
    """Of noise that is dark on the left and light on the right."""
    noise = torch.rand(1, 1, 256, 256, generator=torch.Generator().manual_seed(0))
    return create_atlas((0.2 * noise + 0.8 * torch.linspace(0, 1, 256)).expand(-1, 3, -1, -1))


def test_patches_match_the_color_of_the_scene(atlas):
    contents = (torch.arange(384) >= 192).float()[:, None].expand(1, 3, -1, 96)  # dark above light
    for lattice in (choose_lattice(atlas, contents), sample_lattice(atlas, contents)):
        lefts = atlas.origins[lattice.choices[0], 1]
        assert lefts[:3].mean() < 40 and lefts[-3:].mean() > 120


@given(st.integers(0, 99))
def test_center_of_a_top_disc_is_a_copy_of_its_patch(atlas, seed):
    torch.manual_seed(seed)
    contents = torch.rand(1, 3, 112, 112)
    lattice = sample_lattice(atlas, contents)
    choice, (y, x) = lattice.choices[0, 1, 1], (PATCH_SIDE - lattice.offset).tolist()
    top, left = atlas.origins[choice].int() + PATCH_SIDE // 2
    patch = atlas.details[0, :, top - 20 : top + 20, left - 20 : left + 20]
    expected = (patch if choice < len(atlas.origins) / 2 else patch.flip(2))[:, 20:, 20:]
    assert torch.allclose(draw_layers(atlas, lattice, contents)[0, :, y : y + 20, x : x + 20], expected, atol=1e-4)


def test_plain_wall_repeats_few_patches_and_is_the_same_at_a_larger_size(atlas):
    wall = torch.full((1, 3, 288, 480), 0.5)
    lattice = choose_lattice(atlas, wall)
    assert lattice.choices.flatten().bincount().max() <= 0.1 * lattice.choices.numel()
    layer, enlarged = (draw_layers(atlas, lattice, wall, size=size) for size in (None, (576, 960)))
    assert np.corrcoef(layer.flatten(), functional.avg_pool2d(enlarged, 2).flatten())[0, 1] > 0.9


def test_bundled_styles_have_an_image_unless_their_settings_exclude_it():
    manifest = read_manifest("fast")
    excluded = {name for name, settings in read_style_settings().items() if not settings.get("texture", True)}
    assert manifest.builtin_vectors.keys() - manifest.style_images.keys() == excluded
    assert excluded == {"roman-mosaic", "tiffany-window", "wood-engraving"}
    assert all(len(decode_style_image(part, name)) >= 512 for name, part in manifest.style_images.items())
