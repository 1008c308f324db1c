import sys
from pathlib import Path

import pytest

from brushcam.core.files import write_atomically


def test_macos_flushes_the_drive_cache_before_the_rename(monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    path, calls = Path("out.txt"), []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda _, command: calls.append((command, path.exists())))
        with write_atomically(path, overwrite=False) as temporary_path:
            temporary_path.write_text("data")
    assert calls == [(51, False)] and path.read_text() == "data"
