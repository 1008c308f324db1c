"""A clock, a source and a sink that do no I/O."""

from fractions import Fraction

import numpy as np

from brushcam.core.frame import Frame
from brushcam.media.protocols import Chunk


class FakeClock:
    """Advances only when it sleeps."""

    def __init__(self, time=0.0):
        self.time = time

    def get_time(self):
        return self.time

    def sleep(self, seconds):
        self.time += max(0, seconds)


def create_chunk(index, size=(64, 48), packets=()):
    """Frame `index` of a 25 fps stream of noise."""
    image = np.random.default_rng(index).integers(0, 256, (size[1], size[0], 3), np.uint8)
    return Chunk(Frame(image, Fraction(index, 25), Fraction(1, 25)), list(packets))


class FakeSource:
    name = "the fake source"

    def __init__(self, chunks):
        self._chunks = chunks
        self.is_closed = False

    def read_chunks(self):
        try:
            yield from self._chunks
        finally:
            self.is_closed = True


class FakeSink:
    def __init__(self):
        self.chunks = []
        self.is_closed = False

    def write(self, chunk):
        self.chunks.append(chunk)

    def close(self):
        self.is_closed = True
