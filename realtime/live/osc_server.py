"""Remote control over OSC. Importing this needs the [osc] extra."""

import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from brushcam.core.errors import format_error, wrap_errors
from brushcam.live.control_commands import execute_command
from brushcam.live.controller import LiveController
from brushcam.live.osc_messages import ADDRESS_PREFIX, OscCommand, parse_datagram

_IDLE_POLL_SECONDS = 0.02
_BUSY_POLL_SECONDS = 0.05  # after a message; waking for each of a fader's would take time from the frames
_MAX_DATAGRAM_BYTES = 65_535
_MAX_DATAGRAMS_PER_POLL = 1000
_MAX_PENDING_COMMANDS = 1000
_ERROR_LOG_LIMIT = 20  # distinct addresses

logger = logging.getLogger(__name__)


@contextmanager
def serve_osc(controller: LiveController, host: str, port: int) -> Iterator[int]:
    """Run the commands that arrive until the block ends, and yield the UDP port. Raises `BrushcamError`."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        with wrap_errors(f"cannot receive OSC on {host}:{port}"):
            listener.bind((host, port))
        listener.setblocking(False)
        receiver, stop_event = _Receiver(controller, listener), threading.Event()
        thread = threading.Thread(target=receiver.run_until, args=[stop_event], daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            stop_event.set()
            thread.join()


def append_command(commands: list[OscCommand], command: OscCommand) -> None:
    """A fader's position replaces its pending one, unless another kind of command is between them."""
    for index in reversed(range(len(commands)) if command.is_fader_position else ()):
        if not commands[index].is_fader_position:
            break
        if commands[index].name == command.name:
            del commands[index]
            break
    if len(commands) < _MAX_PENDING_COMMANDS:
        commands.append(command)


class _Receiver:
    """Commands run on a second thread, so that the socket's buffer does not overflow while a style loads."""

    def __init__(self, controller: LiveController, listener: socket.socket) -> None:
        self._controller = controller
        self._listener = listener
        self._reported_subjects: set[str] = set()

    def run_until(self, stop_event: threading.Event) -> None:
        executor, task = ThreadPoolExecutor(1), None
        commands: list[OscCommand] = []
        poll_seconds = _IDLE_POLL_SECONDS
        while not stop_event.wait(poll_seconds):
            poll_seconds = _IDLE_POLL_SECONDS
            for command in self._receive_commands():
                poll_seconds = _BUSY_POLL_SECONDS
                append_command(commands, command)
            if commands and (task is None or task.done()):
                task, commands = executor.submit(self._run_commands, commands), []
        executor.shutdown(wait=False)

    def _receive_commands(self) -> Iterator[OscCommand]:
        for _ in range(_MAX_DATAGRAMS_PER_POLL):
            try:
                yield from parse_datagram(self._listener.recv(_MAX_DATAGRAM_BYTES))
            except BlockingIOError:
                return
            except Exception as error:  # python-osc's errors have no common base
                self._report_error("a datagram is not OSC", error)

    def _run_commands(self, commands: Sequence[OscCommand]) -> None:
        for command in commands:
            fade = command.fade or ("0" if command.is_fader_position else None)
            try:
                execute_command(self._controller, command.name, command.values, fade)
            except Exception as error:
                self._report_error(f"{ADDRESS_PREFIX}{command.name:.60}", error)

    def _report_error(self, subject: str, error: Exception) -> None:
        """Each subject is logged once, because a fader with the wrong range repeats its error."""
        self._controller.show_message(message := f"{subject}: {format_error(error):.300}")
        if subject not in self._reported_subjects and len(self._reported_subjects) < _ERROR_LOG_LIMIT:
            self._reported_subjects.add(subject)
            logger.warning("%s", message)
