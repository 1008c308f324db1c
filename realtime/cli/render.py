"""`brushcam video` and `brushcam image`."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from brushcam.cli.console import (
    create_progress_bar,
    json_option,
    print_json,
    print_status,
    replace_keywords,
    report_error,
)
from brushcam.cli.declarations import GroupedCommand, combine_options, flag_option
from brushcam.cli.interrupts import interrupt_token
from brushcam.cli.options import create_choice, frame_time_option, overwrite_option, stylizer_options, time_option
from brushcam.cli.timeline import parse_cycle_option, timeline_options
from brushcam.core.errors import BrushcamError, InvalidArgumentError, sanitize_text
from brushcam.core.files import PIPE, get_standard_descriptor
from brushcam.engine.stylizer import Stylizer, TimelineSource
from brushcam.media.formats import DEFAULT_QUALITY, MAX_QUALITY, VIDEO_SUFFIXES, WRITABLE_SUFFIXES, Codec
from brushcam.media.images.files import DEFAULT_IMAGE_QUALITY, IMAGE_SUFFIXES
from brushcam.pipeline.batch.planning import choose_video_suffix, plan_jobs
from brushcam.pipeline.batch.runner import JobResult, run_batch
from brushcam.pipeline.checkpoint.fingerprint import describe_render
from brushcam.pipeline.cycle import check_cycle
from brushcam.pipeline.distributed.selection import MAX_WORKERS, check_worker_options, open_worker_pool
from brushcam.pipeline.image import stylize_image
from brushcam.pipeline.job import RenderJob
from brushcam.pipeline.matte import check_matte, render_matte
from brushcam.pipeline.output_size import OutputSize, check_output_size
from brushcam.pipeline.preview import number_output
from brushcam.pipeline.progress import BatchProgress, VideoProgress
from brushcam.pipeline.request import VideoRequest
from brushcam.pipeline.video import stylize_video

type ShowProgress = Callable[[RenderJob, VideoProgress | None], None]


def _parse_output_size(text: str) -> OutputSize | None:
    try:
        return check_output_size(text)
    except InvalidArgumentError as error:
        raise ValueError(str(error)) from None


_quality_option = partial(click.option, "--quality", type=click.IntRange(0, MAX_QUALITY))
_file_options = combine_options(
    click.argument("inputs", nargs=-1, required=True, metavar="IN..."),
    click.option("-o", "--output", metavar="OUT", help="A file, or a directory. By default NAME-STYLE beside IN."),
    overwrite_option,
    flag_option("--resume", help="Skip finished outputs, and continue interrupted videos."),
    flag_option("--mirror", help="Flip the result horizontally."),
    click.option(
        "--output-size",
        type=_parse_output_size,
        metavar="EDGE|WxH",
        help="Resize to this short edge, or to fit in WxH.",
    ),
    click.option("--fps", type=float, help="The frame rate of an image sequence. By default 24."),
    timeline_options,
)


@click.command(cls=GroupedCommand)
@_file_options
@stylizer_options()
@click.option(
    "--cycle", type=parse_cycle_option, metavar="cuts|TIME", help="Step through the -s styles at cuts or intervals."
)
@flag_option("--compare", help="Write the source and the result side by side.")
@click.option("--matte", metavar="FILE", help="Also write the person mask, as a gray video or an image sequence.")
@click.option("--codec", type=create_choice(Codec), help="By default H.264, or one that keeps ProRes or alpha.")
@_quality_option(default=DEFAULT_QUALITY, help="Higher is better.")
@time_option("--start", default="0", help="Any TIME is seconds, MM:SS, frames (38f), timecode or beats (16b).")
@time_option("--duration", help="How much of the input to stylize.")
@flag_option("--keep-location", help="Also copy GPS subtitles, location tags and all attachments.")
@click.option(
    "--workers", type=click.IntRange(1, MAX_WORKERS), metavar="N", help="Render in N processes, shared among the GPUs."
)
@click.option("--cluster", metavar="HOST:PORT", help="Render on this Ray cluster, which receives the frames.")
@json_option
def video(
    inputs: tuple[str, ...],
    output: str | None,
    settings: dict[str, Any],
    timeline: TimelineSource,
    workers: int | None,
    cluster: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Stylize video files, keeping their audio and timestamps.

    IN is a file, a directory, a URL, or - for standard input. OUT's suffix selects the container: .mp4, .mov, .mkv,
    .webm, .gif or .webp. With -o - it writes Matroska to standard output. IN and OUT may be numbered image sequences,
    such as frames/%04d.png.
    """
    if output == PIPE and (as_json or os.isatty(get_standard_descriptor("output"))):
        raise BrushcamError("-o - writes video to standard output: pipe it to a program, and omit --json")
    check_worker_options(workers, cluster)

    def create_stylizer(**changes: Any) -> Stylizer:
        stylizer = Stylizer(**settings | changes)
        stylizer.set_timeline(timeline, options["fade"], options["bpm"], options["first_beat"])
        return stylizer

    stylizer = create_stylizer()
    check_cycle(stylizer.timeline, options["cycle"], options["fade"])  # once, instead of for each file
    resume = options["resume"]
    choose_suffix = partial(choose_video_suffix, codec=options["codec"])
    jobs = plan_jobs(inputs, output, stylizer.style.name, VIDEO_SUFFIXES, choose_suffix, resume)
    describe_source = partial(describe_render, stylizer=stylizer, options=options)
    if options["matte"] is not None and len(jobs) > 1:
        raise click.UsageError(f"--matte names one file, so it takes one input, not {len(jobs)}")

    def run_jobs(render_job: Callable[[RenderJob], dict[str, Any]], worker_count: int = 0) -> Generator[JobResult]:
        batch_options = {"resume": resume, "overwrite": options["overwrite"], "worker_count": worker_count}
        with closing(run_batch(jobs, render_job, describe_source, **batch_options)) as results:
            for result in results:
                if result.is_skipped:
                    _complete_matte(result.job, stylizer, options)
                yield result

    if not (workers or cluster):
        results = run_jobs(lambda job: _render_with_progress_bar(job, stylizer, options))
        return _report_jobs(results, len(jobs), as_json)
    with open_worker_pool(workers, cluster, stylizer, len(jobs)) as pool, _show_progress(jobs) as show_progress:

        def render_job(job: RenderJob) -> dict[str, Any]:
            # Jobs run concurrently, and a video mask or a cycle belongs to one stream.
            job_stylizer = create_stylizer(model=stylizer.model) if len(jobs) > 1 else stylizer
            return _render_video(job, job_stylizer, show_progress, options | {"workers": pool})

        with closing(run_jobs(render_job, worker_count=pool.count_workers())) as results:
            return _report_jobs(results, len(jobs), as_json, lambda job: show_progress(job, None))


