"""Disk and memory limits, which apply to a whole process."""

import resource
import subprocess
import sys

import pytest
from helpers import (
    assert_rejected,
    create_clip,
    run_cli,
)

NOISE_OPTIONS = "-vf noise=alls=60:allf=t"


def create_size_limiter(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize(
    "command",
    [
        "video in.mp4 -o out.mp4",
        "video in.mp4 -o out.mkv",
        "image painting.png -o out.png",
        "live --source in.mp4 --no-window --record live.mp4",
    ],
)
def test_file_size_limit_prints_one_line_and_leaves_no_output(tmp_path, style_path, command):
    create_clip(tmp_path / "in.mp4", NOISE_OPTIONS, seconds=10)
    assert_rejected(run_cli(*command.split(), preexec_fn=create_size_limiter(9000)), "cannot write", "File too large")
    assert not list(tmp_path.glob("out.???"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_peak_memory_is_independent_of_duration(tmp_path):
    def measure_peak_kilobytes(seconds):
        create_clip(tmp_path / f"{seconds}.mp4", "-preset ultrafast", seconds, True, "testsrc2=s=640x480:r=25")
        program = f"import brushcam; brushcam.stylize_video('{seconds}.mp4', 'out{seconds}.mp4', size=32)"
        program += "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        return int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)

    assert measure_peak_kilobytes(6) < measure_peak_kilobytes(2) + 20_000  # keeping the frames would take 90,000 more
