"""Every kind of video decodes to what a player displays."""

import gc
from itertools import islice

import numpy as np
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
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError
from brushcam.media.reader import VideoReader

BEEP = ["-f", "lavfi", "-i", "aevalsrc='sin(2000*t)*gte(t,0.5)':d=1"]


def create_pattern_clip(directory, options, name="in.mp4", size=(96, 64)):
    Image.fromarray(create_test_pattern(*size)).save(directory / "pattern.png")
    run_ffmpeg("-loop 1 -i", directory / "pattern.png", "-frames:v 2", options, directory / name)
    return directory / name


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_rotation_and_mirroring_are_applied(render_video, tmp_path, rotation, mirror):
    actual = decode_frames(
        render_video(write_frames(tmp_path / "in.mp4", [create_test_pattern()] * 2, [0, 40], rotation, mirror))
    )[-1]
    expected = np.rot90(create_test_pattern(), rotation // 90)[:, :: -1 if mirror else 1]
    assert actual.shape == expected.shape
    assert np.abs(sample_corners(actual) - sample_corners(expected)).max() < 8


@pytest.mark.parametrize(("aspect", "size"), [("4/3", (128, 64)), ("2/3", (96, 96))])
def test_non_square_pixels_are_upscaled(render_video, tmp_path, aspect, size):
    assert decode_frames(render_video(create_clip(tmp_path / "in.mp4", f"-vf setsar={aspect}"))).shape[2:0:-1] == size


@pytest.mark.parametrize(("name", "size"), [("out.mp4", (62, 42)), ("out.webm", (61, 41)), ("out.gif", (61, 41))])
def test_odd_sizes_grow_by_one_only_where_the_codec_needs_it(render_video, tmp_path, name, size):
    source = create_clip(tmp_path / "in.mkv", "-c:v ffv1", video_source="testsrc=s=61x41:r=10")
    assert decode_frames(render_video(source, name)).shape == (10, size[1], size[0], 3)


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([0, 0, 17, 33, 40, 970]), min_size=2, max_size=8), st.sampled_from([".mp4", ".mkv"]))
def test_every_frame_keeps_its_timestamp(render_video, tmp_path, gaps, suffix):
    times = np.cumsum([0, *gaps]).tolist()
    gray_images = [np.full((32, 64, 3), 20 + 25 * index, np.uint8) for index in range(len(times))]
    output = render_video(write_frames(tmp_path / "in.mkv", gray_images, times), f"out{suffix}", overwrite=True)
    assert np.abs(read_timestamps(output) * 1000 - times).max() <= gaps.count(0) + 0.01
    assert (
        np.abs(
            decode_frames(output)[:, 0, 0, 1].astype(int) - [gray_image[0, 0, 0] for gray_image in gray_images]
        ).max()
        < 5
    )


def test_29_97_fps_is_not_rounded_and_the_last_frame_is_shown(render_video, tmp_path):
    output = render_video(create_clip(tmp_path / "in.mp4", seconds=1.001, video_source="testsrc2=s=96x64:r=30000/1001"))
    assert read_timestamps(output) == pytest.approx(np.arange(30) * 1001 / 30000, abs=1e-5)
    assert float(probe_media(output)["format"]["duration"]) == pytest.approx(1.001, abs=0.002)


@pytest.mark.parametrize("count", [1, 4])
def test_very_short_clips_keep_their_frames(render_video, tmp_path, count):
    assert (
        len(decode_frames(render_video(create_clip(tmp_path / "in.mov", f"-frames:v {count} -c:v prores_ks")))) == count
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("no-duration.webm", "-live 1 -c:v libvpx"),
        ("no-times.h264", ""),
        ("b-frames.avi", "-c:v libx264 -bf 2"),
        ("b-frames-mpeg4.avi", "-c:v mpeg4 -bf 2"),
        ("animated.gif", ""),
        ("old.flv", ""),
        ("old.wmv", ""),
        ("old.mpg", ""),
        ("timecode.mov", "-timecode 01:00:00:00"),
    ],
)
def test_other_containers_give_evenly_spaced_frames(render_video, tmp_path, name, options):
    times = read_timestamps(render_video(create_clip(tmp_path / name, options, video_source="testsrc2=s=96x64:r=25")))
    assert times - times[0] == pytest.approx(np.arange(25) / 25, abs=0.002)


