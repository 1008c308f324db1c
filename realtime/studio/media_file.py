"""`MediaFile`: the video or image that is open in the studio."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import av

from brushcam.core.errors import BrushcamError, sanitize_text, wrap_errors
from brushcam.core.files import check_input
from brushcam.core.frame import Frame
from brushcam.imaging.resize import resize_image, scale_size
from brushcam.media.formats import VIDEO_SUFFIXES
from brushcam.media.images.animation import is_animation
from brushcam.media.images.files import IMAGE_SUFFIXES, flatten_alpha, read_image
from brushcam.media.reader import VideoReader
from brushcam.media.timeline import to_fraction
from brushcam.pipeline.preview import read_frame_at

MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES)
_MAX_PREVIEW_SHORT_EDGE = 1080
_END_MARGIN_SECONDS = 0.02


@dataclass(frozen=True, eq=False)
class MediaFile:
    path: Path
    name: str  # as the user gave it; the `path` of an upload is temporary
    first_frame: Frame  # as `create_preview_frame` returns it
    duration_seconds: float | None  # None for an image
    has_audio: bool = False

    @property
    def is_image(self) -> bool:
        return self.duration_seconds is None

    def read_preview_frame(self, seconds: float) -> Frame:
        """Return the frame at `seconds`, or one near the end if the video is shorter than the file's duration."""
        step_seconds = _END_MARGIN_SECONDS
        seconds = min(seconds, (self.duration_seconds or 0) - _END_MARGIN_SECONDS)
        while seconds > 0:
            with suppress(BrushcamError):
                return create_preview_frame(read_frame_at(self.path, seconds))
            step_seconds *= 4
            seconds -= step_seconds
        return self.first_frame


def open_media_file(path: Path, name: str | None = None) -> MediaFile:
    """Raises `BrushcamError` if `path` is not a video or an image."""
    name = sanitize_text(name or str(path))
    check_input(path)
    if not path.is_file():
        raise BrushcamError(f"{path} is not a regular file, so the studio cannot seek in it")
    if path.suffix.lower() in IMAGE_SUFFIXES and not is_animation(path):
        image = read_image(path, min_short_edge=_MAX_PREVIEW_SHORT_EDGE)
        return MediaFile(path, name, create_preview_frame(Frame(image)), None)
    try:
        reader = VideoReader(path)
    except BrushcamError as error:
        if path.suffix.lower() in MEDIA_SUFFIXES:
            raise
        raise BrushcamError(f"{path} is not a video or an image") from error
    with reader:
        first_frame = create_preview_frame(next(reader.read_frames()))
        duration_seconds = reader.expected_seconds or _measure_duration(reader)
        return MediaFile(path, name, first_frame, duration_seconds, reader.audio_stream is not None)


def create_preview_frame(frame: Frame) -> Frame:
    """Return `frame` composited on white, with a short edge of at most 1080 pixels."""
    size = scale_size(frame.size, min(1, _MAX_PREVIEW_SHORT_EDGE / min(frame.size)))
    return replace(frame, image=flatten_alpha(resize_image(frame.to_array(), size)), alpha=None)


def _measure_duration(reader: VideoReader) -> float:
    """Demux to the end without decoding. A browser's recording declares no duration."""
    with wrap_errors(f"cannot read {reader.name}", av.FFmpegError):
        packets = reader.container.demux(reader.stream)
        end_times = (packet.pts * to_fraction(packet.time_base) for packet in packets if packet.pts is not None)
        origin = reader.timeline.origin
        return float(max(end_times, default=origin) - origin)
