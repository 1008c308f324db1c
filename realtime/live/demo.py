"""Rendering the demo scene to a file."""

from collections.abc import Callable, Generator
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path

from brushcam.core.cancellation import CancellationToken
from brushcam.core.files import write_atomically
from brushcam.engine.stylizer import Stylizer
from brushcam.live.sources import DemoSource, generate_demo_frames
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk
from brushcam.pipeline.runner import FrameLoop

DEMO_SIZE = (1280, 720)
DEMO_FRAME_RATE = 25
_FRAMES_PER_STYLE = 2 * DEMO_FRAME_RATE


class _DemoClip:
    """The first frames of the scene, unpaced. It adds a style's keyframe when it is due, so no other is loaded."""

    name = DemoSource.name

    def __init__(self, frame_count: int, stylizer: Stylizer, style_names: list[str]) -> None:
        self._frame_count = frame_count
        self._stylizer = stylizer
        self._style_names = style_names

    def read_chunks(self) -> Generator[Chunk]:
        for index, frame in enumerate(islice(generate_demo_frames(DEMO_SIZE, DEMO_FRAME_RATE), self._frame_count)):
            if self._style_names and index % _FRAMES_PER_STYLE == 0:
                name = self._style_names[index // _FRAMES_PER_STYLE % len(self._style_names)]
                self._stylizer.timeline.fade_to(float(frame.timestamp), 0, style=self._stylizer.load_style(name))
            yield Chunk(frame)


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
    `on_frame` is called on a background thread after each frame is stylized.
    """
    style_names = list(dict.fromkeys([stylizer.style.name, *stylizer.builtin_style_names])) if cycle_styles else []
    source = _DemoClip(frame_count, stylizer, style_names)
    with (
        write_atomically(output_path, overwrite) as temporary_path,
        closing(VideoWriter(temporary_path, str(output_path), DEMO_SIZE, Fraction(DEMO_FRAME_RATE))) as writer,
        FrameLoop(source, stylizer, [writer], token=token, on_stylized=lambda *_: on_frame()) as loop,
    ):
        loop.run_to_end()
