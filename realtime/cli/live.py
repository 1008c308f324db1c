"""`brushcam live` and `brushcam demo`."""

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from brushcam.cli.console import create_progress_bar, json_option, print_json, print_status
from brushcam.cli.declarations import Decorator, GroupedCommand, combine_options, flag_option, is_given, path_option
from brushcam.cli.interrupts import interrupt_token, on_interrupt
from brushcam.cli.options import FiniteFloatRange, overwrite_option, parse_size, stylizer_options, time_option
from brushcam.cli.remote import RemoteOptions, remote_options
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import (
    PIPE,
    check_not_inputs,
    check_output,
    find_unused_path,
    get_input_file,
    get_standard_descriptor,
)
from brushcam.core.frame import Size
from brushcam.core.times import Time, TimeGrid
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.scene import SCENE_SECONDS
from brushcam.live.cameras import find_default_camera
from brushcam.live.control_server import open_listener, serve_control
from brushcam.live.controller import LiveController
from brushcam.live.demo import DEMO_FRAME_RATE, DEMO_SIZE, render_demo
from brushcam.live.microphone import DEFAULT_MICROPHONE, Microphone
from brushcam.live.sources import MAX_FRAME_RATE, MIN_FRAME_RATE, DemoSource, open_source
from brushcam.live.stream import StreamSummary
from brushcam.live.virtual_camera import VirtualCamera
from brushcam.live.window import NoDisplayError, Window
from brushcam.media.formats import DEFAULT_QUALITY, choose_format
from brushcam.styles.settings import SOUND_SETTINGS

_DEMO_PATH = Path("brushcam-demo.mp4")
_DEFAULT_CONTROL_PORT = 8721
_MAX_MICROPHONE_DELAY_MS = 1000

_seconds_option = time_option("--seconds", help="Stop after this duration.")


def session_options(default_size: str) -> Decorator:
    """Add the options that `live` and `studio` share. `--mic` and `--mic-delay` become one argument, `microphone`."""
    camera_help = "Requested from the camera, and sent by the virtual camera."
    mic_help = "Record and react to this microphone, or the default one, instead of the source's sound."
    delay_range = click.IntRange(-_MAX_MICROPHONE_DELAY_MS, _MAX_MICROPHONE_DELAY_MS)
    return combine_options(
        click.option("--camera-size", type=parse_size, default=default_size, metavar="WxH", help=camera_help),
        click.option("--fps", type=FiniteFloatRange(MIN_FRAME_RATE, MAX_FRAME_RATE), default=30, help=camera_help),
        flag_option("--virtual-cam", help="Also output to a virtual camera."),
        path_option("--output-directory", default=".", metavar="DIR", help="Where snapshots and recordings go."),
        click.option("--mic", is_flag=False, flag_value=DEFAULT_MICROPHONE, metavar="[NAME]", help=mic_help),
        click.option("--mic-delay", type=delay_range, default=0, metavar="MS", help="To match a slow camera."),
        remote_options,
        _prepare_session,
    )


