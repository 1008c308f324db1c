"""`PersonSegmenter`: MediaPipe Selfie Segmentation, on OpenCV."""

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
        self.model_bytes: bytes | None = None
        if path is not None:
            check_path("segmenter", path)
            self.files = (expand_path(path),)
            self.model_bytes = read_model_file(*self.files)
        self._network: cv2.dnn.Net | None = None

    def load_model(self, data: bytes | None = None) -> bytes:
        """Return the model's file, which may be given as `data`. It is opened only once. Raises `BrushcamError`."""
        data = self.model_bytes = self.model_bytes or data or fetch_model()
        if self._network is None:
            with wrap_errors("cannot open the person segmentation model", cv2.error):
                self._network = cv2.dnn.readNetFromTFLite(np.frombuffer(data, np.uint8))
        return data

    def segment_image(self, image: np.ndarray) -> np.ndarray:
        """Return each pixel's float32 probability of a person. `image` is uint8 RGB of `INPUT_SIZE`.

        Call `load_model` first. Raises `BrushcamError`.
        """
        network = self._network  # another thread may still be loading its own
        assert network is not None
        with wrap_errors("person segmentation failed", cv2.error):
            network.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
            probabilities = network.forward().reshape(INPUT_SIZE)
        if not np.isfinite(probabilities).all():
            raise BrushcamError("person segmentation failed: its output is not finite")
        return probabilities
