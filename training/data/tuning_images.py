"""The content images for tuning: a few that scikit-image installs, and the user's own."""

from contextlib import suppress
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from brushcam.core.errors import BrushcamError, require_extra
from brushcam.imaging.resize import compute_inference_size, get_size, resize_image
from brushcam.imaging.scene import draw_scene
from brushcam.media.images.files import IMAGE_SUFFIXES, list_images, read_image
from brushcam.media.reader import VideoReader
from brushcam.styles.style import STYLE_IMAGE_SIDE
from brushcam.training.data.sources import create_unreadable_error, load_image

PORTRAIT_NAME = "astronaut.png"
_INSTALLED_NAMES = (PORTRAIT_NAME, "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png")
_MAX_IMAGE_COUNT = 48
_MAX_SHORT_EDGE = 1080
_CROPS_PER_IMAGE = 4


def read_installed_image(name: str) -> np.ndarray:
    with require_extra("torch", "tuning"):
        return read_image(Path(str(files("skimage") / "data" / name)))


def read_user_images(source: Path) -> list[np.ndarray]:
    """Return images spread evenly over a directory or a clip."""
    if source.suffix.lower() in IMAGE_SUFFIXES and not source.is_dir():
        return [_limit_size(read_image(source, _MAX_SHORT_EDGE))]
    if source.is_dir():
        paths = list_images(source)
        stride = -(-len(paths) // _MAX_IMAGE_COUNT)
        loaded = (load_image(path, _MAX_SHORT_EDGE) for path in paths[::stride])
        if images := [_limit_size(image) for image in loaded if image is not None]:
            return images
        raise create_unreadable_error(paths)
    with VideoReader(source) as reader:
        images, seconds = [next(reader.read_frames()).image], reader.expected_seconds or 0
    for start in np.linspace(0, seconds, min(_MAX_IMAGE_COUNT // 2, int(2 * seconds)), endpoint=False)[1:].tolist():
        with suppress(BrushcamError), VideoReader(source, start=start) as reader:  # the stated duration may be wrong
            images.append(next(reader.read_frames()).image)
    return list(map(_limit_size, images))


def list_tuning_contents(user_images: list[np.ndarray]) -> list[np.ndarray]:
    """Return squares at the images' own scale. The installed ones are varied to go further; the user's are half."""
    installed = [*map(read_installed_image, _INSTALLED_NAMES), draw_scene(0, (854, 480))]
    varied = [np.rot90(np.roll(image, turns, 2), turns) for image in installed for turns in (0, 0, 1, 2)]
    generator, squares = np.random.default_rng(0), []
    for image in [*varied, *islice(cycle(user_images), max(len(varied), len(user_images)))]:
        side = min(*image.shape[:2], STYLE_IMAGE_SIDE)
        for top, left in generator.integers(np.subtract(image.shape[:2], side - 1), size=(_CROPS_PER_IMAGE, 2)):
            squares.append(np.ascontiguousarray(image[top : top + side, left : left + side]))
    return squares


def _limit_size(image: np.ndarray) -> np.ndarray:
    return resize_image(image, compute_inference_size(get_size(image), None, _MAX_SHORT_EDGE))
