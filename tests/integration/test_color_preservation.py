import cv2
import numpy as np
import pytest
from helpers import compute_rms

from brushcam import Stylizer
from brushcam.benchmarks.flicker import measure_still_flicker

FACE, SUIT = np.s_[40:80, 96:128], np.s_[150:200, 50:110]  # of `portrait`


def split_luma(image):
    converted = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    return converted[..., 0], converted[..., 1:]


@pytest.mark.parametrize("options", [{"style": "starry-night"}, {"style": "udnie", "size": 128, "match_color": True}])
def test_chroma_and_mean_brightness_are_those_of_the_source(portrait, options):
    luma, chroma = split_luma(Stylizer(**options, preserve_color=True)(portrait))
    source_luma, source_chroma = split_luma(portrait)
    assert compute_rms(chroma, source_chroma) < 3  # clipping is the only cause
    assert luma.mean() == pytest.approx(source_luma.mean(), abs=4)
    assert [luma[part].mean() for part in (FACE, SUIT)] == pytest.approx(
        [source_luma[part].mean() for part in (FACE, SUIT)], abs=15
    )
    assert compute_rms(luma, source_luma) > 15


def test_each_region_keeps_its_own_brightness(scene, half_mask):
    output = Stylizer(["starry-night", "great-wave"], mask=half_mask, preserve_color=True)(scene)
    for half in (np.s_[:, :160], np.s_[:, 160:]):
        assert output[half].mean((0, 1)) == pytest.approx(scene[half].mean((0, 1)), abs=6)


def test_protected_region_is_unchanged(scene, half_mask):
    assert np.array_equal(Stylizer(mask=half_mask, preserve_color=True)(scene)[:, 180:], scene[:, 180:])


def test_color_preservation_does_not_flicker(scene):
    source_flicker = measure_still_flicker(Stylizer(alpha=0), scene)  # the source's chroma brings its noise
    assert measure_still_flicker(Stylizer("starry-night", preserve_color=True), scene) < source_flicker
