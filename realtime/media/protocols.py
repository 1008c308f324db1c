"""The interfaces at the two ends of the frame loop. To add an input or an output, implement one of them."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Protocol

import av

from brushcam.core.frame import Frame


@dataclass(frozen=True)
class Chunk:
    """A frame, if there is one, and the audio and subtitle packets that precede it, on one timeline."""

    frame: Frame | None = None
    packets: list[av.Packet] = field(default_factory=list)
    source_frame: Frame | None = None  # `frame` before stylization; set by the frame loop
    state: Any = None  # the `StreamState` after `frame`; set by the frame loop
    capture_time: float = 0.0  # seconds on the frame loop's `Clock` when the source yielded it; set by the frame loop


class MediaSource(Protocol):
    @property
    def name(self) -> str:
        """What messages call the source."""

    def read_chunks(self) -> Generator[Chunk]:
        """Yield frames with increasing timestamps. Raises `BrushcamError` if the input fails.

        A read may block indefinitely. Closing the generator releases whatever it opened.
        """


class MediaSink(Protocol):
    def write(self, chunk: Chunk) -> None:
        """Consume `chunk` without modifying its frame. Raises `BrushcamError` if the output fails.

        A sink accepts a chunk with no frame and a change of frame size, and ignores packets that it has no track for.
        """

    def close(self) -> object:
        """Finalize the output. A second call does nothing."""
