"""`StreamRunner`: runs the selected source through a `LiveController` while anything uses its frames."""

import logging
from collections.abc import Callable
from contextlib import closing
from math import inf

from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import Clock
from brushcam.core.errors import format_error
from brushcam.core.frame import Size
from brushcam.live.controller import LiveController
from brushcam.live.sources import LiveSource, open_source
from brushcam.studio.browser_camera import BrowserCameraSource
from brushcam.studio.player import FilePlayer
from brushcam.studio.settings import BROWSER_SOURCE

type SourceChoice = str | FilePlayer  # a str is a value of `StudioSettings.source`

_IDLE_TIMEOUT_SECONDS = 3.0  # long enough to reload the page
_FRAME_EXPIRY_SECONDS = 5.0
_BACKOFF_SECONDS = 2.0
_POLL_SECONDS = 0.05

logger = logging.getLogger(__name__)


class StreamRunner:
    """`run_streams` occupies the main thread, where macOS requires cameras to be opened.

    It clears `live.latest_chunk` when the source stops, so that no new client or snapshot gets a closed camera's frame.
    """

    def __init__(
        self,
        live: LiveController,
        get_source: Callable[[], SourceChoice],
        camera_size: Size,
        frame_rate: float,
        has_virtual_camera: bool,
        clock: Clock,
    ) -> None:
        self.camera_size = camera_size
        self.browser_camera = BrowserCameraSource(clock)
        self.client_count = 0
        self.error_message = ""  # of the source, until it delivers a frame
        self.on_frame: Callable[[], object] = lambda: None
        self._live = live
        self._get_source = get_source
        self._frame_rate = frame_rate
        self._has_virtual_camera = has_virtual_camera
        self._clock = clock
        self._token = CancellationToken()
        self._on_poll: Callable[[], object] = lambda: None
        self._running_source: SourceChoice = ""
        self._previewed_settings: object = None
        self._last_active_time = -inf
        self._last_frame_time = -inf
        self._camera_close_time = -inf

    def run_streams(self, token: CancellationToken, on_poll: Callable[[], object]) -> None:
        """Run until `token` is cancelled, and call `on_poll` many times a second. A recording is left open."""
        self._token = token
        self._on_poll = on_poll
        while not token.is_cancelled:
            if (source := self._get_source()) != self._running_source:
                self._running_source = source
                self.error_message = ""
            if self._is_active():
                self._run_stream()
            retry_time = self._clock.get_time() + (_BACKOFF_SECONDS if self.error_message else _POLL_SECONDS)
            while self._is_source_current() and self._clock.get_time() < retry_time:
                on_poll()
                self._clock.sleep(_POLL_SECONDS)

    def release_browser_camera(self) -> None:
        """The page that sent the frames has closed. The stream continues, since that page may be reloading."""
        if self._running_source == BROWSER_SOURCE:
            self._camera_close_time = self._clock.get_time()

    def update_view(self, controller: LiveController, has_new_frame: bool) -> None:
        """Implements `View`."""
        now = self._clock.get_time()
        if has_new_frame:
            self.error_message = ""
            self._last_frame_time = now
            self.on_frame()
        chunk = controller.latest_chunk
        has_expired = now > self._last_frame_time + _FRAME_EXPIRY_SECONDS
        if chunk and (has_expired or chunk.capture_time < self._camera_close_time):
            controller.latest_chunk = None
        if isinstance(self._running_source, FilePlayer):
            self._refresh_preview(self._running_source)
        self._on_poll()
        if not (self._is_source_current() and self._is_active()):
            self.browser_camera.close()  # first, or stopping the stream would wait for its blocked read
            controller.stop_stream()

    def _run_stream(self) -> None:
        self.browser_camera = BrowserCameraSource(self._clock)
        try:
            with closing(self.browser_camera):
                source = self._open_source()
                can_lower_size = not isinstance(source, FilePlayer)  # a file's preview must match its render
                self._live.run_stream(
                    source, CancellationToken(), self, keep_recording=True, can_lower_size=can_lower_size
                )
        except Exception as error:  # open pages and the virtual camera hold the last stylized frame until a retry works
            message = format_error(error)
            if message != self.error_message:
                logger.warning("%s", message)
            self.error_message = message
        self._live.latest_chunk = None

    def _open_source(self) -> LiveSource:
        if isinstance(self._running_source, FilePlayer):
            return self._running_source
        if self._running_source == BROWSER_SOURCE:
            return self.browser_camera
        return open_source(self._running_source, self.camera_size, self._frame_rate)

    def _refresh_preview(self, player: FilePlayer) -> None:
        status = self._live.get_status()
        settings = status.settings, status.is_mirrored
        if settings != self._previewed_settings:
            self._previewed_settings = settings
            player.refresh_frame()

    def _is_source_current(self) -> bool:
        return not self._token.is_cancelled and self._running_source == self._get_source()

    def _is_active(self) -> bool:
        """A camera is open only while something uses its frames."""
        now = self._clock.get_time()
        if self.client_count or self._has_virtual_camera or self._live.get_status().is_recording:
            self._last_active_time = now
        return now < self._last_active_time + _IDLE_TIMEOUT_SECONDS