@pytest.mark.parametrize("name", ["in.ts", "in.mkv", "in.mp4"])
def test_start_offset_is_removed_with_audio_in_sync(render_video, tmp_path, name):
    image = "-itsoffset 0.2 -f lavfi -i testsrc2=s=96x64:r=25:d=1"
    run_ffmpeg(image, BEEP, "-vsync passthrough -c:v libx264 -c:a aac -output_ts_offset 100", tmp_path / name)
    output = render_video(tmp_path / name)
    assert read_timestamps(output)[0] < 0.3
    assert find_beep_time(output) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_edit_list_is_applied(render_video, tmp_path, name):
    run_ffmpeg(
        "-ss 0.5 -i", create_clip(tmp_path / "whole.mp4", seconds=2, has_audio=True), "-c copy", tmp_path / "in.mp4"
    )
    output = render_video(tmp_path / "in.mp4", name)
    assert len(decode_frames(output)) == 15 and read_timestamps(output)[0] < 0.1
    assert compute_rms(decode_frames(output)[0], decode_frames(tmp_path / "whole.mp4")[5]) < 12


@pytest.mark.parametrize(("second", "has_letterbox"), [("192x128", False), ("64x96", True)])
def test_concatenated_recordings_of_different_sizes_are_continuous(render_video, tmp_path, second, has_letterbox):
    parts = [
        create_clip(
            tmp_path / f"{size}.ts", "-c:v libx264 -c:a aac", has_audio=True, video_source=f"color=white:s={size}:r=10"
        )
        for size in ("96x64", second)
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    output = render_video(tmp_path / "in.ts")
    assert np.diff(read_timestamps(output)) == pytest.approx([0.1] * 19, abs=0.08)
    assert read_timestamps(output, "a:0")[-1] == pytest.approx(2, abs=0.15)
    assert decode_frames(output).shape == (20, 64, 96, 3)
    assert (decode_frames(output)[-1, 32, 3].max() < 30) == has_letterbox


def test_audio_stays_in_sync_after_a_long_gap(render_video, tmp_path):
    silence = ["-af", "aselect='not(between(t,1,13))'"]
    run_ffmpeg(
        "-f lavfi -i testsrc2=s=96x64:r=5:d=15 -f lavfi -i sine=d=15", silence, "-c:v libx264", tmp_path / "in.ts"
    )
    assert read_timestamps(render_video(tmp_path / "in.ts"), "a:0")[-1] == pytest.approx(15, abs=0.1)


def test_8k_is_within_the_limit(tmp_path):
    source = create_clip(tmp_path / "in.mkv", "-frames:v 1 -c:v mjpeg", video_source="color=s=7680x4320")
    with VideoReader(source) as reader:
        assert reader.size == (7680, 4320)


def test_deinterlacing_keeps_the_frame_count(render_video, tmp_path):
    pan = "-vf scroll=h=0.03,tinterlace=interleave_top,setfield=tff -flags +ilme+ildct -c:v mpeg2video -q:v 2"
    source = create_clip(tmp_path / "in.ts", pan, video_source="smptebars=s=192x128:r=50")
    before = decode_frames(source)
    after = decode_frames(render_video(source))
    assert len(after) == len(before) == 25
    assert compute_rms(after[5, 0:60:2], after[5, 1:60:2]) < compute_rms(before[5, 0:60:2], before[5, 1:60:2]) / 4


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-vf scale=out_color_matrix=bt601 -colorspace smpte170m -pix_fmt yuv420p", (96, 64)),
        ("-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv420p", (96, 64)),
        ("-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv422p10le", (96, 64)),
        ("-vf scale=out_color_matrix=bt709:out_range=full -colorspace bt709 -pix_fmt yuvj420p", (96, 64)),
        ("-c:v mjpeg -pix_fmt yuvj422p", (96, 64)),
        ("-c:v libx264rgb", (96, 64)),
        ("-pix_fmt yuv420p", (96, 64)),
        ("-vf scale=out_color_matrix=bt709 -pix_fmt yuv420p", (1280, 720)),
    ],
)
def test_colors_survive_every_matrix_range_and_depth(render_video, tmp_path, options, size):
    assert (
        np.abs(
            sample_corners(decode_frames(render_video(create_pattern_clip(tmp_path, options, size=size)))[0]) - CORNERS
        ).max()
        <= 7
    )


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_is_tone_mapped_and_tagged_as_sdr(render_video, tmp_path, transfer):
    to_hdr = f"zscale=tin=bt709:pin=bt709:min=gbr:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
    source = create_pattern_clip(
        tmp_path, f"-vf {to_hdr} -color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    )
    output = render_video(source)
    assert np.abs(sample_corners(decode_frames(source)[0]) - CORNERS).mean() > 35
    # zscale applies HLG's system gamma to each channel rather than to luminance, so its pattern is a little pale.
    assert np.abs(sample_corners(decode_frames(output)[0]) - CORNERS).mean() < (12 if transfer == "smpte2084" else 25)
    assert list_streams(output, "video")[0]["color_transfer"] == "bt709"


def test_cover_art_is_not_selected_as_video(render_video, tmp_path, caplog):
    Image.fromarray(create_test_pattern(400, 400)).save(tmp_path / "cover.jpg")
    mapping = "-map 0 -map 1 -c copy -disposition:v:0 attached_pic"
    run_ffmpeg("-i", tmp_path / "cover.jpg", "-i", create_clip(tmp_path / "movie.mp4"), mapping, tmp_path / "in.mp4")
    assert decode_frames(render_video(tmp_path / "in.mp4")).shape == (10, 64, 96, 3)
    assert "cover art" in caplog.text


def test_files_without_video_are_rejected(render_video, tmp_path):
    run_ffmpeg(BEEP, tmp_path / "audio.mp4")
    (tmp_path / "notes.txt").write_text("not a video\n" * 500)
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 500)
    (tmp_path / "empty.mp4").touch()
    causes = {"audio.mp4": "no video", "notes.txt": "no video", "junk.mp4": "not a video", "empty.mp4": "is empty"}
    for name, cause in causes.items():
        with pytest.raises(BrushcamError, match=cause):
            render_video(tmp_path / name)
    assert not list(tmp_path.glob("out*"))


