"""Shutdown on SIGINT, SIGTERM, SIGHUP and SIGBREAK."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from brushcam.core.cancellation import CancellationToken, block_forced_exit, is_forced_exit_blocked

_SHUTDOWN_TIMEOUT_SECONDS = 1.7
_SIGNAL_STATUS_OFFSET = 128

# Frame loops poll this, because Python discards an `Interrupted` that is raised inside a finalizer or a C callback.
interrupt_token = CancellationToken()

_signal_number: int = signal.SIGINT
_deferral = ExitStack()


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Click would discard along with its notes."""


def get_interrupt_status() -> int:
    """Return the exit status for the signal that raised `Interrupted`."""
    return _SIGNAL_STATUS_OFFSET + _signal_number


def on_interrupt(callback: Callable[[int], None]) -> None:
    """Replace the handler of every shutdown signal. `callback` gets the signal's number, on the main thread."""
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        signal_numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # ignored under nohup
        signal_numbers.append(signal.SIGHUP)
    for signal_number in signal_numbers:
        signal.signal(signal_number, lambda received_number, frame: callback(received_number))


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Around the whole program. A signal raises `Interrupted`, and forces an exit if a blocking call delays that."""
    on_interrupt(_raise_interrupted)
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    watchdog = threading.Thread(target=_force_exit_after_signal, args=[reader], daemon=True)
    watchdog.start()
    exit_status = 1

    @atexit.register  # before the command's own exit handlers, so it runs after them
    def skip_finalization() -> None:
        """A thread that is blocked inside a library would abort the interpreter as it shuts down."""
        if any(thread.daemon and thread is not watchdog for thread in threading.enumerate()):
            if sys.stdout:
                sys.stdout.flush()
            os._exit(exit_status)

    try:
        yield
    except SystemExit as system_exit:
        exit_status = int(system_exit.code or 0)
        raise


@contextmanager
def defer_interrupt(callback: Callable[[], None], unfinished_note: str | None = None) -> Iterator[None]:
    """Around work that should be saved: the first signal only calls `callback`. A second raises `Interrupted`.

    With `unfinished_note`, the first raises it too, with that note, once the block has ended.
    """
    deferred_signals = []

    def handle_first_signal(signal_number: int) -> None:
        deferred_signals.append(signal_number)
        on_interrupt(_raise_interrupted)
        callback()

    # Released only by `_raise_interrupted`, so that the command also ends normally after the block.
    _deferral.enter_context(block_forced_exit())
    on_interrupt(handle_first_signal)
    try:
        yield
    finally:
        if not interrupt_token.is_cancelled:
            on_interrupt(_raise_interrupted)
    if deferred_signals and unfinished_note:
        _raise_interrupted(deferred_signals[0], unfinished_note)


def _raise_interrupted(signal_number: int, *notes: str) -> NoReturn:
    global _signal_number
    on_interrupt(lambda _: None)  # a second signal must not corrupt the file that the first is finalizing
    _signal_number = signal_number
    _deferral.close()
    interrupt_token.cancel()
    interruption = Interrupted()
    interruption.__notes__ = list(notes)
    raise interruption


def _force_exit_after_signal(wakeup_socket: socket.socket) -> None:
    signal_number = wakeup_socket.recv(1)[0]
    time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
    while is_forced_exit_blocked():
        time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
    os.write(2, b"brushcam: stopped\n")
    os._exit(_SIGNAL_STATUS_OFFSET + signal_number)
