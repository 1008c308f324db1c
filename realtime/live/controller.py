"""`LiveController`: the commands and the status that the window, the studio and remote control share."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Protocol

from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError, InvalidArgumentError, format_error
from brushcam.core.files import find_unused_path
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.live.cameras import CameraSource
from brushcam.live.microphone import Microphone
from brushcam.live.recorder import Recorder
from brushcam.live.settings import LiveSettings
from brushcam.live.sound import LiveSound
from brushcam.live.sources import LiveSource
from brushcam.live.stream import LiveStream, StreamSummary
from brushcam.live.timing import ArrivalTimer
from brushcam.live.virtual_camera import VirtualCamera
from brushcam.media.images.files import write_image
from brushcam.media.protocols import Chunk, MediaSink
from brushcam.styles.library import StyleLibrary
from brushcam.styles.settings import RenderSettings

_MESSAGE_SECONDS = 4
_POLL_SECONDS = 0.02

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LiveStatus:
    settings: RenderSettings
    is_mirrored: bool
    has_frame: bool  # whether a stream runs and has displayed a frame
    recording_seconds: float | None  # None while nothing is recorded
    saved_paths: tuple[Path, ...]  # of the finished snapshots and recordings; absolute, oldest first
    message: str | None
    frame_rate: float  # of the last few frames
    latency_ms: float
    lowered_short_edge: int | None  # in pixels, while it is lowered to hold the frame rate

    @property
    def is_recording(self) -> bool:
        return self.recording_seconds is not None


class View(Protocol):
    def update_view(self, controller: LiveController, has_new_frame: bool) -> None:
        """Display `controller.latest_chunk`, and turn the user's input into commands. Called every 20 ms or sooner."""


