"""`brushcam studio`."""

import os
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import click

from brushcam.cli.console import print_status
from brushcam.cli.declarations import GroupedCommand, flag_option, is_given
from brushcam.cli.live import create_shutdown_token, open_virtual_camera, session_options
from brushcam.cli.options import stylizer_options
from brushcam.cli.presets import store_preset
from brushcam.cli.remote import RemoteOptions
from brushcam.core.errors import BrushcamError
from brushcam.engine.stylizer import StylizerOptions
from brushcam.live.access import AccessTokens, load_token
from brushcam.live.cameras import find_camera
from brushcam.live.control_server import open_listener
from brushcam.live.instances import HOST, register_instance
from brushcam.studio.controller import StudioController
from brushcam.studio.media_file import MediaFile, open_media_file
from brushcam.studio.server import run_server
from brushcam.studio.settings import SOURCE_PATTERN
from brushcam.styles.settings import CHANGE_KEYS

# Not the default camera size: macOS pads rows of 854 pixels, and its virtual camera then shows green.
_DEFAULT_VIRTUAL_CAMERA_SIZE = (1280, 720)


@click.command(cls=GroupedCommand)
@click.option("--source", help="A video or an image; a camera's index or name; browser or demo.")
@click.option("--port", type=click.IntRange(0, 65535), default=8720, help="On 127.0.0.1. 0 selects a free port.")
@flag_option("--no-browser", help="Only print the URLs.")
@flag_option("--new-token", help="Create new URLs, and revoke the old ones.")
@session_options("854x480")
@stylizer_options(stores_preset=False)
def studio(
    source: str | None,
    port: int,
    no_browser: bool,
    new_token: bool,
    settings: dict[str, Any],
    remote: RemoteOptions,
    **session: Any,
) -> None:
    """Stylize a camera, a video or an image in a local web page.

    It starts with the source and the settings of its last run, except for those that are given. Without
    --camera-size, the virtual camera sends 1280x720.
    """
    initial_source = None if source is None else _resolve_source(source)
    has_sound = session["microphone"] or (isinstance(initial_source, MediaFile) and initial_source.has_audio)
    if source is not None and settings["react"] not in (None, "none") and not has_sound:
        raise BrushcamError(f"{source} has no sound for react to follow: use a source with sound, or add --mic")
    options = cast(StylizerOptions, {name: value for name, value in settings.items() if name not in CHANGE_KEYS})
    given_values = {name: settings[name] for name in CHANGE_KEYS if is_given(name)}
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(port, "stop any other studio, or change --port"))
        port = listener.getsockname()[1]
        root_url = f"http://{HOST}:{port}"
        tokens = AccessTokens(load_token(new_token))
        camera_size, fps = session.pop("camera_size"), session.pop("fps")
        output_size = camera_size if is_given("camera_size") else _DEFAULT_VIRTUAL_CAMERA_SIZE
        virtual_camera = open_virtual_camera(stack, output_size, fps) if session.pop("virtual_cam") else None
        controller = StudioController(options, camera_size, fps, virtual_camera, given_values=given_values, **session)
        store_preset({**options, **controller.live.settings.get_values()})  # includes the restored settings
        if isinstance(initial_source, MediaFile):
            controller.open_file(initial_source)
        elif initial_source:
            controller.change_settings({"source": initial_source})
        remote.apply_to(controller.live, stack)
        stack.enter_context(run_server(controller, tokens, listener))
        stack.enter_context(register_instance("studio", port, tokens.control))
        shutdown_token = create_shutdown_token()
        click.echo(f"Studio: {root_url}/{tokens.control}/\nBare view, for OBS: {root_url}/{tokens.view}/")
        print_status("Anyone on this machine who has one of these URLs can see the video. Ctrl-C stops.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[f"{root_url}/{tokens.launch}/"], daemon=True).start()
        controller.run_streams(shutdown_token)


def _resolve_source(source: str) -> str | MediaFile:
    """Return a value of `StudioSettings.source`, or the open file."""
    if SOURCE_PATTERN.fullmatch(source):
        return source
    if os.path.exists(source):  # noqa: PTH110, as Path("") is the working directory
        return open_media_file(Path(source))
    if source and (index := find_camera(source)) is not None:
        return str(index)
    raise BrushcamError(f"no file or camera called {source}: for a URL, a pipe or a device's path, use 'brushcam live'")