def _prepare_session(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def run_command(mic: str | None, mic_delay: int, output_directory: Path, **arguments: Any) -> Any:
        if mic is None and mic_delay:
            raise click.UsageError("--mic-delay needs --mic")
        if is_given("output_directory"):  # a read-only working directory is an error only when a save fails
            with wrap_errors(f"cannot create {output_directory}"):
                output_directory.mkdir(parents=True, exist_ok=True)
            if not os.access(output_directory, os.W_OK):
                raise BrushcamError(f"cannot write in {output_directory}: the directory is read-only")
        microphone = None if mic is None else Microphone(mic, mic_delay / 1000)
        return command(microphone=microphone, output_directory=output_directory, **arguments)

    return run_command


def open_virtual_camera(stack: ExitStack, size: Size, frame_rate: float) -> VirtualCamera:
    """Return a camera that `stack` closes."""
    camera = stack.enter_context(closing(VirtualCamera(size, frame_rate)))
    print_status(f"the virtual camera is {camera.device}")
    return camera


def create_shutdown_token() -> CancellationToken:
    """Return a token that a signal cancels. That is the usual end of a live command, so it exits with status 0."""
    token = CancellationToken()
    on_interrupt(lambda _: token.cancel())
    return token


@click.command(cls=GroupedCommand)
@click.option(
    "--source", help="A camera's index, name or device; a file; a URL; - or demo. By default the first physical camera."
)
@session_options("1280x720")
@stylizer_options()
@click.option("--record", metavar="OUT", help="Record to a video file, or with - to standard output.")
@flag_option("--no-audio", help="Leave the source's sound out of recordings.")
@flag_option("--mirror", help="Flip the video, in every output.")
@flag_option("--no-overlay", help="Draw only the video, so that the window can be captured.")
@flag_option("--no-window", help="Run without a window.")
@click.option(
    "--control-port",
    type=click.IntRange(0, 65535),
    help=f"For 'brushcam control', on 127.0.0.1. By default {_DEFAULT_CONTROL_PORT}, or a free port if that is in use.",
)
@flag_option("--no-control", help="Listen on no port.")
@_seconds_option
@overwrite_option
@json_option
def live(
    source: str | None,
    camera_size: Size,
    fps: float,
    virtual_cam: bool,
    settings: dict[str, Any],
    record: str | None,
    no_audio: bool,
    mirror: bool,
    no_overlay: bool,
    no_window: bool,
    control_port: int | None,
    no_control: bool,
    remote: RemoteOptions,
    seconds: Time | None,
    overwrite: bool,
    as_json: bool,
    **session: Any,
) -> None:
    """Stylize a camera in a window. Press H there for the keys."""
    if no_control and control_port is not None:
        raise click.UsageError("--no-control and --control-port cannot be combined")
    if no_audio and session["microphone"]:
        raise click.UsageError("--no-audio and --mic cannot be combined")
    source = str(find_default_camera()) if source is None else source
    seconds = _convert_seconds(seconds, remote.grid)
    stylizer = Stylizer(**settings)
    input_files = [get_input_file(source), *stylizer.files]
    record_path = Path(record) if record and record != PIPE else None
    if record_path:
        container = choose_format(record_path.suffix, None, DEFAULT_QUALITY, is_live=True)
        if session["microphone"] and not container.audio_encoder:
            raise BrushcamError(f"{record_path.suffix} cannot hold sound: record to .mp4, or omit --mic")
        check_output(record_path, overwrite, input_files)
    elif record:
        check_not_inputs([get_standard_descriptor("output")], input_files)
        if as_json:
            raise BrushcamError("--record - writes video to standard output: omit --json")
    live_source = open_source(source, camera_size, fps)
    with ExitStack() as stack:
        window = None if no_window else stack.enter_context(Window(has_overlay=not no_overlay))
        virtual_camera = open_virtual_camera(stack, camera_size, fps) if virtual_cam else None
        controller = LiveController(stylizer, virtual_camera, records_source_audio=not no_audio, **session)
        controller.set_mirror(mirror)
        if stylizer.react:
            controller.check_sound(live_source)
        remote.apply_to(controller, stack)
        if not no_control:
            _start_control(stack, controller, control_port)
        recorder = controller.create_recorder(record_path, live_source.has_audio, overwrite) if record else None
        run_options: dict[str, Any] = {"recorder": recorder, "duration_seconds": seconds, "hold_on_error": virtual_cam}
        summary = controller.run_stream(live_source, create_shutdown_token(), window, **run_options)
        _print_summary(summary, stylizer, as_json)


@click.command(cls=GroupedCommand)
@path_option("-o", "--output", help="Write a video instead of opening a window.")
@stylizer_options(*SOUND_SETTINGS)
@_seconds_option
@overwrite_option
@json_option
def demo(output: Path | None, settings: dict[str, Any], seconds: Time | None, overwrite: bool, as_json: bool) -> None:
    """Stylize an animated scene: no camera or file needed.

    It opens a window if there is a display, and otherwise writes brushcam-demo.mp4.
    """
    seconds = _convert_seconds(seconds, TimeGrid(frame_rate=Fraction(DEMO_FRAME_RATE)))
    stylizer = Stylizer(**settings)
    if output is None:
        try:
            with Window() as window:
                print_status("Right and Left change the style, H lists the keys and Q quits.")
                controller, source = LiveController(stylizer), DemoSource(DEMO_SIZE, DEMO_FRAME_RATE)
                summary = controller.run_stream(source, create_shutdown_token(), window, duration_seconds=seconds)
            _print_summary(summary, stylizer, as_json)
            return
        except NoDisplayError:
            output = _DEMO_PATH if overwrite else find_unused_path(_DEMO_PATH)
            print_status("There is no display, so the demo is written to a file.")
    check_output(output, overwrite, stylizer.files)
    frame_count = max(1, round((seconds or SCENE_SECONDS) * DEMO_FRAME_RATE))
    with create_progress_bar() as progress:
        task_id = progress.add_task("Stylizing", total=frame_count, detail="")
        render_demo(
            output,
            stylizer,
            frame_count,
            cycle_styles=not is_given("style"),
            overwrite=overwrite,
            token=interrupt_token,
            on_frame=lambda: progress.advance(task_id),
        )
    print_status(f"wrote {output}: {frame_count} frames ({stylizer.running_on})")
    if as_json:
        print_json({"output": str(output), "frames": frame_count})


def _convert_seconds(time: Time | None, grid: TimeGrid) -> float | None:
    return None if time is None else float(grid.convert_duration("seconds", time))


def _start_control(stack: ExitStack, controller: LiveController, port: int | None) -> None:
    """Unless the user named a `port`, a failure is no reason to stop the video."""
    for candidate in [_DEFAULT_CONTROL_PORT, 0] if port is None else [port]:
        try:
            listener = open_listener(candidate, "add --no-control" if port is None else "change --control-port")
            stack.enter_context(serve_control(controller, stack.enter_context(listener)))
            return
        except BrushcamError as error:
            if port is not None:
                raise
            if not candidate:
                print_status(f"remote control is off: {error}")


def _print_summary(summary: StreamSummary, stylizer: Stylizer, as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        line = "{frames} frames at {fps} fps, {dropped} dropped, latency {latency_ms_p50} ms".format_map(summary)
        print_status(f"{line} ({stylizer.running_on})")
