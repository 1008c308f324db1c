"""`Connection`: one page's WebSocket.

The page acknowledges each frame after drawing it and is then sent the latest, so a slow page skips frames.
The server answers each command with its state, so that a control whose change was rejected returns to its value.
"""

import asyncio
import json
from collections import deque
from contextlib import suppress

import cv2
import numpy as np
from aiohttp import WSMsgType, web

from brushcam.core.clock import SYSTEM_CLOCK
from brushcam.core.errors import BrushcamError, format_error
from brushcam.live.split_view import compose_split_view
from brushcam.studio.controller import StudioController

_MAX_FRAMES_IN_FLIGHT = 2  # so that the round-trip time does not limit the frame rate
_STATE_INTERVAL_SECONDS = 0.2
_STYLE_CHECK_INTERVAL_SECONDS = 1.0
_JPEG_PARAMETERS = (cv2.IMWRITE_JPEG_QUALITY, 88)


def encode_jpeg(image: np.ndarray) -> bytes:
    """`image` is HxWx3 uint8 RGB."""
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _JPEG_PARAMETERS)[1].tobytes()


class Connection:
    """Without `can_control`, the page receives stylized frames and nothing else."""

    def __init__(self, socket: web.WebSocketResponse, studio: StudioController, can_control: bool) -> None:
        self.socket = socket
        self.wakeup = asyncio.Event()  # set when there may be a frame to send
        self.owns_camera = False
        self._studio = studio
        self._can_control = can_control
        self._in_flight_capture_times: deque[float] = deque()
        self._source_fraction = 0.0
        self._commands: asyncio.Queue[object] = asyncio.Queue()
        self._sent_state: object = None

    async def serve_messages(self, connections: set[Connection]) -> None:
        """Run until the socket closes. `connections` holds every open connection."""
        control_loops = [self._run_commands, self._poll_state, self._check_styles] if self._can_control else []
        tasks = [asyncio.create_task(run_loop()) for run_loop in (self._send_frames, *control_loops)]
        try:
            async for message in self.socket:
                if message.type is WSMsgType.TEXT:
                    await self._handle_message(message.data)
                elif message.type is WSMsgType.BINARY and self._can_control:
                    # Of two pages that send camera frames, the first keeps ownership.
                    self.owns_camera = not any(other.owns_camera for other in connections - {self})
                    if self.owns_camera:
                        self._studio.streams.browser_camera.submit_jpeg(message.data)
                    await self.socket.send_json({"received": True})
        finally:
            for task in tasks:
                task.cancel()
            if self.owns_camera:
                self._studio.streams.release_browser_camera()

    async def _handle_message(self, text: str) -> None:
        try:
            message = json.loads(text)
        except ValueError, RecursionError:
            message = text  # reported as an unknown command
        match message:
            case {"shown": True}:
                if self._in_flight_capture_times:
                    latency_seconds = SYSTEM_CLOCK.get_time() - self._in_flight_capture_times.popleft()
                    await self.socket.send_json({"latency": 1000 * latency_seconds})
            case {"divider": int() | float() as fraction} if self._can_control and 0 <= fraction <= 1:
                self._source_fraction = fraction
            case _ if self._can_control:
                self._commands.put_nowait(message)
        self.wakeup.set()

    async def _run_commands(self) -> None:
        """In order, and apart from the socket's reader, so that frames flow while a style or a model loads."""
        with suppress(ConnectionError):
            while True:
                command = await self._commands.get()
                error_message = None
                try:
                    await asyncio.to_thread(self._studio.run_command, command)
                except Exception as error:
                    error_message = format_error(error)
                self._sent_state = self._studio.get_state()
                await self.socket.send_json({"state": self._sent_state, "reply": {"error": error_message}})

    async def _send_frames(self) -> None:
        sent_chunk = None
        sent_fraction = 0.0
        with suppress(ConnectionError):
            while True:
                chunk = self._studio.live.latest_chunk
                has_changed = chunk is not sent_chunk or self._source_fraction != sent_fraction
                if chunk and has_changed and len(self._in_flight_capture_times) < _MAX_FRAMES_IN_FLIGHT:
                    sent_chunk = chunk
                    sent_fraction = self._source_fraction
                    self._in_flight_capture_times.append(chunk.capture_time)
                    jpeg = await asyncio.to_thread(encode_jpeg, compose_split_view(chunk, sent_fraction))
                    await self.socket.send_bytes(jpeg)
                else:
                    await self.wakeup.wait()
                    self.wakeup.clear()

    async def _poll_state(self) -> None:
        with suppress(ConnectionError):
            while True:
                if (state := self._studio.get_state()) != self._sent_state:
                    self._sent_state = state
                    await self.socket.send_json({"state": state})
                await asyncio.sleep(_STATE_INTERVAL_SECONDS)

    async def _check_styles(self) -> None:
        while True:
            with suppress(BrushcamError):  # the file changed again during the check
                await asyncio.to_thread(self._studio.editor.check_styles)
            await asyncio.sleep(_STYLE_CHECK_INTERVAL_SECONDS)
