"""The frame path against recorded outputs, on version 1 weights so that new weights do not change them."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from brushcam import Stylizer
from brushcam.imaging.scene import draw_scene

FILES = Path(__file__).parents[1] / "files"
WIDTH, HEIGHT = 160, 96
HALVES = np.array([[1.0, 1, 0, 0]])
CASES = {
    "default": {"style": "starry-night"},
    "blend": {"style": ["udnie", "the-kiss", "none"], "weights": [3, 2, 1], "alpha": 0.8, "steady": 1},
    "unsmoothed": {"style": "great-wave", "steady": 0, "size": 50},
    "regions": {"style": ["udnie", "the-kiss"], "mask": HALVES, "match_color": True},
    "faint": {"style": "udnie", "mask": HALVES, "alpha": 0.1},
    "tuned": {"style": [FILES / "version-1.brush", "udnie"], "mask": HALVES},
}


def stylize_sequence(options):
    """Return the last frames of a pan, of a fade, and of a letterboxed shot after a cut, side by side."""
    stylizer = Stylizer(model=FILES / "version-1-model", device="cpu", **options)
    pan = [draw_scene(index / 25, (WIDTH + 16, HEIGHT))[:, 2 * index : 2 * index + WIDTH] for index in range(6)]
    fade = [cv2.convertScaleAbs(pan[-1], alpha=gain) for gain in (0.9, 0.7, 0.5)]
    letterboxed = [
        np.pad(draw_scene(6 + index / 25, (WIDTH, 64))[::-1], ((16, 16), (0, 0), (0, 0))) for index in range(3)
    ]
    outputs = [stylizer(frame, index / 25) for index, frame in enumerate([*pan, *fade, *letterboxed])]
    return np.hstack(outputs[5::3])


@pytest.mark.parametrize("case", CASES)
def test_output_matches_golden_frames(case):
    expected = np.array(Image.open(FILES / "golden" / f"{case}.png"))
    assert cv2.PSNR(stylize_sequence(CASES[case]), expected) > 45  # SIMD rounding differs between processors
