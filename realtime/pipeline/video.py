"""Stylizing a video file: every frame, in order."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.times import Time, check_time
from brushcam.core.validation import check_boolean, check_number, check_path
from brushcam.engine.stylizer import Stylizer, StylizerOptions, TimelineSource
from brushcam.media.decode.excerpts import PacketIndex
from brushcam.media.formats import DEFAULT_QUALITY, MAX_QUALITY, Codec
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.media.sequence_reader import open_video
from brushcam.media.timeline import MIN_DURATION_SECONDS, convert_range
from brushcam.pipeline.checkpoint.directory import has_checkpoint, open_checkpoint
from brushcam.pipeline.checkpoint.fingerprint import describe_render
from brushcam.pipeline.cycle import CUTS, Cycle, check_cycle, check_rereadable, find_cuts_before, parse_cycle
from brushcam.pipeline.distributed.driver import can_use_workers, render_segments
from brushcam.pipeline.distributed.pool import WorkerPool
from brushcam.pipeline.distributed.selection import check_worker_options, open_worker_pool
from brushcam.pipeline.matte import check_matte, render_matte
from brushcam.pipeline.output_size import OutputSize, check_output_size, compute_output_size
from brushcam.pipeline.outputs import Render, check_video_output, open_output, prepare_resume
from brushcam.pipeline.progress import ProgressSink, VideoProgress
from brushcam.pipeline.request import VideoRequest
from brushcam.pipeline.sequential import render_frames
from brushcam.pipeline.sound import attach_soundtrack
from brushcam.pipeline.style_argument import resolve_stylizer
from brushcam.styles.cache import StyleSources
from brushcam.styles.catalog import DEFAULT_STYLE

logger = logging.getLogger(__name__)


def stylize_video(
    source: PathLike,
    output: PathLike,
    style: Stylizer | StyleSources = DEFAULT_STYLE,
    *,
    overwrite: bool = False,
    resume: bool = False,
    codec: Codec | None = None,
    quality: int = DEFAULT_QUALITY,
    start: Time = 0,
    duration: Time | None = None,
    fps: float | None = None,
    keep_location: bool = False,
    timeline: TimelineSource | None = None,
    cycle: Cycle | None = None,
    fade: Time | None = None,
    bpm: float | None = None,
    first_beat: Time | None = None,
    compare: bool = False,
    mirror: bool = False,
    output_size: OutputSize | str | None = None,
    matte: PathLike | None = None,
    workers: int | WorkerPool | None = None,
    cluster: str | None = None,
    progress: Callable[[VideoProgress], object] | None = None,
    token: CancellationToken | None = None,
    **options: Unpack[StylizerOptions],
) -> VideoProgress:
    """Stylize a video, keeping its timestamps, audio, subtitles and chapters. `-` is standard input or output.

    `style` is a `Stylizer`, or the style of a new one that `options` configure. `quality` is in 0..100.
    Coordinates in subtitles and tags, and attachments other than fonts, are omitted unless `keep_location` is true.
    `progress` is called after each frame, on the calling thread.

    `start`, `duration` and every other time are seconds, or text: "1:30", frames as "38f", timecode as "01:00:01:12",
    or beats as "16b", which count from the time `first_beat` at `bpm`.

    `timeline` is as `Stylizer.set_timeline` takes it. `cycle` is "cuts" or a time, and steps through a list of styles
    instead of blending them. `fade` is the time that their changes take. `compare` adds the source on the left.
    `mirror` flips the result horizontally. `output_size` is a short edge, or a (width, height) to fit in. `matte` is a
    second output, for the person mask of each frame.

    `source` and `output` may be numbered image sequences, such as `frames/%04d.png`. `fps` is the frame rate of a
    sequence `source`, 24 by default. The finished files of a sequence `output` are kept under their own names.

    A render of a file is checkpointed beside `output`. After an interruption, `resume` continues it and `overwrite`
    discards it; with neither, it is an error. `workers` renders segments in that many processes, or on an open
    `WorkerPool`, and `cluster` on the Ray cluster at that HOST:PORT. `progress` is then called after each segment.

    Raises `BrushcamError` for an invalid argument, a damaged input, a failed write, an existing `output` without
    `overwrite`, or a cancelled `token`. After any exception the frames already written are kept as NAME.partial.EXT
    if they can be decoded, and a note on the exception names that file.
    """
    check_path("source", source)
    check_path("output", output)
    if matte is not None:
        check_path("matte", matte)
    request = VideoRequest(
        source,
        output,
        check_boolean("overwrite", overwrite),
        check_boolean("resume", resume),
        codec,
        round(check_number("quality", quality, 0, MAX_QUALITY)),
        check_time("start", start),
        None if duration is None else check_time("duration", duration, MIN_DURATION_SECONDS),
        fps,
        check_boolean("keep_location", keep_location),
        None if cycle is None else parse_cycle(cycle),
        None if fade is None else check_time("fade", fade),
        check_boolean("compare", compare),
        check_boolean("mirror", mirror),
        check_output_size(output_size),
        matte,
    )
    if not (progress is None or callable(progress)):
        raise InvalidArgumentError(f"progress must be a function, not {progress!r:.60}", "progress")
    if not (token is None or isinstance(token, CancellationToken)):
        raise InvalidArgumentError(f"token must be a CancellationToken, not {token!r:.60}", "token")
    check_worker_options(workers, cluster)
    token = token or CancellationToken()
    stylizer = resolve_stylizer(style, options, timeline, request.fade, bpm, first_beat)
    # If both exist, the checkpoint is reported first: the advice for the output, overwrite=True, would discard it.
    check_video_output(request, stylizer, may_exist=has_checkpoint(Path(output)))
    check_matte(request, stylizer)
    check_cycle(stylizer.timeline, request.cycle, request.fade)
    if cycle == CUTS and request.start:
        check_rereadable(source)

    with ExitStack() as stack:
        can_seek = not parse_pattern(output)  # file numbers need a frame count
        packet_index = PacketIndex() if workers or cluster else None
        device = "cpu" if workers or cluster else stylizer.model.runtime.device  # workers decode in software
        grid = stylizer.timeline.grid
        reader = open_video(source, request.start, request.duration, fps, can_seek, packet_index, device, grid)
        stack.enter_context(reader)
        stylizer.timeline.set_grid(reader.grid)
        check_cycle(stylizer.timeline, request.cycle, request.fade)
        compute_output_size(reader.size, request.output_size)  # before any file is created
        _report_late_keyframes(stylizer, reader.name, reader.source_seconds)
        stack.enter_context(attach_soundtrack(stylizer, reader, token))
        checkpoint, inputs = None, request.list_inputs(stylizer)
        if not (reason := request.get_unsupported_reason()):
            fingerprint = describe_render(source, stylizer, vars(request))
            checkpoint = stack.enter_context(open_checkpoint(request, fingerprint, inputs))
        elif resume:
            logger.info("%s starts from its first frame, as %s has no checkpoints", output, reason)
        render = Render(request, stylizer, reader, checkpoint, inputs, token)
        is_finished = prepare_resume(render)
        if not is_finished:
            check_video_output(request, stylizer, may_exist=False)
        render_matte(request, stylizer, token)
        progress_sink = ProgressSink(progress, reader.expected_seconds, resumed_frame_count=render.position.frame_count)
        if is_finished:
            return progress_sink.close()
        cuts = list(render.position.cuts)
        if render.position.frame_count:
            logger.info("%s: resuming after %d frames", output, render.position.frame_count)
        elif cycle == CUTS and request.start:
            start_seconds, _ = convert_range(reader.grid, request.start, None)
            cuts = find_cuts_before(source, start_seconds, fps, request.output_size, token)
        if (workers or cluster) and can_use_workers(render):
            pool = stack.enter_context(open_worker_pool(workers, cluster, stylizer))
            with open_output(render, pool.encoder_name) as writer:
                render_segments(render, writer, cuts, progress_sink, pool)
        else:
            with open_output(render) as writer:
                render_frames(render, writer, cuts, progress_sink)
        return progress_sink.close()


def _report_late_keyframes(stylizer: Stylizer, name: str, source_seconds: float | None) -> None:
    if source_seconds is None:
        return
    late_times = sorted({item.timestamp for item in stylizer.timeline.schedule if item.timestamp > source_seconds})
    if late_times:
        labels = ", ".join(f"{time:g}" for time in late_times)
        logger.warning("%s ends at %g s, so keyframes at %s s have no effect", name, source_seconds, labels)
