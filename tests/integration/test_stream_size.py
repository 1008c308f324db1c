"""The default inference size of streams and images, and what stays the same when it is lowered."""

import os
import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
from helpers import compute_rms
from PIL import Image

from brushcam import Stylizer, stylize_image
from brushcam.imaging.scene import draw_scene

FRAME = draw_scene(1.0, (800, 720))


def extract_fine_detail(image):
    gray = image.mean(2)
    return gray - cv2.GaussianBlur(gray, (0, 0), 1)


def test_streams_run_at_540_rows_and_images_at_720():
    stream, images, files = Stylizer(), Stylizer(steady=0), Stylizer()
    stream(FRAME), images(FRAME)
    Image.fromarray(FRAME).save("in.png")
    stylize_image("in.png", "out.png", files)
    assert [stylizer.working_size[1] for stylizer in (stream, images, files)] == [540, 720, 720]


@pytest.mark.parametrize("short_edge", [240, 432])
def test_lowered_size_keeps_the_strokes_sharp_and_in_place(short_edge):
    stylizer, frame = Stylizer("starry-night"), FRAME.copy()
    frame[:400] = 215  # a wall, where the strokes are the layer's and not the network's
    outputs = [stylizer(frame)]
    stylizer.max_short_edge = short_edge
    outputs += [stylizer(frame) for _ in range(15)]
    assert stylizer.working_size[1] == short_edge
    before, after = (extract_fine_detail(output[20:150, 300:500]) for output in (outputs[0], outputs[-1]))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.9 and after.std() > 0.8 * before.std()
    assert max(compute_rms(*pair) for pair in pairwise(outputs)) < 0.6 * compute_rms(outputs[0], outputs[-1])


def test_sensor_noise_does_not_return_with_the_sources_detail():
    stylizer, generator = Stylizer(), np.random.default_rng(0)
    outputs = [stylizer(cv2.add(FRAME, generator.normal(0, 2, FRAME.shape), dtype=cv2.CV_8U)) for _ in range(4)]
    assert compute_rms(*outputs[-2:]) < 0.9


def test_commands_that_stylize_nothing_do_not_import_numba():
    command = [sys.executable, "-X", "importtime", "-m", "brushcam", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "brushcam.imaging.kernels" in imports and "numba" not in imports


def test_stream_needs_no_kernel_that_the_warmup_has_not_loaded():
    script = """
import gc, numba
from brushcam import Stylizer
from brushcam.engine.warmup import load_kernels
from brushcam.imaging.scene import draw_scene
def count_signatures():
    return sum(len(item.signatures) for item in gc.get_objects() if isinstance(item, numba.core.dispatcher.Dispatcher))
load_kernels()
expected, stylizer = count_signatures(), Stylizer(size=48, device="cpu")
for index in range(6):
    stylizer(draw_scene(index, (160, 96))[:, 3 * index :][:, :128])
assert count_signatures() == expected > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_kernel_leaves_its_arrays(tmp_path):
    script = """
import numpy as np
from brushcam import Stylizer
from brushcam.imaging.scene import draw_scene
generator, scene = np.random.default_rng(0), draw_scene(1, (900, 700))
stylizer = Stylizer(["udnie", "the-kiss"], device="cpu")
for index in range(40):
    width, height = generator.integers(1, [12, 60, 300, 600][index % 4], 2)
    stylizer.size = [None, 16, 75][index % 3] if min(width, height) > max(width, height) / 5 else None
    for x, y in (100 + generator.integers(-15, 16, (4, 2)) // (1 + index % 5)).clip(0, 100):
        stylizer(scene[y : y + height, x : x + width], mask=np.eye(2) if index % 2 else None)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