@click.command(cls=GroupedCommand)
@_file_options
@stylizer_options("steady")
@frame_time_option
@_quality_option(default=DEFAULT_IMAGE_QUALITY, help="Of JPEG, WebP and AVIF. Higher is better.")
@flag_option("--keep-location", help="Also copy the GPS tags.")
@json_option
def image(inputs: tuple[str, ...], output: str | None, settings: dict[str, Any], as_json: bool, **options: Any) -> int:
    """Stylize images, or with --time one frame of each video. IN is a file or a directory."""
    timeline, fade, resume, time = options.pop("timeline"), options.pop("fade"), options.pop("resume"), options["time"]
    if timeline and time is None:
        raise click.UsageError("--at and --timeline need --time, which selects the frame of a video")
    if click.get_current_context().params["react"] not in (None, "none") and time is None:  # a preset's is ignored
        raise click.UsageError("an image has no sound: --react needs --time, which selects the frame of a video")
    stylizer = Stylizer(**settings, steady=0)
    stylizer.set_timeline(timeline, fade, options["bpm"], options["first_beat"])
    suffixes = IMAGE_SUFFIXES if time is None else VIDEO_SUFFIXES
    jobs = plan_jobs(inputs, output, stylizer.style.name, suffixes, _choose_image_suffix, resume)
    if time is not None:
        jobs = [number_output(job, time, options["fps"], stylizer.timeline.grid) for job in jobs]

    def render_job(job: RenderJob) -> dict[str, Any]:
        stylize_image(job.source, job.output, stylizer, **options)
        print_status(f"wrote {job.output} ({stylizer.running_on})")
        return {}

    describe_source = partial(describe_render, stylizer=stylizer, options=options)
    results = run_batch(jobs, render_job, describe_source, resume=resume, overwrite=options["overwrite"])
    return _report_jobs(results, len(jobs), as_json)


