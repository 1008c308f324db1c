"""From an image or an array to a mask's levels: HxW uint8, where 255 is the first region."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from brushcam.core.errors import InvalidArgumentError
from brushcam.media.images.files import read_image_with_alpha, to_array

_MIN_OPAQUE_ALPHA = 224  # a stray brush stroke or a lossy codec leaves this much
_MAX_GRAY_CHROMA = 8  # the difference between a gray pixel's channels
_LABEL_FORMATS = ("PNG", "TIFF", "GIF", "BMP")
_MAX_LABEL_COUNT = 64  # a palette with more is a quantized photo's


def read_levels(path: Path) -> np.ndarray:
    """Raises `BrushcamError`."""
    pixels = read_image_with_alpha(path)
    with (
        suppress(OSError, Image.DecompressionBombError),
        Image.open(path, formats=_LABEL_FORMATS) as image,
    ):
        if labels := _convert_labels(image):
            pixels = to_array(labels)
    return convert_to_levels(pixels)


def convert_to_levels(source: object) -> np.ndarray:
    """Return the gray levels, or the opacity if `is_alpha_mask`. Raises `InvalidArgumentError`."""
    mask = to_array(_convert_labels(source) or source) if isinstance(source, Image.Image) else source
    if not isinstance(mask, np.ndarray):
        raise InvalidArgumentError(f"mask must be a path, an array or a PIL image, not {mask!r:.60}", "mask")
    if not mask.size or mask.ndim < 2 or mask.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InvalidArgumentError(f"a mask array must be HxW, RGB or RGBA, not of shape {mask.shape}", "mask")
    # Segmenters return zeros and ones. A probability near 0 also rounds to level 1, and must stay there.
    is_probability = mask.dtype.kind == "f" or (isinstance(source, Image.Image) and source.mode == "F")
    if mask.dtype != np.uint8:
        if mask.dtype.kind not in "biuf":
            raise InvalidArgumentError(f"a mask array must hold booleans or real numbers, not {mask.dtype}", "mask")
        if not 0 <= mask.min() <= mask.max() <= 1:
            raise InvalidArgumentError(
                f"a mask of {mask.dtype} must be in 0..1 (uint8 in 0..255), not {mask.min():g}..{mask.max():g}", "mask"
            )
        mask = cv2.convertScaleAbs(mask.astype(np.float32), alpha=255)
    if is_alpha_mask(mask):
        levels = np.ascontiguousarray(mask[..., 3])
    else:
        levels = cv2.cvtColor(mask, cv2.COLOR_RGB2GRAY) if mask.shape[2:] > (1,) else mask.reshape(mask.shape[:2])
    return levels * np.uint8(255) if levels.max() == 1 and not is_probability else levels


def is_alpha_mask(image: np.ndarray) -> bool:
    """Return whether the shape in a uint8 image is its opacity, as in a cut-out, and not its gray levels."""
    if image.shape[2:] != (4,) or image[..., 3].min() >= _MIN_OPAQUE_ALPHA:
        return False
    red, green, blue, alpha = cv2.split(image)
    is_gray = cv2.mean(cv2.max(cv2.absdiff(red, green), cv2.absdiff(green, blue)), alpha)[0] <= _MAX_GRAY_CHROMA
    return not (is_gray and cv2.meanStdDev(green, mask=alpha)[1].item() > cv2.meanStdDev(alpha)[1].item())


def _convert_labels(image: Image.Image) -> Image.Image | None:
    """Return a segmenter's label image in black and white, with label 0 in black; or None if `image` is not one."""
    if image.mode.startswith("I"):
        is_labels = np.asarray(image).max() == 1
    elif image.mode == "P" and not image.has_transparency_data and (counts := image.getcolors(_MAX_LABEL_COUNT)):
        indices = np.array(counts)[:, 1]
        palette = np.resize(np.array(image.getpalette() or [0]), (256, 3))
        # An optimizer also gives a gray mask a palette, in any order, and then its colors are what counts.
        is_colored, starts_black = np.ptp(palette[indices], axis=1).any(), not palette[0].any()
        is_labels = (is_colored or starts_black) if indices.max() <= 1 else (is_colored and starts_black)
    else:
        return None
    if not is_labels:
        return None
    labels = Image.fromarray(np.asarray(image) > 0)
    labels.info["exif"] = image.getexif().tobytes()  # for its orientation
    return labels
