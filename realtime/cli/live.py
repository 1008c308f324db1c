"""`brushcam live` and `brushcam demo`."""

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from brushcam.cli.console import create_progress_bar, json_option, print_json, print_status
from brushcam.cli.interrupts import interrupt_token, on_interrupt
from brushcam.cli.options import (
    PATH,
    Decorator,
    FiniteFloatRange,
    overwrite_option,
    parse_size,
    stylizer_options,
)
from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import parse_seconds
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
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.scene import SCENE_SECONDS
from brushcam.live.cameras import find_default_camera
from brushcam.live.control_server import open_listener, serve_control
from brushcam.live.controller import LiveController
from brushcam.live.demo import DEMO_FRAME_RATE, DEMO_SIZE, render_demo
from brushcam.live.microphone import DEFAULT_MICROPHONE, Microphone
from brushcam.live.sources import MAX_FRAME_RATE, MIN_FRAME_RATE, DemoSource, has_audio, open_source
from brushcam.live.stream import StreamSummary
from brushcam.live.virtual_camera import VirtualCamera
from brushcam.live.window import NoDisplayError, Window
from brushcam.media.formats import DEFAULT_QUALITY, choose_format

_DEMO_PATH = Path("brushcam-demo.mp4")
_DEFAULT_CONTROL_PORT = 8721
_MAX_MICROPHONE_DELAY_MS = 1000

_seconds_option = click.option("--seconds", type=parse_seconds, metavar="TIME", help="Stop after this duration.")


def camera_options(default_size: str) -> Decorator:
    """Add `--camera-size`, `--fps` and `--virtual-cam` to a command."""
    description = "Requested from the camera, and sent by the virtual camera."
    size_option = click.option("--camera-size", type=parse_size, default=default_size, metavar="WxH", help=description)
    rate_type = FiniteFloatRange(MIN_FRAME_RATE, MAX_FRAME_RATE)
    rate_option = click.option("--fps", type=rate_type, default=30, help=description)
    virtual_option = click.option("--virtual-cam", is_flag=True, help="Also output to a virtual camera.")
    return lambda command: size_option(rate_option(virtual_option(command)))