def _complete_matte(job: RenderJob, stylizer: Stylizer, options: dict[str, Any]) -> None:
    """An output that is already done may still lack its matte."""
    fields = {name: value for name, value in options.items() if name not in ("bpm", "first_beat")}
    check_matte(request := VideoRequest(job.source, job.output, **fields), stylizer)
    render_matte(request, stylizer, interrupt_token)


def _report_jobs(
    results: Iterable[JobResult[dict[str, Any]]],
    job_count: int,
    as_json: bool,
    on_job_end: Callable[[RenderJob], None] = lambda job: None,
) -> int:
    """Report each job as it ends, and return the exit status."""
    reports = []
    for result in results:
        on_job_end(result.job)
        report = {"input": str(result.job.source), "output": str(result.job.output), **(result.value or {})}
        if result.is_skipped:
            print_status(f"{result.job.output} is already done")
            report["skipped"] = True
        if result.error:
            report_error(result.error, command=click.get_current_context().command)
            report["error"] = replace_keywords(str(result.error))
        reports.append(report)
        interrupt_token.raise_if_cancelled()
    failure_count = sum("error" in report for report in reports)
    if failure_count and job_count > 1:
        print_status(f"{failure_count} of {job_count} files failed")
    if as_json:
        print_json(reports)
    return 1 if failure_count else 0


@contextmanager
def _show_progress(jobs: Sequence[RenderJob]) -> Iterator[ShowProgress]:
    """Show one bar for all of `jobs`, and yield the function that updates it."""
    batch_progress = BatchProgress(jobs)
    name = sanitize_text(Path(jobs[0].source).name) if len(jobs) == 1 else f"{len(jobs)} files"
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task(name, total=None, detail="")

        def show_progress(job: RenderJob, job_progress: VideoProgress | None) -> None:
            progress = batch_progress.update_job(job, job_progress)
            total = None if progress.fraction is None else 1
            detail = f"{progress.frames} frames, {progress.fps:.1f} fps"
            progress_bar.update(task, total=total, completed=progress.fraction, detail=detail)

        yield show_progress


def _render_with_progress_bar(job: RenderJob, stylizer: Stylizer, options: dict[str, Any]) -> dict[str, Any]:
    with _show_progress([job]) as show_progress:
        return _render_video(job, stylizer, show_progress, options)


def _render_video(
    job: RenderJob, stylizer: Stylizer, show_progress: ShowProgress, options: dict[str, Any]
) -> dict[str, Any]:
    progress = partial(show_progress, job)
    result = stylize_video(job.source, job.output, stylizer, progress=progress, token=interrupt_token, **options)
    runtime = f"workers: {result.worker_runtimes}" if result.worker_runtimes else stylizer.running_on
    print_status(f"wrote {job.output}: {result.frames} frames at {result.fps:.1f} fps ({runtime})")
    if result.frames == 1 and Path(job.source).suffix.lower() in IMAGE_SUFFIXES:
        print_status("that is a video of one frame: for an image, use 'brushcam image'")
    return {"frames": result.frames, "fps": round(result.fps, 1), "seconds": round(result.seconds, 2)}


def _choose_image_suffix(source: Path) -> str:
    suffix = source.suffix.lower()
    if suffix in WRITABLE_SUFFIXES:
        return suffix
    return ".jpg" if suffix in (".heic", ".heif", ".jfif") else ".png"
