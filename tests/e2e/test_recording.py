"""`live --record --overwrite` replaces a file only with one that plays."""

from pathlib import Path

from helpers import assert_rejected, decode_frames, limit_file_size, run_cli, start_cli, wait_until

RECORD_ARGUMENTS = ["live", "--source", "demo", "--camera-size", "320x180", "--no-window", "--overwrite", "--record"]
OLD_CONTENT = b"an earlier recording"


def test_failed_recording_keeps_the_old_file():
    (path := Path("out.mp4")).write_bytes(OLD_CONTENT)
    with limit_file_size(100):
        result = run_cli(*RECORD_ARGUMENTS, path, "--seconds", 0.5)
    assert_rejected(result, "File too large")
    assert path.read_bytes() == OLD_CONTENT and list(Path().iterdir()) == [path]


def test_overwriting_recording_survives_a_kill():
    (path := Path("out.mp4")).write_bytes(OLD_CONTENT)
    with start_cli(*RECORD_ARGUMENTS, path) as process:
        try:
            wait_until(lambda: path.read_bytes() != OLD_CONTENT)
        finally:
            process.kill()
    assert len(decode_frames(path)) >= 1 and list(Path().iterdir()) == [path]
