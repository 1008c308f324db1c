"""Stylizing an image file."""

from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike, check_output
from brushcam.core.frame import Frame
from brushcam.core.times import Time, check_time
from brushcam.core.validation import check_boolean, check_number, check_path
from brushcam.engine.stylizer import Stylizer, StylizerOptions, TimelineSource
from brushcam.media.formats import MAX_QUALITY, VIDEO_SUFFIXES
from brushcam.media.images.files import DEFAULT_IMAGE_QUALITY, check_image_format, read_image_with_metadata, write_image
from brushcam.media.images.metadata import NO_METADATA, ImageMetadata
from brushcam.media.sequence_pattern import expand_pattern
from brushcam.media.sequence_reader import open_video
from brushcam.pipeline.output_size import OutputSize, check_output_size, resize_frame
from brushcam.pipeline.preview import locate_time, read_frame_at
from brushcam.pipeline.sound import attach_soundtrack
from brushcam.pipeline.style_argument import resolve_stylizer
from brushcam.styles.cache import StyleSources
from brushcam.styles.catalog import DEFAULT_STYLE

_SOUND_SECONDS = 1  # after the frame, which its level may depend on


def stylize_image(
    source: PathLike,
    output: PathLike,
    style: Stylizer | StyleSources = DEFAULT_STYLE,
    *,
    overwrite: bool = False,
    time: Time | None = None,
    fps: float | None = None,
    timeline: TimelineSource | None = None,
    fade: Time | None = None,
    bpm: float | None = None,
    first_beat: Time | None = None,
    mirror: bool = False,
    output_size: OutputSize | str | None = None,
    quality: int = DEFAULT_IMAGE_QUALITY,
    keep_location: bool = False,
    **options: Unpack[StylizerOptions],
) -> None:
    """Stylize the image file `source` into `output`, keeping its alpha channel. For arrays, use `Stylizer`.

    Its date, camera, author, copyright and dpi are kept, and with `keep_location` its GPS tags. `output_size` is a
    short edge, or a (width, height) to fit in. `quality`, in 0..100, is for JPEG, WebP and AVIF. `mirror` flips the
    result horizontally.

    With `time`, `source` is a video, and its frame at that time gets the settings that `timeline`, `fade`, `bpm` and
    `first_beat` give it in `stylize_video`. `fps` is the frame rate if it is an image sequence.

    `style` is a `Stylizer`, or the style of a new one that `options` configure. Raises `BrushcamError` for an invalid
    argument, an unreadable input, a failed write, or an existing `output` without `overwrite`.
    """
    check_path("source", source)
    check_path("output", output)
    overwrite = check_boolean("overwrite", overwrite)
    mirror = check_boolean("mirror", mirror)
    keep_location = check_boolean("keep_location", keep_location)
    quality = round(check_number("quality", quality, 0, MAX_QUALITY))
    output_size = check_output_size(output_size)
    if time is not None:
        time = check_time("time", time)
    elif fps is not None:
        raise InvalidArgumentError("fps needs time, which selects the frame of an image sequence", "fps", "time")
    source_path = Path(source)
    output_path = Path(output)
    check_image_format(output_path)
    stylizer = resolve_stylizer(style, options, timeline, fade, bpm, first_beat)
    check_output(output_path, overwrite, [*expand_pattern(source_path), *stylizer.files])
    suffix = source_path.suffix.lower()
    if time is None and suffix in VIDEO_SUFFIXES and suffix != ".gif" and source_path.is_file():
        raise InvalidArgumentError(
            f"{source_path} is a video: give time, in seconds, to stylize one of its frames", "time"
        )
    if time is None:
        frame, metadata = _read_still_frame(source_path, keep_location)
    else:
        seconds, grid = locate_time(source_path, time, fps, stylizer.timeline.grid)
        stylizer.timeline.set_grid(grid)
        frame, metadata = read_frame_at(source_path, seconds, fps), NO_METADATA
    check_image_format(output_path, transparent=frame.alpha is not None)
    frame = resize_frame(frame, output_size, is_video=time is not None)
    with ExitStack() as stack:
        if time is not None and stylizer.timeline.get_frame_settings(frame).react:
            stack.enter_context(reader := open_video(source_path, float(frame.timestamp), _SOUND_SECONDS, fps))
            stack.enter_context(attach_soundtrack(stylizer, reader, CancellationToken()))
        frame = stylizer.submit_frame(frame, is_still=time is None)().frame  # frees the source before encoding
    write_image(output_path, (frame.mirror() if mirror else frame).to_array(), overwrite, quality, metadata)


def _read_still_frame(path: Path, keep_location: bool) -> tuple[Frame, ImageMetadata]:
    pixels, metadata = read_image_with_metadata(path, keep_location)
    return Frame.from_array(pixels), metadata
