"""Creating small media files, reading them with ffmpeg and ffprobe, and running the CLI."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
import pytest

from brushcam.engine.state import AreaState

COMMAND = [sys.executable, "-m", "brushcam"]
# Four colors that distinguish every rotation and reflection, and that a wrong matrix or range shifts.
CORNERS = np.array([[(40, 200, 60), (220, 30, 200)], [(230, 40, 30), (20, 210, 220)]], np.uint8)


def require_program(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the {program} program")


def create_test_pattern(width=96, height=64):
    return CORNERS.repeat(height // 2, 0).repeat(width // 2, 1)


def sample_corners(image):
    height, width = image.shape[:2]
    return image[height // 4 :: height // 2, width // 4 :: width // 2][:2, :2, :3].astype(int)


def compute_rms(a, b):
    return float(np.sqrt(np.mean((a.astype(float) - b) ** 2)))


def run_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def start_cli(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **options)


def assert_rejected(result, *words):
    assert result.returncode != 0
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@contextmanager
def limit_file_size(byte_count):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.02)
    return result


def run_ffmpeg(*arguments):
    """Plain strings are split into words; paths and lists are passed as they are."""
    require_program("ffmpeg")
    words = []
    for argument in arguments:
        if isinstance(argument, str):
            words += argument.split()
        else:
            words += argument if isinstance(argument, list) else [f"file:{argument}"]
    return subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *words], stdout=subprocess.PIPE, check=True).stdout


def create_clip(path, options="", seconds=1, has_audio=False, video_source="testsrc2=s=96x64:r=10"):
    tone = f"-f lavfi -i sine=d={seconds}" if has_audio else ""
    run_ffmpeg(f"-f lavfi -i {video_source}:d={seconds}", tone, options, path)
    return path


def write_frames(path, images, milliseconds, rotation=0, mirror=False):
    with av.open(f"file:{path}", "w") as output:
        stream = output.add_stream("libx264", 25, {"crf": "8", "bf": "0"})
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.time_base = time_base = Fraction(1, 1000)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = index, time_base
            output.mux(_retime_packets(stream.encode(frame), milliseconds))
        output.mux(_retime_packets(stream.encode(), milliseconds))
    return path


def _retime_packets(packets, milliseconds):
    for packet in packets:
        packet.pts = packet.dts = milliseconds[packet.pts]
        packet.duration = 40
    return packets


def probe_media(path, *options):
    arguments = options or ("-show_streams", "-show_format", "-show_chapters")
    return json.loads(_run_ffprobe(str(path), arguments, _identify_file(path)))


def _identify_file(path):
    """A cache key that changes with the contents. It is unique for anything but a regular file."""
    return hash(Path(path).read_bytes()) if Path(path).is_file() else object()


@lru_cache(16)
def _run_ffprobe(path, arguments, cache_key):
    require_program("ffprobe")
    command = ["ffprobe", "-v", "quiet", "-of", "json", *arguments, f"file:{path}"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def list_streams(path, kind):
    return [stream for stream in probe_media(path)["streams"] if stream["codec_type"] == kind]


def read_timestamps(path, stream="v:0"):
    report = probe_media(path, "-show_entries", "stream=index,codec_type:frame=stream_index,best_effort_timestamp_time")
    index = [item["index"] for item in report["streams"] if item["codec_type"][0] == stream[0]][int(stream[2:])]
    frames = (frame for frame in report["frames"] if frame.get("stream_index") == index)
    return np.array([float(frame.get("best_effort_timestamp_time", "nan")) for frame in frames])


def decode_frames(path):
    """Return a read-only NxHxWx3 array."""
    return _decode_frames(Path(path), _identify_file(path))


@lru_cache(4)
def _decode_frames(path, cache_key):
    data = run_ffmpeg("-i", path, "-map 0:v:0 -vsync passthrough -pix_fmt rgb24 -c:v ppm -f image2pipe -")
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", data)
    width, height = map(int, header.groups())
    files = np.frombuffer(data, np.uint8).reshape(-1, header.end() + width * height * 3)
    return files[:, header.end() :].reshape(-1, height, width, 3)


def find_beep_time(path, track=0):
    """Return the seconds from the first video frame to the first loud audio sample."""
    raw = run_ffmpeg("-i", path, f"-map 0:a:{track} -ac 1 -ar 8000 -f f32le -")
    onset = np.argmax(np.abs(np.frombuffer(raw, np.float32)) > 0.2) / 8000
    return read_timestamps(path, f"a:{track}")[0] + onset - read_timestamps(path)[0]


def keep_only_sprites(stylizer):
    """Discard the history that the next frame would be blended with. Its strokes stay where they have moved to."""
    areas = {key: AreaState(area.track) for key, area in stylizer.state.areas.items()}
    stylizer.state = replace(stylizer.state, areas=areas)
    return stylizer
