from concurrent.futures import ThreadPoolExecutor

import pytest

from brushcam.core.cancellation import CancellationToken, block_forced_exit, is_forced_exit_blocked
from brushcam.core.errors import CancelledError


def test_wait_times_out_until_cancelled():
    token = CancellationToken()
    assert not token.wait(0.001)
    token.raise_if_cancelled()
    token.cancel()
    assert token.wait(0)
    with pytest.raises(CancelledError):
        token.raise_if_cancelled()


@pytest.mark.timeout(20)
def test_cancel_wakes_every_waiting_thread():
    token = CancellationToken()
    with ThreadPoolExecutor(3) as executor:
        waits = [executor.submit(token.wait, 30) for _ in range(3)]
        token.wait(0.02)
        token.cancel()
        assert [wait.result(10) for wait in waits] == [True] * 3


def test_forced_exit_is_blocked_until_the_last_block_ends(monkeypatch):
    monkeypatch.setattr("brushcam.core.cancellation._exit_blockers", set())
    with block_forced_exit():
        with pytest.raises(KeyError), block_forced_exit():
            raise KeyError
        assert is_forced_exit_blocked()
    assert not is_forced_exit_blocked()
