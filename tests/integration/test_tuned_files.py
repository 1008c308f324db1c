import shutil
import subprocess
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import compute_rms
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError, Stylizer
from brushcam.core.directories import get_data_directory
from brushcam.imaging.scene import draw_scene

# Written by 0.1.0 with --revision, less its fp32 and fp16 graphs. The PNG beside it is its output in that release.
VERSION1_FILE = Path(__file__).parents[1] / "files/version-1.brush"


@pytest.fixture(scope="module")
def tuned():
    return Stylizer(VERSION1_FILE, device="cpu").style


def test_version1_file_runs_as_it_did_without_torch():
    Image.fromarray(draw_scene(1.0, (160, 96))).save("in.png")
    script = f"import brushcam, sys; brushcam.stylize_image('in.png', 'out.png', {str(VERSION1_FILE)!r}, device='cpu');"
    subprocess.run([sys.executable, "-c", script + "assert 'torch' not in sys.modules"], check=True)
    assert compute_rms(np.array(Image.open("out.png")), np.array(Image.open(VERSION1_FILE.with_suffix(".png")))) < 6


def test_strength_and_masks_work(tuned, scene):
    changes = [compute_rms(Stylizer(tuned, alpha=alpha)(scene), scene) for alpha in (0, 0.1, 0.3, 0.6, 1)]
    assert changes[0] == 0 and changes == sorted(changes)
    mask = np.tile(np.arange(320) < 160, (192, 1))
    alone, beside = Stylizer(tuned, mask=mask)(scene), Stylizer([tuned, "udnie"], mask=mask)(scene)
    assert np.array_equal(alone[:, 180:], scene[:, 180:]) and np.array_equal(alone[:, :140], beside[:, :140])
    assert compute_rms(beside[:, 180:], scene[:, 180:]) > 10


@given(st.integers(1, 70), st.integers(1, 70))
def test_output_has_input_size(tuned, height, width):
    assert Stylizer(tuned)(np.full((height, width, 3), 99, np.uint8)).shape == (height, width, 3)


@pytest.mark.parametrize("steady", [0, 0.7])
def test_fade_to_tuned_style_is_even(tuned, scene, steady):
    stylizer = Stylizer("udnie", steady=steady)
    frames = [stylizer(scene)]
    stylizer.fade_to(tuned)
    frames += [stylizer(scene) for _ in range(11)]
    assert compute_rms(frames[-1], Stylizer(tuned)(scene)) < 2
    assert max(compute_rms(a, b) for a, b in pairwise(frames)) < 0.2 * compute_rms(frames[0], frames[-1])
    if not steady:  # temporal smoothing delays a fade by about one frame
        assert compute_rms(frames[5], frames[0] / 2 + frames[-1] / 2) < 2


def test_larger_inference_size_does_not_affect_other_styles(tuned):
    frame = draw_scene(1.0, (1280, 1080))
    stylizer = Stylizer("udnie", steady=0)
    before = stylizer(frame, time=0)
    stylizer.fade_to(tuned)
    assert compute_rms(stylizer(frame, time=0.001), before) < 1
    refined = stylizer(frame, time=1)
    stylizer.fade_to("udnie")
    assert compute_rms(stylizer(frame, time=1.001), refined) < 1
    assert np.array_equal(stylizer(frame, time=2), before)
    beside = Stylizer([tuned, "udnie"], mask=np.array([[1.0, 1, 0, 0]]))(frame)
    assert (
        compute_rms(beside[:, 1000:], Stylizer(["the-kiss", "udnie"], mask=np.array([[1.0, 1, 0, 0]]))(frame)[:, 1000:])
        < 2
    )


def test_fade_to_lower_strength_is_even(tuned, scene):
    stylizer = Stylizer(tuned)
    frames = [stylizer(scene)]
    stylizer.fade_to([tuned, "none"], [1, 2])
    frames += [stylizer(scene) for _ in range(11)]
    assert max(compute_rms(a, b) for a, b in pairwise(frames)) < 0.3 * compute_rms(frames[0], frames[-1])


def test_color_matching_keeps_a_gray_scene_gray(tuned, scene):
    stylized = Stylizer(tuned, match_color=True)(scene[..., [1, 1, 1]].copy())
    assert np.ptp(stylized, axis=2).mean() < 4


def test_user_style_name_prefers_tuned_file(tuned, scene):
    directory = get_data_directory() / "styles"
    directory.mkdir(parents=True)
    shutil.copy(VERSION1_FILE, directory / "mine.brush")
    Image.fromarray(scene).save(directory / "mine.png")  # the image that it came from
    assert np.array_equal(Stylizer("mine", device="cpu")(scene), Stylizer(tuned)(scene))


@pytest.mark.parametrize("weights", [None, [3, 1]])
def test_blend_with_another_model_mixes_pixels(tuned, scene, weights):
    expected = np.average([Stylizer(style)(scene) for style in ("udnie", tuned)], 0, weights)
    assert compute_rms(Stylizer(["udnie", tuned], weights=weights)(scene), expected) < 1


def test_damaged_and_newer_files_are_named():
    content = VERSION1_FILE.read_bytes()
    for damaged in (b"", content[:3], content[:100_000], content[:50_000] + bytes(10) + content[50_010:]):
        Path("bad.brush").write_bytes(damaged)
        with pytest.raises(BrushcamError, match="damaged"):
            Stylizer("bad.brush")
    with zipfile.ZipFile("newer.brush", "w") as archive:
        archive.writestr("model.json", '{"version": 99}')
    with pytest.raises(BrushcamError, match="newer"):
        Stylizer("newer.brush")