def microphone_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--mic` and `--mic-delay`. The command receives `microphone`, which is a `Microphone` or None."""

    @click.option(
        "--mic",
        is_flag=False,
        flag_value=DEFAULT_MICROPHONE,
        metavar="[NAME]",
        help="Record this microphone, or the default one, instead of the source's sound.",
    )
    @click.option(
        "--mic-delay",
        type=click.IntRange(-_MAX_MICROPHONE_DELAY_MS, _MAX_MICROPHONE_DELAY_MS),
        default=0,
        metavar="MS",
        help="Delay the microphone, to match a slow camera.",
    )
    @functools.wraps(command)
    def run_command(mic: str | None, mic_delay: int, **arguments: Any) -> Any:
        if mic is None and mic_delay:
            raise click.UsageError("--mic-delay needs --mic")
        return command(microphone=None if mic is None else Microphone(mic, mic_delay / 1000), **arguments)

    return run_command


def _create_output_directory(context: click.Context, parameter: click.Parameter, directory: Path) -> Path:
    if not is_default_value("output_directory"):  # a read-only working directory is an error only when a save fails
        with wrap_errors(f"cannot create {directory}"):
            directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise BrushcamError(f"cannot write in {directory}: the directory is read-only")
    return directory


output_directory_option = click.option(
    "--output-directory",
    type=PATH,
    default=".",
    callback=_create_output_directory,
    metavar="DIR",
    help="Where snapshots and recordings go.",
)


def is_default_value(parameter_name: str) -> bool:
    """Return whether the current command line omits an option."""
    return click.get_current_context().get_parameter_source(parameter_name) is click.core.ParameterSource.DEFAULT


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


@click.command()
@click.option(
    "--source", help="A camera's index, name or device; a file; a URL; - or demo. By default the first physical camera."
)
@camera_options("1280x720")
@stylizer_options()
@click.option("--record", metavar="OUT", help="Record to a video file, or with - to standard output.")
@microphone_options
@click.option("--no-audio", is_flag=True, help="Leave the source's sound out of recordings.")
@output_directory_option
@click.option("--mirror", is_flag=True, help="Flip the video, in every output.")
@click.option("--no-overlay", is_flag=True, help="Draw only the video, so that the window can be captured.")
@click.option("--no-window", is_flag=True, help="Run without a window.")
@click.option(
    "--control-port",
    type=click.IntRange(0, 65535),
    help=f"For 'brushcam control', on 127.0.0.1. By default {_DEFAULT_CONTROL_PORT}, or a free port if that is in use.",
)
@click.option("--no-control", is_flag=True, help="Listen on no port.")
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
    microphone: Microphone | None,
    no_audio: bool,
    output_directory: Path,
    mirror: bool,
    no_overlay: bool,
    no_window: bool,
    control_port: int | None,
    no_control: bool,
    seconds: float | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Stylize a camera in a window. Press H there for the keys."""
    if no_control and control_port is not None:
        raise click.UsageError("--no-control and --control-port cannot be combined")
    if no_audio and microphone:
        raise click.UsageError("--no-audio and --mic cannot be combined")
    source = str(find_default_camera()) if source is None else source
    stylizer = Stylizer(**settings)
    input_files = [get_input_file(source), *stylizer.files]
    record_path = Path(record) if record and record != PIPE else None
    if record_path:
        container, _ = choose_format(record_path.suffix, None, DEFAULT_QUALITY, is_live=True)
        if microphone and not container.audio_encoder:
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
        controller = LiveController(
            stylizer,
            virtual_camera,
            output_directory=output_directory,
            microphone=microphone,
            records_source_audio=not no_audio,
        )
        controller.set_mirror(mirror)
        if not no_control:
            _start_control(stack, controller, control_port)
        recorder = controller.create_recorder(record_path, has_audio(live_source), overwrite) if record else None
        summary = controller.run_stream(
            live_source,
            create_shutdown_token(),
            window,
            recorder=recorder,
            duration_seconds=seconds,
            hold_on_error=virtual_cam,
        )
        _print_summary(summary, stylizer, as_json)


@click.command()
@click.option("-o", "--output", type=PATH, help="Write a video instead of opening a window.")
@stylizer_options()
@_seconds_option
@overwrite_option
@json_option
def demo(output: Path | None, settings: dict[str, Any], seconds: float | None, overwrite: bool, as_json: bool) -> None:
    """Stylize an animated scene: no camera or file needed.

    It opens a window if there is a display, and otherwise writes brushcam-demo.mp4.
    """
    stylizer = Stylizer(**settings)
    if output is None:
        try:
            _show_demo(stylizer, seconds, as_json)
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
            cycle_styles=is_default_value("style"),
            overwrite=overwrite,
            token=interrupt_token,
            on_frame=lambda: progress.advance(task_id),
        )
    print_status(f"wrote {output}: {frame_count} frames ({stylizer.running_on})")
    if as_json:
        print_json({"output": str(output), "frames": frame_count})


def _start_control(stack: ExitStack, controller: LiveController, port: int | None) -> None:
    """Unless the user named a `port`, a failure is no reason to stop the video."""
    if port is not None:
        stack.enter_context(
            serve_control(controller, stack.enter_context(open_listener(port, "change --control-port")))
        )
        return
    try:
        try:
            listener = open_listener(_DEFAULT_CONTROL_PORT)
        except BrushcamError:
            listener = open_listener(0, "add --no-control")
        stack.enter_context(serve_control(controller, stack.enter_context(listener)))
    except BrushcamError as error:
        print_status(f"remote control is off: {error}")


def _show_demo(stylizer: Stylizer, duration_seconds: float | None, as_json: bool) -> None:
    with Window() as window:
        print_status("Right and Left change the style, H lists the keys and Q quits.")
        source = DemoSource(DEMO_SIZE, DEMO_FRAME_RATE)
        controller = LiveController(stylizer)
        summary = controller.run_stream(source, create_shutdown_token(), window, duration_seconds=duration_seconds)
        _print_summary(summary, stylizer, as_json)


def _print_summary(summary: StreamSummary, stylizer: Stylizer, as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        line = "{frames} frames at {fps} fps, {dropped} dropped, latency {latency_ms_p50} ms".format_map(summary)
        print_status(f"{line} ({stylizer.running_on})")
