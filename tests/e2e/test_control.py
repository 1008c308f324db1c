"""`brushcam control` against a `brushcam live` process."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from cli_runner import invoke_cli
from helpers import (
    assert_rejected,
    compute_rms,
    create_clip,
    decode_frames,
    list_streams,
    run_cli,
    start_cli,
    wait_until,
)
from PIL import Image

from brushcam.live.instances import list_instances


def get_status():
    return json.loads(invoke_cli("control", "status", "--json").stdout)


def take_snapshot():
    return np.array(Image.open(invoke_cli("control", "snapshot").stdout.strip()))


def test_control_drives_a_live_process():
    source = decode_frames(create_clip(Path("in.mp4"), has_audio=True, video_source="smptebars=s=96x64:r=10"))[0]
    with start_cli(*"live --source in.mp4 --no-window --alpha 0 --output-directory takes".split()) as process:
        try:
            wait_until(lambda: list_instances() and get_status()["fps"])
            assert compute_rms(take_snapshot(), source) < 15
            assert run_cli("control", "record").returncode == 0
            invoke_cli("control", "style", "wood-engraving")
            invoke_cli("control", "alpha", 1)
            wait_until(lambda: compute_rms(take_snapshot(), source) > 40)
            assert get_status()["recording_seconds"] > 0
            path = Path(invoke_cli("control", "record").stdout.strip())
            assert path.parent == Path("takes").absolute()
            assert len(decode_frames(path)) > 0 and len(list_streams(path, "audio")) == 1
        finally:
            process.kill()
    assert_rejected(invoke_cli("control", "status"), "is running")  # although the kill left its registration


def test_control_imports_no_media_library():
    program = "import sys, brushcam.cli.control; print(*{'av', 'cv2', 'numpy', 'aiohttp'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
