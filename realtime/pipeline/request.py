"""`VideoRequest`: the validated arguments of `stylize_video`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brushcam.core.files import PIPE, PathLike, get_input_file, get_local_path
from brushcam.core.frame import Frame
from brushcam.core.times import Time
from brushcam.engine.stylizer import Stylizer
from brushcam.media.formats import CONTAINERS, Codec
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.pipeline.cycle import Cycle
from brushcam.pipeline.output_size import OutputSize


@dataclass(frozen=True)
class VideoRequest:
    source: PathLike
    output: PathLike
    overwrite: bool
    resume: bool
    codec: Codec | None
    quality: int
    start: Time
    duration: Time | None
    fps: float | None
    keep_location: bool
    cycle: Cycle | None
    fade: Time | None
    compare: bool
    mirror: bool
    output_size: OutputSize | None
    matte: PathLike | None
    copies_tracks: bool = True  # the audio and the subtitles

    @property
    def has_file_source(self) -> bool:
        path = get_local_path(self.source)
        return bool(path and (path.is_file() or parse_pattern(path)))

    def list_inputs(self, stylizer: Stylizer) -> list[Path | int | None]:
        """Return the files that must not be replaced."""
        pattern = parse_pattern(self.source)
        return [get_input_file(self.source), *stylizer.files, *(pattern.find_files().values() if pattern else ())]

    def get_unsupported_reason(self) -> str | None:
        """Return the input or output that does not support checkpoints, as a noun phrase, or None."""
        if not self.has_file_source:
            return "input from a pipe or a URL"
        if self.output == PIPE:
            return "standard output"
        if not parse_pattern(self.output) and CONTAINERS[Path(self.output).suffix.lower()].is_animation:
            return "a GIF or WebP output"
        return None

    def compose_frame(self, source_frame: Frame, frame: Frame) -> Frame:
        """Return the frame to encode: `frame` with `mirror` and `compare` applied."""
        if not self.compare:
            return frame.mirror() if self.mirror else frame
        halves = [(half.mirror() if self.mirror else half).to_array() for half in (source_frame, frame)]
        return Frame.from_array(np.hstack(halves), frame.timestamp, frame.duration)