def test_oversized_frames_are_rejected(render_video, tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H9000 F25:1 Cmono\nFRAME\n")
    with pytest.raises(BrushcamError, match="over the limit"):
        render_video(tmp_path / "huge.y4m")


@pytest.mark.parametrize("frame_count", [1, None])
def test_closed_reader_leaves_nothing_for_the_garbage_collector(tmp_path, frame_count):
    """Native memory does not trigger the collector, so decoders in cycles would accumulate as a file loops."""
    clip = create_clip(tmp_path / "in.mp4")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        with VideoReader(clip) as reader:
            assert list(islice(reader.read_frames(), frame_count))
        del reader
        gc.collect()
        assert not [type(item) for item in gc.garbage if type(item).__module__.startswith(("av.", "brushcam."))]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("encoder", ["libx264 -bf 3", "libx264 -bf 0", "mpeg4 -bf 2"])
@pytest.mark.parametrize("start", [0, 11])
def test_avi_frames_are_not_late_by_the_decoder_delay(tmp_path, encoder, start):
    options = f"-vf negate=enable='eq(n,120)' -g 12 -c:v {encoder} -c:a pcm_s16le"
    source = create_clip(tmp_path / "in.avi", options, 13, True, "color=black:s=32x32:r=10")
    with VideoReader(source, start) as reader:
        frames = list(reader.read_frames())
    assert [start + frame.timestamp for frame in frames if frame.image.mean() > 128] == [12]
    assert [frame.timestamp * 10 for frame in frames] == list(range(130 - 10 * start))