class LiveController:
    """One thread calls `run_stream`. Any thread may call the commands and `get_status`.

    A command that writes a file returns at once, and reports to `LiveStatus.message`, and to `on_save_error`.
    Snapshots and recordings go to `output_directory`. A recording has the sound of `microphone`; or else, with
    `records_source_audio`, of the source, if the one that it starts with has any. The caller closes `virtual_camera`.
    """

    def __init__(
        self,
        stylizer: Stylizer,
        virtual_camera: MediaSink | None = None,
        clock: Clock = SYSTEM_CLOCK,
        *,
        output_directory: Path = Path(),
        microphone: Microphone | None = None,
        records_source_audio: bool = True,
    ) -> None:
        self.library = StyleLibrary(stylizer.builtin_style_names)
        self.settings = LiveSettings(stylizer, self.library)
        self.latest_chunk: Chunk | None = None  # has a `frame` and a `source_frame`; kept between streams
        self.on_save_error: Callable[[str], None] = lambda message: None
        self._stylizer = stylizer
        self._virtual_camera = virtual_camera
        self._clock = clock
        self._output_directory = output_directory
        self._microphone = microphone
        self._sound = stylizer.loudness = LiveSound(microphone, clock)
        self._records_source_audio = records_source_audio
        self._timer = ArrivalTimer(clock)  # shared by all streams, so that a recording can span them
        self._is_mirrored = False
        self._executor = ThreadPoolExecutor(1)  # for file access, which must not delay frames
        self._token = CancellationToken()
        self._stream_lock = threading.RLock()  # guards changes to the next two
        self._stream: LiveStream | None = None
        self._recorder: Recorder | None = None
        self._recording_start_time = 0.0
        self._saved_paths: tuple[Path, ...] = ()
        self._message = ("", -inf)  # the text and its expiry time
        self._deferred_error: Exception | None = None  # raised when the stream ends

    def run_stream(
        self,
        source: LiveSource,
        token: CancellationToken,
        view: View | None = None,
        *,
        recorder: Recorder | None = None,
        duration_seconds: float | None = None,
        hold_on_error: bool = False,
        keep_recording: bool = False,
        can_lower_size: bool = True,
    ) -> StreamSummary:
        """Run until `token` is cancelled, the source ends, or `duration_seconds` after the first frame.

        Then close any recording; with `keep_recording` it continues in the next stream, until `finish_recording`.
        Raises the errors of the source, the stylizer, the sinks and any failed save.
        With `hold_on_error`, an error of the source or the stylizer after the first frame does not end the run, so
        that a call keeps its virtual camera. It is raised at the end.
        Without `can_lower_size`, a slow machine drops frames but keeps the inference size.
        """
        if isinstance(source, CameraSource) and isinstance(self._virtual_camera, VirtualCamera):
            source.exclude_device(self._virtual_camera.device)
        self._token = token
        stream = LiveStream(
            source, self._stylizer, self._clock, self._timer, self._mirror_frame, self.settings, can_lower_size
        )
        stream.source.on_packets = self._sound.add_source_packets
        with self._stream_lock:
            self._stream = stream
            self._replace_recorder(recorder or self._recorder)
        try:
            with stream:
                self._display_frames(stream, view, inf if duration_seconds is None else duration_seconds, hold_on_error)
        except BaseException:
            with suppress(BrushcamError):  # the first error is the cause
                self._finish_stream(keep_recording)
            raise
        self._finish_stream(keep_recording)
        return stream.create_summary()

    def get_status(self) -> LiveStatus:
        stream, recorder = self._stream, self._recorder
        text, expiry_time = self._message
        message = text if self._clock.get_time() < expiry_time else None
        settings = self._stylizer.timeline.final_settings
        return LiveStatus(
            settings=settings,
            is_mirrored=self._is_mirrored,
            has_frame=bool(stream and stream.frame_count),
            recording_seconds=self._clock.get_time() - self._recording_start_time if recorder else None,
            saved_paths=self._saved_paths,
            message=(stream.source.get_status() if stream else None)
            or message
            or (recorder.get_status() if recorder else None)
            or (self._find_sound_problem() or self._sound.get_status() if settings.react else None),
            frame_rate=stream.statistics.compute_frame_rate() if stream else 0.0,
            latency_ms=stream.statistics.compute_latency_ms() if stream else 0.0,
            lowered_short_edge=stream.lowered_short_edge if stream else None,
        )

    def check_sound(self, source: LiveSource | None = None) -> None:
        """Raise `InvalidArgumentError` if `react` would have no sound with `source`, by default the running one."""
        if problem := self._find_sound_problem(source):
            raise InvalidArgumentError(problem, "react")

    def stop_stream(self) -> None:
        """Cancel the token that `run_stream` was given."""
        self._token.cancel()

    def submit_task[Result](self, task: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Run `task`, which may load a file, after the earlier ones. An error becomes `LiveStatus.message`."""
        return self._executor.submit(self._run_task, partial(task, *arguments), False)

    def load_shortcut(self, key: str) -> None:
        """Fade to the entry of `LiveSettings.list_shortcuts`, if there is one. It blocks."""
        shortcut = self.settings.list_shortcuts().get(key)
        if shortcut and shortcut.is_preset:
            self.settings.load_preset(shortcut.name)
            self.show_message(f"preset {shortcut.name}")
        elif shortcut:
            self.settings.select_style(shortcut.name)

    def set_mirror(self, is_mirrored: bool) -> None:
        self._is_mirrored = is_mirrored

    def show_message(self, text: str) -> None:
        """Set `LiveStatus.message` for a few seconds."""
        self._message = (text, self._clock.get_time() + _MESSAGE_SECONDS)

    def save_snapshot(self) -> Future[Path] | None:
        """Write the latest stylized frame. Return the file's future path, or None if there is no frame."""
        chunk = self.latest_chunk
        if not (chunk and chunk.frame):
            return None
        return self._executor.submit(self._run_task, partial(self._write_snapshot, chunk.frame), True)

    def create_recorder(self, path: Path | None, source_has_audio: bool, overwrite: bool = False) -> Recorder:
        """Return a `Recorder` with this controller's sound. Raises `BrushcamError` if the microphone does not open."""
        has_source_audio = source_has_audio and self._records_source_audio
        return Recorder(path, overwrite, has_source_audio=has_source_audio, microphone=self._microphone)

    def start_recording(self) -> None:
        """It does nothing during a recording. Raises `BrushcamError` with no stream, or if the microphone fails."""
        with self._stream_lock:
            if self._recorder:
                return
            if not self._stream:
                raise BrushcamError("there is no video to record")
            self._replace_recorder(
                self.create_recorder(self._create_output_path(".mp4"), self._stream.source.has_audio)
            )

    def stop_recording(self) -> Future[Path | None]:
        """Return the file's future path, which is None if nothing was recorded."""
        with self._stream_lock:
            recorder = self._recorder
            self._replace_recorder(None)
            return self._executor.submit(self._run_task, partial(self._close_recorder, recorder), True)

    def toggle_recording(self) -> None:
        """If no recording can start, `LiveStatus.message` says why."""
        with self._stream_lock, suppress(BrushcamError):
            self._run_task(self.stop_recording if self._recorder else self.start_recording, False)

    def finish_recording(self, keep_recording: bool = False) -> None:
        """Close any recording, and wait for every pending save. Raises the error of one that failed.

        With `keep_recording`, only a recording that has failed is closed.
        """
        with self._stream_lock:
            is_kept = keep_recording and self._recorder and not self._recorder.error
            last_task = self._executor.submit(lambda: None) if is_kept else self.stop_recording()
        last_task.exception()
        error, self._deferred_error = self._deferred_error, None
        if error:
            raise error

    def _display_frames(
        self, stream: LiveStream, view: View | None, duration_seconds: float, hold_on_error: bool
    ) -> None:
        deadline = inf
        held_error = None
        while not (self._token.is_cancelled or stream.has_ended) and self._clock.get_time() < deadline:
            self._sound.set_active(self._stylizer.react is not None)
            chunk = None
            try:
                chunk = None if held_error else stream.poll_chunk(_POLL_SECONDS)
            except Exception as error:
                if not (hold_on_error and stream.frame_count):
                    raise
                held_error = error
            if held_error:
                self._hold_last_frame(held_error)
            self.latest_chunk = chunk or self.latest_chunk
            if view:
                view.update_view(self, chunk is not None)
            if chunk:
                stream.mark_displayed(chunk)
                deadline = min(deadline, self._clock.get_time() + duration_seconds)

    def _hold_last_frame(self, error: Exception) -> None:
        for sink in self._list_sinks():
            sink.write(Chunk())  # a sink that has failed raises again, which ends the run
        if error is not self._deferred_error:
            logger.warning("%s; the virtual camera holds the last frame", format_error(error))
        self._deferred_error = error
        self.show_message(format_error(error))
        self._token.wait(_POLL_SECONDS)

    def _find_sound_problem(self, source: LiveSource | None = None) -> str | None:
        origin = source or (stream.source if (stream := self._stream) else None)
        if origin is None or origin.has_audio or self._microphone:
            return None
        return f"{origin.name} has no sound for react to follow: use a source with sound, or start with --mic"

    def _finish_stream(self, keep_recording: bool) -> None:
        self._sound.set_active(False)
        with self._stream_lock:
            self._stream = None
        self.finish_recording(keep_recording)

    def _list_sinks(self) -> list[MediaSink]:
        return [sink for sink in (self._recorder, self._virtual_camera) if sink]

    def _replace_recorder(self, recorder: Recorder | None) -> None:
        previous_recorder = self._recorder
        if recorder is not previous_recorder:
            self._recording_start_time = self._clock.get_time()
        self._recorder = recorder
        if self._stream:
            self._stream.set_sinks(self._list_sinks())
        if previous_recorder and previous_recorder is not recorder:
            previous_recorder.close_inputs()  # its `close` may be queued behind a download

    def _mirror_frame(self, frame: Frame) -> Frame:
        """Runs after stylization, so that a mask is mirrored with the image."""
        return frame.mirror() if self._is_mirrored else frame

    def _create_output_path(self, suffix: str) -> Path:
        return find_unused_path(self._output_directory / (time.strftime("brushcam-%Y%m%d-%H%M%S") + suffix))

    def _write_snapshot(self, frame: Frame) -> Path:
        path = self._create_output_path(".png")
        write_image(path, frame.image)
        return self._report_saved(path)

    def _close_recorder(self, recorder: Recorder | None) -> Path | None:
        return self._report_saved(recorder.path) if recorder and recorder.close() and recorder.path else None

    def _report_saved(self, path: Path) -> Path:
        logger.info("saved %s", path)
        self._saved_paths += (path.absolute(),)
        self.show_message(f"saved {path.absolute()}")
        return path.absolute()

    def _run_task[Result](self, task: Callable[[], Result], is_save: bool) -> Result:
        try:
            return task()
        except Exception as error:
            self.show_message(str(error))
            if is_save:  # the stream continues, but does not end as a success
                self._deferred_error = self._deferred_error or error
                self.on_save_error(str(error))
            else:
                logger.warning("%s", error)
            raise
