"""Reading and framing the images that training takes. Importing this needs no torch."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from brushcam.core.errors import BrushcamError
from brushcam.media.images.files import read_image
from brushcam.models.vectors import MAX_STYLE_IMAGE_SIDE
from brushcam.styles.style import STYLE_IMAGE_SIDE, prepare_style_image

type ImageSource = Path | np.ndarray

logger = logging.getLogger(__name__)


def load_image(source: ImageSource, min_short_edge: int) -> np.ndarray | None:
    """Return None, with a warning, for a file that cannot be decoded."""
    try:
        return read_image(source, min_short_edge=min_short_edge) if isinstance(source, Path) else source
    except BrushcamError as error:
        _warn_once(f"skipping an image: {error}")
        return None


def create_unreadable_error(sources: Sequence[ImageSource]) -> BrushcamError:
    return BrushcamError(f"no image in {Path(str(sources[0])).parent} can be decoded")


def create_atlas_image(image: np.ndarray, crop: Sequence[float] | None = None, tile_count: int = 1) -> np.ndarray:
    """Return a built-in style's square image, at the resolution of `image`. builtin_styles.toml explains the rest."""
    x, y, scale = crop or (0.5, 0.5, 1.0)
    crop_side = max(1, round(scale * min(image.shape[:2])))
    top, left = int(y * (image.shape[0] - crop_side)), int(x * (image.shape[1] - crop_side))
    side = int(np.clip(crop_side * tile_count, STYLE_IMAGE_SIDE, MAX_STYLE_IMAGE_SIDE))
    tile = prepare_style_image(image[top : top + crop_side, left : left + crop_side], side // tile_count)
    padding = 0, side - len(tile)
    return np.pad(tile, (padding, padding, (0, 0)), "symmetric")


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
