import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from brushcam.cli import interrupts
from brushcam.core.cancellation import CancellationToken, is_forced_exit_blocked


@pytest.fixture
def handlers(monkeypatch):
    """The installed handlers by signal number. The process's own are not changed."""
    handlers = {}
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    monkeypatch.setattr(interrupts, "interrupt_token", CancellationToken())
    monkeypatch.setattr(interrupts, "_deferral", ExitStack())
    monkeypatch.setattr("brushcam.core.cancellation._exit_blockers", set())
    return handlers


def test_sigbreak_is_handled_on_windows(handlers, monkeypatch):
    monkeypatch.setattr(interrupts, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(signal, "SIGBREAK", 21, raising=False)
    received_numbers = []
    interrupts.on_interrupt(received_numbers.append)
    handlers[21](21, None)
    assert received_numbers == [21]


def test_defer_interrupt_defers_only_the_first_signal(handlers):
    work_token = CancellationToken()
    with pytest.raises(interrupts.Interrupted), interrupts.defer_interrupt(work_token.cancel):
        handlers[signal.SIGINT](signal.SIGINT, None)
        assert work_token.is_cancelled and is_forced_exit_blocked() and not interrupts.interrupt_token.is_cancelled
        handlers[signal.SIGTERM](signal.SIGTERM, None)
    assert interrupts.interrupt_token.is_cancelled and not is_forced_exit_blocked()
    assert interrupts.get_interrupt_status() == 128 + signal.SIGTERM
