"""`StudioController`: the commands that the control page sends, and the state that it displays."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError, InvalidArgumentError, sanitize_text
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer, StylizerOptions
from brushcam.imaging.resize import fit_size, get_size, resize_image
from brushcam.imaging.scene import draw_scene
from brushcam.live.cameras import list_cameras
from brushcam.live.controller import LiveController
from brushcam.live.microphone import Microphone
from brushcam.live.settings import needs_model
from brushcam.live.sources import DEMO_SOURCE
from brushcam.media.protocols import MediaSink
from brushcam.models.directory import DEFAULT_MODEL
from brushcam.studio.command import format_command
from brushcam.studio.editor import SettingsEditor
from brushcam.studio.media_file import MediaFile
from brushcam.studio.player import FilePlayer
from brushcam.studio.rendering import FileRenderer
from brushcam.studio.segmenter_loader import SegmenterLoader
from brushcam.studio.settings import BROWSER_SOURCE, SLIDER_RANGES, format_style_label
from brushcam.studio.streams import SourceChoice, StreamRunner
from brushcam.styles.catalog import WORKS
from brushcam.styles.presets import delete_preset, list_presets, load_preset, read_presets
from brushcam.styles.style import NO_STYLE

FILE_SOURCE = "file"  # the page's value of `source` for the open file; it is never stored
_MAINTENANCE_INTERVAL_SECONDS = 1.0
_MAX_THUMBNAIL_SIZE = (320, 240)
_PLACEHOLDER_SIZE = (320, 180)

logger = logging.getLogger(__name__)


class StudioController:
    """`run_streams` occupies the main thread. The server calls the other methods from its own threads.

    `options` select the model and the device. `given_values` are render settings that override the stored ones.
    The constructor and the commands raise `BrushcamError`.
    """

    def __init__(
        self,
        options: StylizerOptions,
        camera_size: Size,
        frame_rate: float,
        virtual_camera: MediaSink | None = None,
        clock: Clock = SYSTEM_CLOCK,
        *,
        output_directory: Path = Path(),
        microphone: Microphone | None = None,
        given_values: Mapping[str, Any] | None = None,
    ) -> None:
        stylizer = Stylizer(NO_STYLE, **options)
        self.live = LiveController(
            stylizer, virtual_camera, clock, output_directory=output_directory, microphone=microphone
        )
        self.editor = SettingsEditor(self.live, stylizer, self._show_notice)
        self.live.on_save_error = self._show_notice
        self.segmenter_loader = SegmenterLoader(stylizer.segmenter, self._show_notice)
        has_virtual_camera = virtual_camera is not None
        self.streams = StreamRunner(self.live, self._get_source, camera_size, frame_rate, has_virtual_camera, clock)
        self._renderer = FileRenderer(output_directory)
        self._thumbnail_stylizer = Stylizer(NO_STYLE, **options)  # shares no state with the live stream
        self._thumbnail_stylizer.steady = 0
        self._options = options
        self._output_directory = output_directory
        self._clock = clock
        self._player: FilePlayer | None = None  # of the file that was opened last
        self._is_file_selected = False
        self._temporary_paths: list[Path] = []
        self._notices: list[str] = []  # each stays until it is dismissed, since it may precede the first page
        self._next_maintenance_time = -inf
        self.refresh_cameras()
        self.editor.restore_settings(given_values or {})

    def run_streams(self, token: CancellationToken) -> None:
        """Run until `token` is cancelled. Then cancel any render, and save any recording and the settings."""
        with ExitStack() as stack:
            stack.callback(self._renderer.close)
            stack.callback(self.editor.save_settings)
            stack.callback(self.live.finish_recording)
            stack.callback(self._renderer.cancel_render)
            self.streams.run_streams(token, self._run_maintenance)

    def refresh_cameras(self) -> None:
        self._camera_labels = {str(index): name for index, name in list_cameras().items()}

    def open_file(self, file: MediaFile, is_temporary: bool = False) -> None:
        """Make `file` the source. With `is_temporary`, it is deleted once it has been replaced and is not rendered."""
        self._player = FilePlayer(file, self._clock)
        self._is_file_selected = True
        self._renderer.clear_status(keep_failure=True)
        if is_temporary:
            self._temporary_paths.append(file.path)

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        """As `SettingsEditor.change_settings`, but `source` may also be `FILE_SOURCE`."""
        selects_file = self._player is not None and changes.get("source") == FILE_SOURCE
        self.editor.change_settings({key: changes[key] for key in changes if not (selects_file and key == "source")})
        if "source" in changes:
            self._is_file_selected = selects_file

    def run_command(self, message: object) -> None:
        """Run one untrusted JSON message of the page. It may block while a style or a mask loads."""
        match message:
            case {"command": "change", "values": dict() as changes}:
                self._apply_values(changes, partial(self.change_settings, changes))
            case {"command": "snapshot"}:
                self.live.save_snapshot()
            case {"command": "start-recording"}:
                self.live.start_recording()
            case {"command": "stop-recording"}:
                self.live.stop_recording()
            case {"command": "seek", "seconds": seconds}:
                self._get_player().seek_to(seconds)
            case {"command": "play" | "pause" as command}:
                self._get_player().set_playing(command == "play")
            case {"command": "render"}:
                self._start_render()
            case {"command": "cancel-render"}:
                self._renderer.cancel_render()
            case {"command": "rename-style", "name": str() as name, "newName": str() as new_name}:
                self.editor.rename_style(name, new_name)
            case {"command": "remove-style", "name": str() as name}:
                self.editor.remove_style(name)
            case {"command": "load-preset", "name": str() as name}:
                self._apply_values(load_preset(name), partial(self.live.settings.load_preset, name))
            case {"command": "save-preset", "name": str() as name, "overwrite": bool() as overwrite}:
                self.live.settings.save_preset(name, overwrite)
            case {"command": "delete-preset", "name": str() as name}:
                delete_preset(name)
            case {"command": "dismiss-notice", "text": text}:
                self._notices = [notice for notice in self._notices if notice != text]
            case {"command": "dismiss-render"}:
                self._renderer.clear_status()
            case {"command": "cancel-segmenter"}:
                self.segmenter_loader.discard_commands()
            case _:
                raise InvalidArgumentError(f"unknown command {message!r:.80}")

    def get_state(self) -> dict[str, Any]:
        """Return what the control page displays, as JSON values."""
        status = self.live.get_status()
        values = self.live.settings.get_values()
        settings = self.editor.get_settings().to_dict()
        player = self._player if self._is_file_selected else None
        model = str(self._options.get("model", DEFAULT_MODEL))
        command_values = values | {
            "mirror": status.is_mirrored,
            "model": None if model == DEFAULT_MODEL else model,
            "segmenter": self._options.get("segmenter"),
        }
        render_status, presets = self._renderer.status, read_presets()
        return {
            "settings": settings | {"source": FILE_SOURCE} if player else settings,
            "ranges": SLIDER_RANGES,
            "extraStyles": values["style"][2:],
            "command": format_command(command_values, player.file if player else None),
            "styles": self._describe_styles(presets),
            "presets": [{"name": name, "isActive": presets.get(name) == values} for name in list_presets()],
            "sources": list(self._list_sources(settings["source"]).items()),
            "cameraSize": self.streams.camera_size,
            "file": _describe_player(player) if player else None,
            "render": asdict(render_status) if render_status else None,
            "outputs": list(self.list_outputs()),
            "outputDirectory": sanitize_text(str(self._output_directory.absolute())),
            "messages": [message for message in (self.streams.error_message, status.message) if message],
            "notices": self._notices,
            "segmenter": self.segmenter_loader.get_state(),
            "hasFrame": self.live.latest_chunk is not None,
            "recordingSeconds": None if status.recording_seconds is None else int(status.recording_seconds),
            "loweredShortEdge": status.lowered_short_edge,
        }

    def list_outputs(self) -> dict[str, Path]:
        """Return this run's snapshots, recordings and renders that still exist, by file name and newest first."""
        modification_times = {}
        for path in (*self.live.get_status().saved_paths, *self._renderer.saved_paths):
            with suppress(OSError):
                modification_times[path] = path.stat().st_mtime_ns
        return {path.name: path for path in sorted(modification_times, key=modification_times.__getitem__)[::-1]}

    def render_thumbnail(self, style_name: str) -> np.ndarray:
        """Return the latest source frame, or else the demo scene, in a style. Call it from one thread at a time."""
        chunk = self.live.latest_chunk
        image = chunk.source_frame.image if chunk and chunk.source_frame else draw_scene(0, _PLACEHOLDER_SIZE)
        self._thumbnail_stylizer.set_style(self.live.library.get_source(style_name))
        self._thumbnail_stylizer.reset()
        return self._thumbnail_stylizer(resize_image(image, fit_size(get_size(image), _MAX_THUMBNAIL_SIZE)))

    def _apply_values(self, values: Mapping[str, Any], command: Callable[[], None]) -> None:
        """Run `command`, which sets `values`. A new mask replaces any that still waits for the segmentation model."""
        if "mask" in values:
            self.segmenter_loader.discard_commands()
        if needs_model(values):
            self.segmenter_loader.run_with_model(command)
        else:
            command()

    def _get_source(self) -> SourceChoice:
        return self._player if self._player and self._is_file_selected else self.editor.source

    def _get_player(self) -> FilePlayer:
        if not (self._player and self._is_file_selected):
            raise BrushcamError("no file is open")
        return self._player

    def _start_render(self) -> None:
        player = self._get_player()
        self.editor.check_styles()
        values = self.live.settings.get_values()
        values["style"] = [self.live.library.get_source(name) for name in values["style"]]
        if player.file.is_image:
            values["steady"] = 0
        create_stylizer = partial(Stylizer, **values, **self._options)
        self._renderer.start_render(player.file, create_stylizer, self.live.get_status().is_mirrored)
        player.set_playing(False)  # playback would take half of the processor

    def _list_sources(self, stored_source: str) -> dict[str, str]:
        labels = {DEMO_SOURCE: "Demo scene", BROWSER_SOURCE: "This browser's camera", **self._camera_labels}
        labels.setdefault(stored_source, f"Camera {stored_source}")  # one that is not connected
        return labels | {FILE_SOURCE: Path(self._player.file.name).name} if self._player else labels

    def _describe_styles(self, presets: Mapping[str, Any]) -> list[dict[str, Any]]:
        user_files = self.live.library.list_user_files()
        return [
            {
                "name": name,
                "label": format_style_label(name),
                "credit": name if name in user_files else ", ".join(WORKS.get(name, [name])),
                "isUserStyle": name in user_files,
                "presets": [preset for preset, settings in presets.items() if name in settings["style"]],
            }
            for name in self.editor.list_style_names()
        ]

    def _show_notice(self, text: str) -> None:
        logger.warning("%s", text)
        self._notices = list(dict.fromkeys([*self._notices, text]))

    def _run_maintenance(self) -> None:
        """Save the settings and delete replaced uploads. An error must not interrupt a call, so they are retried."""
        if (now := self._clock.get_time()) > self._next_maintenance_time:
            self._next_maintenance_time = now + _MAINTENANCE_INTERVAL_SECONDS
            with suppress(BrushcamError):
                self.editor.save_settings()
            with suppress(OSError):  # Windows cannot delete a file that the previous stream still reads
                while len(self._temporary_paths) > 1 and not self._renderer.is_running:
                    self._temporary_paths[0].unlink(missing_ok=True)
                    del self._temporary_paths[0]


def _describe_player(player: FilePlayer) -> dict[str, Any]:
    return {
        "id": id(player),
        "durationSeconds": player.file.duration_seconds,
        "positionSeconds": player.playback.position_seconds,
        "isPlaying": player.playback.is_playing,
    }
