"""The names that `brushcam` exports, with the bundled weights."""

import re
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from PIL import Image

import brushcam
from brushcam import BrushcamError, Stylizer, list_styles, stylize_image
from brushcam.core.directories import create_data_directory
from brushcam.media.images.files import read_image_with_alpha
from brushcam.styles.catalog import DEFAULT_STYLE


def test_version_matches_the_cli():
    assert re.fullmatch(r"\d+\.\d+\.\d+.*", brushcam.__version__)
    assert invoke_cli("--version").stdout.split()[-1] == brushcam.__version__


def test_list_styles_returns_builtin_then_user_styles(scene):
    builtin_names = Stylizer().builtin_style_names
    assert list_styles() == builtin_names and DEFAULT_STYLE in builtin_names
    style_directory = create_data_directory() / "styles"
    style_directory.mkdir()
    Image.fromarray(scene).save(style_directory / "mine.png")
    assert list_styles() == [*builtin_names, "mine"]
    with pytest.raises(BrushcamError, match="no model at nowhere"):
        list_styles("nowhere")


def test_alpha_is_kept_and_hidden_colors_have_no_effect(scene):
    alpha = np.tile(np.clip(np.arange(320) * 2 - 200, 0, 255).astype(np.uint8), (192, 1))
    for hidden in (0, 255):
        Image.fromarray(np.dstack([np.where(alpha[..., None], scene, np.uint8(hidden)), alpha])).save("in.png")
        stylize_image("in.png", f"{hidden}.png")
    first, second = (read_image_with_alpha(Path(f"{hidden}.png")) for hidden in (0, 255))
    assert np.array_equal(first, second) and np.array_equal(first[..., 3], alpha)
    with pytest.raises(BrushcamError, match="transparency"):
        stylize_image("in.png", "out.jpg")


def test_style_ignores_exif_rotation_and_opaque_alpha(scene):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(scene).transpose(Image.Transpose.ROTATE_90).convert("RGBA").save("rotated.png", exif=exif)
    assert np.array_equal(Stylizer("rotated.png").style.vector, Stylizer(scene).style.vector)
