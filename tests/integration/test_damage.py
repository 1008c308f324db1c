"""Lost frames are reported, and valid files are not."""

import os
import re
import threading
from pathlib import Path

import av
import pytest
from helpers import (
    create_clip,
    decode_frames,
    run_ffmpeg,
)

from brushcam import BrushcamError
from brushcam.media.reader import VideoReader

NOISE_FILTER = "noise=alls=60:allf=t"


H264_OPTIONS = "-c:v libx264 -preset veryfast -g 5"


FORMAT_OPTIONS = {
    "plain.mp4": f"{H264_OPTIONS} -movflags +faststart",
    "fragmented.mp4": f"{H264_OPTIONS} -movflags frag_keyframe+empty_moov",
    "plain.mkv": f"{H264_OPTIONS} -cluster_time_limit 400",
    "live.mkv": f"{H264_OPTIONS} -cluster_time_limit 400 -live 1",
    "plain.flv": H264_OPTIONS,
    "plain.ts": H264_OPTIONS,
    "plain.avi": "-q:v 2",
    "plain.mpg": "-q:v 2",
    "plain.wmv": "-q:v 2",
    "plain.ogv": "-q:v 9",
    "plain.mxf": "-q:v 2 -ar 48000",
}


def create_noisy_clip(name):
    options = f"-vf {NOISE_FILTER} {FORMAT_OPTIONS[name]}"
    return create_clip(Path(name), options, seconds=2, has_audio=True, video_source="testsrc2=s=96x64:r=25")


def count_frames(source, *time_range):
    with VideoReader(source, *time_range) as reader:
        return sum(1 for _ in reader.read_frames())


def read_damage_report(source, caplog):
    caplog.clear()
    try:
        count_frames(source)
    except BrushcamError as error:
        return str(error)
    return caplog.text


def create_pipe(data):
    os.mkfifo(path := Path("pipe"))
    threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    return path


@pytest.mark.parametrize("name", FORMAT_OPTIONS)
def test_zeroed_range_is_reported_with_an_amount(name, caplog):
    path = create_noisy_clip(name)
    assert count_frames(path) == 50 and count_frames(path, 0.5, 1) >= 25 and not caplog.text
    data = path.read_bytes()
    for start, end in ((len(data) * 4 // 10, len(data) * 6 // 10), (len(data) * 6 // 10, len(data))):
        path.write_bytes(data[:start] + bytes(end - start) + data[end:])
        assert re.search(r"damaged.*\d (s|frames|corrupt frames|zeroed bytes)\b", read_damage_report(path, caplog))


def test_flv_cut_at_a_tag_boundary_is_an_error():
    with av.open(path := create_noisy_clip("plain.flv")) as container:
        position = [packet.pos for packet in container.demux(video=0)][25]
    path.write_bytes(path.read_bytes()[:position])
    with pytest.raises(BrushcamError, match=r"truncated.* s is missing"):
        count_frames(path)
    assert count_frames(path, 0, 0.44) == 10


@pytest.mark.parametrize("name", ["plain.mp4", "fragmented.mp4", "plain.mkv", "plain.flv", "plain.avi", "plain.ts"])
def test_variable_rate_with_longer_audio_is_not_damage(name, caplog):
    inputs = "-f lavfi -i testsrc2=s=96x64:r=25:d=3 -f lavfi -i anullsrc=d=6"
    run_ffmpeg(inputs, f"-vf select='lt(n,10)+gt(n,59)' -vsync vfr {FORMAT_OPTIONS[name]}", path := Path(name))
    assert count_frames(path) == count_frames(create_pipe(path.read_bytes())) == 25
    assert count_frames(path, 1, 1.8) > 0 and not caplog.text


def test_estimated_duration_in_a_stream_is_not_damage(caplog):
    data = run_ffmpeg("-i", create_clip(Path("in.mkv")), "-t 30 -f matroska -")
    Path("streamed.mkv").write_bytes(data)
    assert count_frames(create_pipe(data)) == count_frames("streamed.mkv") == 10 and not caplog.text


def test_truncated_matroska_file_in_a_pipe_is_reported(caplog):
    data = create_noisy_clip("plain.mkv").read_bytes()
    assert "s at the end" in read_damage_report(create_pipe(data[: len(data) // 4]), caplog)


def test_alpha_side_data_is_not_damage(caplog):
    filters = "format=yuva420p,geq=lum=128:a='255*random(1)',select='not(between(n,3,6))'"
    path = create_clip(Path("alpha.webm"), f"-vf {filters} -vsync vfr -c:v libvpx-vp9 -deadline realtime -lossless 1")
    assert count_frames(path) == 6 and not caplog.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", "-movflags +faststart"),
        ("in.mkv", ""),
        ("in.webm", "-c:v libvpx"),
        ("in.avi", ""),
        ("in.gif", ""),
        ("in.flv", ""),
        ("in.wmv", ""),
        ("in.ogv", ""),
    ],
)
def test_truncated_source_is_reported_and_its_start_is_kept(render_video, tmp_path, name, options):
    source = create_clip(tmp_path / name, f"-vf {NOISE_FILTER} {options}", seconds=4)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 3 // 4])
    with pytest.raises(BrushcamError, match=r"truncated|damaged") as raised:
        render_video(source)
    assert not any("resume" in note for note in raised.value.__notes__)
    assert not Path("out.mp4").exists()
    assert 0 < len(decode_frames("out.partial.mp4")) < 40


def test_zeroed_cluster_is_reported(render_video, tmp_path, caplog):
    data = bytearray(
        create_clip(tmp_path / "in.mkv", f"-vf {NOISE_FILTER} -g 5 -cluster_time_limit 400", seconds=4).read_bytes()
    )
    cluster = data.index(bytes.fromhex("1f43b675"), len(data) // 3)
    data[cluster : cluster + 200] = bytes(200)
    Path("in.mkv").write_bytes(data)
    assert len(decode_frames(render_video("in.mkv"))) < 40
    assert "frames may be missing" in caplog.text


def test_corrupt_audio_packet_is_skipped(render_video, tmp_path):
    data = create_clip(tmp_path / "in.ts", "-c:v libx264 -c:a aac", seconds=4, has_audio=True).read_bytes()
    header = data.index(bytes.fromhex("fff150"), len(data) // 2)
    Path("in.ts").write_bytes(data[:header] + bytes.fromhex("fff1fc") + data[header + 3 :])
    assert len(decode_frames(render_video("in.ts"))) == 40
