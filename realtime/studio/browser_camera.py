"""`BrowserCameraSource`: the frames that the control page sends."""

import io
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from queue import ShutDown

import numpy as np
from PIL import Image

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.core.queues import LatestValueQueue
from brushcam.media.protocols import Chunk

_MAX_PIXELS = 4096 * 2304
_NOMINAL_FRAME_DURATION = Fraction(1, 30)


class BrowserCameraSource:
    name = "the browser's camera"
    can_reconnect = True
    has_audio = False

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._queue: LatestValueQueue[bytes] = LatestValueQueue()
        self._clock = clock

    def submit_jpeg(self, jpeg: bytes) -> None:
        """Replace any frame that has not been read. It never blocks, and does nothing after `close`."""
        with suppress(ShutDown):
            self._queue.put(jpeg)

    def close(self) -> None:
        """End `read_chunks`. Any thread may call it."""
        self._queue.shutdown(immediate=True)

    def read_chunks(self) -> Generator[Chunk]:
        with suppress(ShutDown):
            while True:
                image = self._decode_jpeg(self._queue.get())
                yield Chunk(Frame(image, Fraction(self._clock.get_time()), _NOMINAL_FRAME_DURATION))

    def _decode_jpeg(self, jpeg: bytes) -> np.ndarray:
        with wrap_errors(f"{self.name} sent an invalid frame", Exception):
            image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
            if image.width * image.height > _MAX_PIXELS:
                raise BrushcamError(f"{image.width}x{image.height} is larger than 4K")
            return np.asarray(image.convert("RGB"))
