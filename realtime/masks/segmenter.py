"""`PersonSegmenter`: MediaPipe Selfie Segmentation, on OpenCV."""

import threading
from pathlib import Path

import cv2
import numpy as np

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import PathLike, expand_path
from brushcam.core.validation import check_path
from brushcam.masks.model_file import fetch_model, read_model_file

INPUT_SIZE = (256, 256)


class PersonSegmenter:
    """`path` is a local copy of the model, and is checked at once. Without it, `load_model` may download the model."""

    def __init__(self, path: PathLike | None = None) -> None:
        self.files: tuple[Path, ...] = ()
        self._model_bytes: bytes | None = None
        if path is not None:
            check_path("segmenter", path)
            self.files = (expand_path(path),)
            self._model_bytes = read_model_file(*self.files)
        self._network: cv2.dnn.Net | None = None
        self._load_lock = threading.Lock()

    def load_model(self) -> bytes:
        """Return the model's file. Only the first successful call does any work. Raises `BrushcamError`."""
        with self._load_lock:
            self._model_bytes = self._model_bytes or fetch_model()
            if self._network is None:
                with wrap_errors("cannot open the person segmentation model", cv2.error):
                    self._network = cv2.dnn.readNetFromTFLite(np.frombuffer(self._model_bytes, np.uint8))
            return self._model_bytes

    def segment_image(self, image: np.ndarray) -> np.ndarray:
        """Return each pixel's float32 probability of a person. `image` is uint8 RGB of `INPUT_SIZE`.

        Call `load_model` first. Raises `BrushcamError`.
        """
        assert self._network is not None
        with wrap_errors("person segmentation failed", cv2.error):
            self._network.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
            probabilities = self._network.forward().reshape(INPUT_SIZE)
        if not np.isfinite(probabilities).all():
            raise BrushcamError("person segmentation failed: its output is not finite")
        return probabilities
