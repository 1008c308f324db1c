"""The person segmentation model's file: a local copy, or one download that is then cached."""

import hashlib
import logging
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import platformdirs

from brushcam.core.errors import BrushcamError, format_error, wrap_errors
from brushcam.core.files import write_atomically

MODEL_URL = "https://storage.googleapis.com/mediapipe-assets/selfie_segmentation.tflite?generation=1661875931201364"
MODEL_SHA256 = "8d13b7fae74af625c641226813616a2117bd6bca19eb3b75574621fc08557f27"
_MAX_BYTES = 1 << 20
_TIMEOUT_SECONDS = 15

logger = logging.getLogger(__name__)


def get_cache_path() -> Path:
    return platformdirs.user_cache_path("brushcam", appauthor=False) / "selfie_segmentation.tflite"


def read_model_file(path: Path) -> bytes:
    """Raises `BrushcamError` for any other file, which OpenCV would parse without bounds checks."""
    with wrap_errors(f"cannot read the segmentation model {path}"), path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    if hashlib.sha256(data).hexdigest() != MODEL_SHA256:
        raise BrushcamError(f"{path} is damaged, or is not the person segmentation model at {MODEL_URL}")
    return data


def fetch_model() -> bytes:
    """Return the cached model, or download it if that is missing or damaged. Raises `BrushcamError`."""
    path = get_cache_path()
    with suppress(BrushcamError):
        return read_model_file(path)
    # A warning, so that a Python program with no logging configuration also shows it.
    logger.warning("downloading the person segmentation model (249 KB, Apache-2.0) from %s to %s", MODEL_URL, path)
    return cache_model(_download_model())


def cache_model(data: bytes) -> bytes:
    """Store and return a verified model. A failure is only logged."""
    path = get_cache_path()
    try:
        with wrap_errors(f"cannot create {path.parent}"):
            path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path, overwrite=True) as temporary_path:
            temporary_path.write_bytes(data)
    except BrushcamError as error:
        logger.warning("the person segmentation model is not cached: %s", error)
    return data


def _download_model() -> bytes:
    try:
        with urlopen(MODEL_URL, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read(_MAX_BYTES)
        if hashlib.sha256(data).hexdigest() != MODEL_SHA256:
            raise ValueError("the response has the wrong SHA-256")
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, OSError) else error
        raise BrushcamError(
            f"cannot download the person segmentation model from {MODEL_URL} ({format_error(cause)}): "
            "run once with network access, or give a local copy as segmenter",
            "segmenter",
        ) from cause
    return data
