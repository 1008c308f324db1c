"""The codecs, tracks and metadata of a written video."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from helpers import (
    CORNERS,
    compute_rms,
    create_clip,
    create_test_pattern,
    decode_frames,
    find_beep_time,
    list_streams,
    probe_media,
    read_timestamps,
    run_ffmpeg,
    sample_corners,
    write_frames,
)

from brushcam import BrushcamError, stylize_video
from brushcam.media.sequence_reader import open_video

SUBTITLES = "1\n00:00:00,200 --> 00:00:00,800\nCafé <i>au</i> lait\n\n2\n00:00:02,100 --> 00:00:02,600\nTwo\nlines\n"


METADATA = """;FFMETADATA1
title=Holiday
creation_time=2020-05-06T07:08:09.000000Z
location=+48.8577+002.2950/
com.apple.quicktime.location.ISO6709=+48.8577+002.2950/
[CHAPTER]
TIMEBASE=1/1000
START=0
END=1500
title=Out
[CHAPTER]
TIMEBASE=1/1000
START=1500
END=3000
title=Back
"""


def create_beep_input(at, seconds):
    return ["-f", "lavfi", "-i", f"aevalsrc='sin(2000*t)*gte(t,{at})':d={seconds}"]


@pytest.fixture
def multitrack_path(tmp_path):
    (tmp_path / "words.srt").write_text(SUBTITLES, encoding="utf-8")
    (tmp_path / "tags.txt").write_text(METADATA)
    inputs = (
        "-f lavfi -i testsrc2=s=96x64:r=10:d=3",
        create_beep_input(2.2, 3),
        create_beep_input(2.5, 3),
        "-i words.srt -i tags.txt",
    )
    tracks = "-map 0 -map 1 -map 2 -map 3 -map_metadata 4 -map_chapters 4 -c:a:0 pcm_s16le -c:a:1 flac -c:s srt"
    languages = "-metadata:s:a:0 language=fra -metadata:s:a:1 language=deu -metadata:s:s:0 language=ita"
    run_ffmpeg(*inputs, tracks, languages, tmp_path / "movie.mkv")
    return tmp_path / "movie.mkv"


def test_default_output_is_stylized_and_widely_playable(tmp_path, style_path):
    source = create_clip(tmp_path / "in.mov", "-pix_fmt yuv444p", has_audio=True)
    assert stylize_video(source, tmp_path / "out.mp4", style_path).frames == 10
    video = list_streams(tmp_path / "out.mp4", "video")[0]
    data = (tmp_path / "out.mp4").read_bytes()
    assert (video["codec_name"], video["pix_fmt"], video["color_range"]) == ("h264", "yuv420p", "tv")
    assert {video[tag] for tag in ("color_space", "color_transfer", "color_primaries")} == {"bt709"}
    assert data.index(b"moov") < data.index(b"mdat")
    assert compute_rms(decode_frames(tmp_path / "out.mp4"), decode_frames(source)) > 20


@pytest.mark.parametrize(
    ("name", "codec", "expected_codec"),
    [
        ("out.mp4", "hevc", "hevc"),
        ("out.mkv", "hevc", "hevc"),
        ("out.mp4", "av1", "av1"),
        ("out.mkv", "vp9", "vp9"),
        ("out.mov", "prores", "prores"),
        ("out.mkv", "prores", "prores"),
        ("out.webm", None, "vp9"),
        ("out.webm", "av1", "av1"),
        ("out.gif", None, "gif"),
        ("OUT.MOV", None, "h264"),
    ],
)
def test_each_codec_keeps_colors_and_timestamps(render_video, tmp_path, name, codec, expected_codec):
    output = render_video(
        write_frames(tmp_path / "in.mp4", [create_test_pattern()] * 4, [0, 40, 80, 500]), name, codec=codec
    )
    assert list_streams(output, "video")[0]["codec_name"] == expected_codec
    assert read_timestamps(output) == pytest.approx([0, 0.04, 0.08, 0.5], abs=0.001)
    assert np.abs(sample_corners(decode_frames(output)[0]) - CORNERS).max() <= 8


def test_higher_quality_has_lower_error(render_video, tmp_path):
    source = create_clip(tmp_path / "in.mp4", "-crf 5")
    low, high = (
        compute_rms(decode_frames(render_video(source, f"{q}.mp4", quality=q)), decode_frames(source)) for q in (10, 95)
    )
    assert high < low / 1.5


@pytest.mark.parametrize(
    ("name", "encoder", "suffix", "expected_codec"),
    [
        ("in.mp4", "aac", ".mp4", "aac"),
        ("in.ts", "aac", ".mp4", "aac"),
        ("in.ts", "aac", ".mkv", "aac"),
        ("in.mp4", "aac", ".webm", "opus"),
        ("in.avi", "pcm_u8 -ar 8000", ".mp4", "aac"),
        ("in.avi", "libmp3lame", ".mp4", "mp3"),
        ("in.wmv", "wmav2", ".mp4", "aac"),
        ("in.webm", "libopus", ".mov", "aac"),
        ("in.webm", "libvorbis", ".webm", "vorbis"),
        ("in.mkv", "ac3 -ac 6", ".webm", "opus"),
        ("in.mkv", "ac3 -ac 6", ".mkv", "ac3"),
        ("in.mov", "pcm_s24le -ar 96000", ".mp4", "aac"),
    ],
)
def test_audio_is_copied_or_transcoded_in_sync(render_video, tmp_path, name, encoder, suffix, expected_codec):
    run_ffmpeg("-f lavfi -i testsrc2=s=96x64:r=25:d=1", create_beep_input(0.5, 1), f"-c:a {encoder}", tmp_path / name)
    output = render_video(tmp_path / name, f"out{suffix}")
    assert [stream["codec_name"] for stream in list_streams(output, "audio")] == [expected_codec]
    assert find_beep_time(output) == pytest.approx(find_beep_time(tmp_path / name), abs=0.03)


def test_copied_audio_is_bit_exact(render_video, tmp_path):
    source = create_clip(tmp_path / "in.mp4", has_audio=True)
    before, after = (run_ffmpeg("-i", path, "-vn -c copy -f adts -") for path in (source, render_video(source)))
    assert before == after


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_tracks_chapters_and_tags_are_kept_except_location(render_video, multitrack_path, suffix):
    output = render_video(multitrack_path, f"out{suffix}")
    report = probe_media(output)
    tracks = list_streams(output, "audio") + list_streams(output, "subtitle")
    assert [track["tags"]["language"] for track in tracks] in (["fra", "deu", "ita"], ["fra", "ger", "ita"])
    assert [find_beep_time(output, 0), find_beep_time(output, 1)] == pytest.approx([2.2, 2.5], abs=0.03)
    subtitle_text = run_ffmpeg("-i", output, "-f srt -").decode().replace("\r", "")
    assert "Café" in subtitle_text and "Two\nlines" in subtitle_text and "00:00:02,1" in subtitle_text
    assert [(c["tags"]["title"], round(float(c["start_time"]), 1)) for c in report["chapters"]] == [
        ("Out", 0),
        ("Back", 1.5),
    ]
    assert report["format"]["tags"]["creation_time"].startswith("2020-05-06T07:08:09")
    assert "48.8577" not in str(report) and b"48.8577" not in output.read_bytes()


def test_mp4_subtitles_convert_to_matroska(render_video, multitrack_path):
    assert (
        "<i>au</i>" in run_ffmpeg("-i", render_video(render_video(multitrack_path), "again.mkv"), "-f srt -").decode()
    )


def test_overlapping_subtitles_keep_their_times(render_video, tmp_path):
    (tmp_path / "words.srt").write_text("1\n00:00:00,200 --> 00:00:01,500\nA\n\n2\n00:00:00,800 --> 00:00:01,900\nB\n")
    run_ffmpeg("-f lavfi -i testsrc2=s=96x64:r=10:d=2 -i words.srt", tmp_path / "in.mkv")
    cues = run_ffmpeg("-i", render_video(tmp_path / "in.mkv"), "-f webvtt -").decode().split()
    assert " ".join(cues[1:]) == "00:00.200 --> 00:00.800 A 00:00.800 --> 00:01.500 A B 00:01.500 --> 00:01.900 B"


def test_unsupported_tracks_are_reported(render_video, multitrack_path, caplog):
    render_video(multitrack_path, "out.gif")
    assert "not copied: audio, subtitles, chapters" in caplog.text


def test_start_and_duration_trim_every_track(render_video, multitrack_path):
    output = render_video(multitrack_path, start=2, duration=0.8)
    assert len(decode_frames(output)) == 8
    assert compute_rms(decode_frames(output)[0], decode_frames(multitrack_path)[20]) < compute_rms(
        decode_frames(output)[0], decode_frames(multitrack_path)[19]
    )
    assert find_beep_time(output) == pytest.approx(0.2, abs=0.03)
    assert float(probe_media(output)["format"]["duration"]) == pytest.approx(0.8, abs=0.11)
    assert "00:00:00,100 --> 00:00:00,600" in run_ffmpeg("-i", output, "-f srt -").decode()
    assert [chapter["tags"]["title"] for chapter in probe_media(output)["chapters"]] == ["Back"]


@pytest.mark.parametrize("name", ["in.mp4", "in.ts", "in.avi"])
def test_seek_finds_the_exact_frame(render_video, tmp_path, name):
    source = create_clip(tmp_path / name, "-g 30 -q:v 2", seconds=16)
    first = decode_frames(render_video(source, start=14.5, duration=0.5))[0]
    assert np.argmin([compute_rms(first, image) for image in decode_frames(source)]) == 145


def test_start_after_the_end_is_rejected(render_video, multitrack_path):
    with pytest.raises(BrushcamError, match="no frames after 60 s"):
        render_video(multitrack_path, start=60)


@pytest.mark.skipif(sys.platform != "linux", reason="the scheduling policy is Linux's")
def test_av1_encoder_does_not_make_threads_real_time(identity_stylizer, tmp_path):
    policies = set()

    def record_policies(progress):
        for thread in psutil.Process().threads():
            with suppress(ProcessLookupError):
                policies.add(os.sched_getscheduler(thread.id))

    expected = {os.sched_getscheduler(0)}
    stylize_video(create_clip(tmp_path / "in.mp4"), "out.mp4", identity_stylizer, codec="av1", progress=record_policies)
    assert policies == expected == {os.sched_getscheduler(0)}


def test_range_between_frames_snaps_every_track(render_video, multitrack_path):
    expected = render_video(multitrack_path, "expected.mp4", start=2, duration=0.8)
    output = render_video(multitrack_path, "snapped.mp4", start=2.07, duration=0.78)
    options = "-show_entries", "packet=stream_index,pts,duration", "-show_chapters"
    assert (
        probe_media(output, *options)["chapters"][0]["start"] == probe_media(expected, *options)["chapters"][0]["start"]
    )
    for stream in ("v", "a"):
        arguments = *options, "-select_streams", stream
        assert probe_media(output, *arguments)["packets"] == probe_media(expected, *arguments)["packets"]
    assert "00:00:00,100 --> 00:00:00,600" in run_ffmpeg("-i", output, "-f srt -").decode()


@pytest.mark.parametrize(("start", "expected"), [(0.4, ["005.png", "006.png"]), (14.5, ["146.png", "147.png"])])
def test_sequence_is_numbered_by_source_frame(render_video, tmp_path, start, expected):
    render_video(create_clip(tmp_path / "in.mp4", "-g 10", seconds=16), "out/%03d.png", start=start, duration=0.2)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == expected


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.avi", "%02d.png"])
def test_adjacent_ranges_hold_each_frame_once(tmp_path, name):
    source = create_clip(tmp_path / name, seconds=1.5, video_source="testsrc2=s=48x32:r=30000/1001")

    def read_images(*time_range):
        with open_video(source, *time_range, fps=29.97 if name.endswith(".png") else None) as reader:
            return [frame.image.tobytes() for frame in reader.read_frames()]

    lengths = np.random.default_rng(0).integers(50, 400, 5).tolist()
    ranges = [(sum(lengths[:index]) / 1000, length / 1000) for index, length in enumerate([*lengths, 2000])]
    assert [image for time_range in ranges for image in read_images(*time_range)] == read_images()


@pytest.mark.parametrize(("name", "codec"), [("out.mp4", "h264"), ("out.webm", "vp9"), ("out.mov", "prores")])
def test_repeated_renders_keep_the_mean_levels(render_video, name, codec):
    def measure_means(path):
        with av.open(path) as container:
            frame = next(container.decode(video=0))
        bits = frame.format.components[0].bits
        dtype, scale = ("u1", 1) if bits == 8 else ("<u2", 4)
        return [np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width].mean() / scale for p in frame.planes]

    options = "-vf noise=alls=60,gblur=sigma=2,format=yuv420p -colorspace bt709 -crf 1"
    output = source = create_clip(Path("in.mp4"), options, 0.1, video_source="color=0xC89678:s=96x64:r=10")
    for index in range(3):
        output = render_video(output, f"{index}{name}", codec=codec, quality=100)
    assert measure_means(output) == pytest.approx(measure_means(source), abs=0.4)


def test_audio_track_without_a_decoder_is_named(render_video, caplog):
    path = create_clip(Path("in.mov"), "-map 0 -map 1 -map 1 -c:a:0 aac -c:a:1 pcm_s32be", has_audio=True)
    path.write_bytes(path.read_bytes().replace(b"in32", b"apac"))
    assert len(list_streams(render_video(path), "audio")) == 1
    assert "not copied: audio track 2 (it has no decoder, like an iPhone's spatial audio)" in caplog.text
