import numpy as np
import pytest
from fakes import create_fake_stylizer
from PIL import Image


def test_path_string_array_and_pil_image_give_the_same_style(scene, style_path):
    sources = style_path, str(style_path), np.array(Image.open(style_path)), Image.open(style_path)
    first, *others = (create_fake_stylizer(source)(scene) for source in sources)
    assert all(np.array_equal(first, other) for other in others)


def test_style_image_is_encoded_once_until_its_file_changes(style_path, scene):
    stylizer = create_fake_stylizer(style_path)
    assert stylizer.load_style(style_path) is stylizer.style
    assert stylizer.model.encode_count == 1
    Image.fromarray(scene).save(style_path)
    assert not np.array_equal(stylizer.load_style(style_path).vector, stylizer.style.vector)


def test_blend_is_the_weighted_sum_of_its_vectors():
    stylizer = create_fake_stylizer(["udnie", "the-kiss"], weights=[3, 1])
    vectors = stylizer.model.manifest.builtin_vectors
    assert stylizer.style.vector == pytest.approx(0.75 * vectors["udnie"] + 0.25 * vectors["the-kiss"], abs=1e-6)


@pytest.mark.parametrize(("mask", "step_count"), [(None, 1), (np.eye(2), 2)])
def test_style_from_another_stylizer_runs_on_this_model(scene, mask, step_count):
    loader = create_fake_stylizer(["udnie", "the-kiss"])
    stylizer = create_fake_stylizer(loader.style, mask=mask)
    stylizer(scene)
    assert (loader.model.step_count, stylizer.model.step_count) == (0, step_count)
    assert stylizer.load_style(stylizer.style) is stylizer.style
