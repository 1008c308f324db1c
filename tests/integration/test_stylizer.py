import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
from helpers import compute_rms

from brushcam import BrushcamError, Stylizer
from brushcam.imaging.scene import draw_scene
from brushcam.styles.catalog import WORKS

STYLE = "starry-night"


def test_strength_rises_smoothly_from_the_source(scene):
    results = [Stylizer(STYLE, alpha=alpha)(scene) for alpha in np.linspace(0, 1, 11)]
    distances = [compute_rms(result, scene) for result in results]
    assert distances[0] == 0 and distances == sorted(distances)
    assert max(compute_rms(a, b) for a, b in pairwise(results)) < 0.25 * distances[-1]


def test_strength_interpolates_features_instead_of_pixels(scene):
    assert compute_rms(Stylizer(STYLE, alpha=0.5)(scene), (Stylizer(STYLE)(scene) / 2 + scene / 2)) > 3


@pytest.mark.parametrize("color", [(200, 60, 40), (40, 90, 200)])
def test_output_has_the_style_colors_and_the_content_structure(scene, color):
    style_image = (cv2.cvtColor(draw_scene(0, (256, 256)), cv2.COLOR_RGB2GRAY)[..., None] / 255 * color).astype(
        np.uint8
    )
    output = Stylizer(style_image)(scene)
    assert output.mean((0, 1)) == pytest.approx(style_image.mean((0, 1)), abs=20)
    thumbnails = (cv2.resize(image.mean(2), (20, 12), interpolation=cv2.INTER_AREA) for image in (output, scene))
    assert np.corrcoef(*map(np.ravel, thumbnails))[0, 1] > 0.7


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (40, 40)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_flat_and_tiny_style_images_give_low_contrast_at_their_level(scene, shape, level):
    output = Stylizer(np.full(shape, level, np.uint8))(scene)
    assert abs(output.mean() - level) < 15 and 0.3 < output.std() < 15


def test_builtin_styles_are_in_the_catalog_and_distinct(scene):
    assert set(Stylizer(STYLE).builtin_style_names) == set(WORKS)
    stylizer, results = Stylizer(STYLE, steady=0), []
    for name in WORKS:
        stylizer.style = name
        results.append(stylizer(scene))
    assert min(compute_rms(a, b) for index, a in enumerate(results) for b in results[:index]) > 12


def test_large_frames_keep_their_stroke_size_and_regain_fine_detail(scene):
    large = cv2.resize(scene, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    large[::2, :200] = cv2.add(large[::2, :200], (40, 40, 40, 0))
    output = Stylizer(STYLE, size=192)(large)
    small = Stylizer(STYLE)(cv2.resize(large, (320, 192), interpolation=cv2.INTER_AREA))
    assert compute_rms(cv2.resize(output, (320, 192), interpolation=cv2.INTER_AREA), small) < 10
    assert output[::2, :200].mean() - output[1::2, :200].mean() > 15


@pytest.mark.parametrize(
    ("backend", "precision", "min_psnr"),
    [("torch", "fp32", 60), ("torch", "fp16", 45), ("torch", "bf16", 35), ("onnx", "fp16", 45), ("onnx", "int8", 35)],
)
def test_backends_and_precisions_agree(scene, style_path, backend, precision, min_psnr):
    reference = Stylizer(style_path, precision="fp32", steady=0)
    stylizer = Stylizer(style_path, backend=backend, precision=precision, steady=0)
    for frame in (scene, np.full_like(scene, 255)):
        assert cv2.PSNR(stylizer(frame), reference(frame)) > min_psnr


def test_sessions_with_fixed_shapes_give_the_same_stream(scene):
    general, fixed = Stylizer(STYLE, device="cpu", precision="fp32"), Stylizer(STYLE, device="cpu", precision="fp32")
    fixed.model._session = None  # as on Core ML and DirectML
    for frame in (scene, scene[::-1], scene[:64], scene[:64, ::-1]):
        assert cv2.PSNR(fixed(frame), general(frame)) > 60  # constant shapes allow other fusions


def test_fp16_does_not_overflow_on_a_flat_4k_frame():
    frame = np.full((2160, 3840, 3), 255, np.uint8)
    expected = Stylizer(STYLE, size=2160, device="cpu", precision="fp32")(frame)
    for backend in ("onnx", "torch"):
        actual = Stylizer(STYLE, size=2160, device="cpu", backend=backend, precision="fp16")(frame)
        assert cv2.PSNR(actual, expected) > 35, backend


def test_default_path_imports_no_torch_and_disables_telemetry(style_path):
    program = (
        "import brushcam, os, sys; brushcam.stylize_image('painting.png', 'out.png', 'painting.png');"
        "print({'torch', 'huggingface_hub', 'onnx'} & set(sys.modules), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set() 1\n"


def test_missing_model_is_rejected():
    with pytest.raises(BrushcamError, match="no model at nowhere"):
        Stylizer(model="nowhere")
