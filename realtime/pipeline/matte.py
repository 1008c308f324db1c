"""Writing the person mask of a video, in a pass of its own: it is then the same after a resume, and with workers."""

import logging
from dataclasses import replace
from pathlib import Path

import cv2

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import DamagedSourceError, InvalidArgumentError
from brushcam.core.files import PIPE
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.masks.person import PersonTracker
from brushcam.media.protocols import Chunk
from brushcam.media.sequence_pattern import expand_pattern, parse_pattern
from brushcam.media.sequence_reader import open_video
from brushcam.pipeline.batch.records import find_mismatch, record_output
from brushcam.pipeline.checkpoint.fingerprint import describe_render
from brushcam.pipeline.output_size import resize_frame
from brushcam.pipeline.outputs import Render, Writer, check_video_output, open_output
from brushcam.pipeline.request import VideoRequest

_QUALITY = 90  # compression noise at an edge would show in a composite

logger = logging.getLogger(__name__)


def check_matte(request: VideoRequest, stylizer: Stylizer) -> None:
    """Raise `BrushcamError` if `request.matte` cannot be written, or its model does not load."""
    if request.matte is None:
        return
    if request.matte == PIPE or Path(request.matte).resolve() == Path(request.output).resolve():
        raise InvalidArgumentError(f"matte must be a file other than the output, not {request.matte}", "matte")
    if not request.has_file_source:
        raise InvalidArgumentError("matte reads the input twice, so it cannot be a pipe or a URL", "matte")
    check_video_output(_create_matte_request(request), stylizer, may_exist=request.resume)
    stylizer.segmenter.load_model()


def render_matte(request: VideoRequest, stylizer: Stylizer, token: CancellationToken) -> None:
    """Write `request.matte`, if any. With `request.resume`, a finished one is kept. Raises `BrushcamError`."""
    if request.matte is None:
        return
    path, request = Path(request.matte), _create_matte_request(request)
    fingerprint = describe_render(request.source, stylizer, vars(request))
    if request.resume and any(map(Path.is_file, expand_pattern(path))) and not find_mismatch(path, fingerprint):
        return
    check_video_output(request, stylizer, may_exist=False)
    range_options = request.start, request.duration, request.fps
    with open_video(request.source, *range_options, not parse_pattern(path), grid=stylizer.timeline.grid) as reader:
        render = Render(request, stylizer, reader, None, request.list_inputs(stylizer), token)
        logger.info("writing the matte %s", path)
        try:
            with open_output(render) as writer:
                _write_frames(render, writer)
        except DamagedSourceError as error:  # the render reports it, after stylizing the same frames
            logger.warning("%s", "; ".join([f"{path} is incomplete", *vars(error).get("__notes__", [])]))
            return
    record_output(path, fingerprint)


def _create_matte_request(request: VideoRequest) -> VideoRequest:
    assert request.matte is not None
    codec = request.codec if Path(request.matte).suffix.lower() == Path(request.output).suffix.lower() else None
    return replace(request, output=request.matte, codec=codec, quality=_QUALITY, compare=False, copies_tracks=False)


def _write_frames(render: Render, writer: Writer) -> None:
    request, tracker, state = render.request, PersonTracker(render.stylizer.segmenter), None
    for frame in render.reader.read_frames():
        render.token.raise_if_cancelled()
        frame = resize_frame(frame, request.output_size)
        source_frame = frame.to_source_time(render.reader.timeline.start)
        levels, state = tracker.compute_matte(source_frame, state if render.stylizer.steady else None)
        image = cv2.cvtColor(cv2.resize(levels, frame.size), cv2.COLOR_GRAY2RGB)
        writer.write(Chunk(request.compose_frame(frame, Frame(image, frame.timestamp, frame.duration))))
