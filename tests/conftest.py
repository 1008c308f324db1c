import gc
import logging
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from fakes import FakeModel
from filelock import FileLock
from helpers import require_program
from hypothesis import settings
from PIL import Image

from brushcam import Stylizer, stylize_video
from brushcam.engine.warmup import load_kernels
from brushcam.imaging.scene import draw_scene
from brushcam.masks import model_file
from brushcam.styles.style import prepare_style_image

# torch imports Triton if it can. That crashes once a window has loaded Mesa, since each has its own LLVM.
sys.modules["triton"] = None

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


# Longest first, so that no worker is left alone with one of them at the end.
SLOW_MODULES = "training studio tuning stylizer bench workers segments docs export video_output paper resume".split()


def pytest_configure(config):
    """Share the cores among the xdist workers, which inherit this environment, as do their subprocesses."""
    if worker_count := len(config.getoption("tx", [])):
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ[name] = str(max(1, os.process_cpu_count() // worker_count))


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOW_MODULES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # otherwise every full collection traverses the imported libraries


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    """With pytest's capture handlers on this logger, torch records a stack trace for each symbolic expression."""
    logging.getLogger("torch.__trace").handlers.clear()


@pytest.fixture(scope="session", autouse=True)
def _compile_kernels():
    """So that no command prints that it compiles, or exceeds a timeout meanwhile."""
    load_kernels()


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(model_file, "MODEL_URL", (tmp_path / "missing.tflite").as_uri())  # no test uses the real one


@pytest.fixture(scope="session")
def scene():
    return draw_scene(1.0, (320, 192))


@pytest.fixture
def style_path(tmp_path):
    Image.fromarray(draw_scene(3.0, (200, 160))[..., ::-1]).save(path := tmp_path / "painting.png")
    return path


@pytest.fixture
def small_style_images(monkeypatch):
    """Style images are encoded at 128x128, because VGG takes seconds for each at the full size."""
    monkeypatch.setattr(prepare_style_image, "__defaults__", (128,))


@pytest.fixture
def fake_model(monkeypatch):
    """The model of every `Stylizer` that this process creates during the test."""
    model = FakeModel()
    monkeypatch.setattr("brushcam.engine.stylizer.open_model", lambda *_: model)
    return model


@pytest.fixture(scope="session")
def identity_stylizer():
    return Stylizer(alpha=0)


@pytest.fixture
def render_video(identity_stylizer, tmp_path):
    """Runs the whole pipeline at strength 0, so that the output can be compared with the source."""

    def render_video(source, name="out.mp4", **options):
        stylize_video(source, tmp_path / name, identity_stylizer, **options)
        return tmp_path / name

    return render_video


@pytest.fixture
def display(monkeypatch):
    require_program("Xvfb")
    require_program("xdotool")
    read_fd, write_fd = os.pipe()
    command = ["Xvfb", "-displayfd", str(write_fd), "-screen", "0", "1024x768x24", "-nolisten", "tcp", "-noreset"]
    with (
        subprocess.Popen(command, pass_fds=[write_fd], stderr=subprocess.DEVNULL) as server,
        os.fdopen(read_fd) as display_pipe,
    ):
        os.close(write_fd)
        monkeypatch.setenv("DISPLAY", f":{display_pipe.readline().strip()}")
        yield
        server.terminate()


@pytest.fixture
def half_mask(scene):
    """White on the left half of `scene`."""
    mask = np.zeros(scene.shape[:2], np.uint8)
    mask[:, :160] = 255
    return mask


@pytest.fixture(scope="session")
def segmenter_path(pytestconfig, tmp_path_factory):
    """The person segmentation model, from its makers' npm package."""
    path = pytestconfig.cache.mkdir("segmenter") / "selfie_segmentation.tflite"
    with FileLock(path.with_suffix(".lock")):  # xdist workers share the cache
        if not path.exists():
            require_program("npm")
            directory = tmp_path_factory.mktemp("npm")
            command = [shutil.which("npm"), "pack", "@mediapipe/selfie_segmentation@0.1.1675465747"]
            subprocess.run(command, cwd=directory, check=True, capture_output=True)
            with tarfile.open(next(directory.glob("*.tgz"))) as archive:
                path.write_bytes(archive.extractfile(f"package/{path.name}").read())
    return path


@pytest.fixture
def cached_segmenter(segmenter_path, tmp_path_factory, monkeypatch):
    """Puts the model in a new cache directory, so that neither this process nor its children download it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    model_file.get_cache_path().parent.mkdir()
    shutil.copy(segmenter_path, model_file.get_cache_path())


@pytest.fixture(scope="session")
def portrait():
    """NASA's public-domain photo of Eileen Collins, 256x256. Her face is around row 60 and column 112."""
    from skimage.data import astronaut

    return np.array(Image.fromarray(astronaut()).reduce(2))
