"""Rendering the demo scene to a file."""

from collections.abc import Callable, Generator
from contextlib import closing
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from brushcam.core.cancellation import CancellationToken
from brushcam.core.files import write_atomically
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.live.sources import DemoSource, generate_demo_frames
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk
from brushcam.pipeline.runner import FrameLoop

DEMO_SIZE = (1280, 720)
DEMO_FRAME_RATE = 25
_SECONDS_PER_STYLE = 2


class _DemoClip(NamedTuple):
    """The first frames of the scene, unpaced."""

    frame_count: int
    name: str = DemoSource.name

    def read_chunks(self) -> Generator[Chunk]:
        yield from map(Chunk, islice(generate_demo_frames(DEMO_SIZE, DEMO_FRAME_RATE), self.frame_count))


def render_demo(
    output_path: Path,
    stylizer: Stylizer,
    frame_count: int,
    *,
    cycle_styles: bool = False,
    overwrite: bool = False,
    token: CancellationToken | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> None:
    """Write 1280x720 at 25 fps. Raises `BrushcamError`, which is a `CancelledError` if `token` is cancelled.

    With `cycle_styles`, the stylizer's style is followed by the other built-in styles, for two seconds each.
    `on_frame` is called on a background thread for each frame.
    """
    style_names = cycle(dict.fromkeys([stylizer.style.name, *stylizer.builtin_style_names]))

    def prepare_frame(frame: Frame) -> None:
        if cycle_styles and frame.timestamp % _SECONDS_PER_STYLE == 0:
            stylizer.set_style(next(style_names))
        on_frame()

    with (
        write_atomically(output_path, overwrite) as temporary_path,
        closing(VideoWriter(temporary_path, str(output_path), DEMO_SIZE, Fraction(DEMO_FRAME_RATE))) as writer,
        FrameLoop(_DemoClip(frame_count), stylizer, [writer], token=token, on_submit=prepare_frame) as loop,
    ):
        loop.run_to_end()
