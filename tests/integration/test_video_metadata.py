"""What an editor's file keeps: its codec, timecode, crop and projection."""

import struct
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import compute_rms, create_clip, decode_frames, list_streams, probe_media, read_timestamps

from brushcam.media.ebml import find_element
from brushcam.pipeline.batch.planning import choose_video_suffix


def create_box(box_type, payload):
    return struct.pack(">I", 8 + len(payload)) + box_type + payload


def create_clip_with_boxes(name, boxes):
    """The index is at the end of the file, so it can grow."""
    path = create_clip(Path(name), "-crf 5", has_audio=True)
    data = bytearray(path.read_bytes())
    offset = data.rindex(b"moov")
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = data.index(box_type, offset)
        (length,) = struct.unpack_from(">I", data, offset - 4)
        struct.pack_into(">I", data, offset - 4, length + len(boxes))
    data[offset - 4 + length : offset - 4 + length] = boxes
    path.write_bytes(data)
    return path


def create_panorama(layout):
    pose = create_box(b"prhd", struct.pack(">4i", 0, 90 << 16, -10 << 16, 0))
    spherical = create_box(b"sv3d", create_box(b"svhd", bytes(5)) + create_box(b"proj", pose + layout))
    return create_clip_with_boxes("in.mp4", create_box(b"st3d", bytes(4) + b"\1") + spherical)


def read_side_data(path):
    with av.open(str(path)) as container:
        return container.streams.video[0].cctx.coded_side_data


@pytest.mark.parametrize(("profile", "expected_profile"), [(2, "Standard"), (4, "4444")])
def test_prores_input_gives_prores_output(render_video, profile, expected_profile):
    pixel_format = "yuv444p10le" if profile == 4 else "yuv422p10le"
    source = create_clip(Path("in.mov"), f"-c:v prores_ks -profile:v {profile} -pix_fmt {pixel_format}", seconds=0.2)
    stream = list_streams(render_video(source, "out.mov"), "video")[0]
    assert (stream["codec_name"], stream["profile"]) == ("prores", expected_profile)


def test_prores_in_a_read_only_container_defaults_to_quicktime():
    source = create_clip(Path("in.avi"), "-c:v prores_ks", seconds=0.2)
    assert [choose_video_suffix(source, codec) for codec in (None, "h264", "ffv1")] == [".mov", ".mp4", ".mkv"]


def test_sequence_round_trip_through_ffv1_is_lossless(render_video):
    source = create_clip(Path("%02d.png"), seconds=0.3)
    output = render_video(source, "out.mkv", codec="ffv1", fps=5)
    assert read_timestamps(output) == pytest.approx([0, 0.2, 0.4])
    assert np.array_equal(decode_frames(render_video(output, "out/%02d.png")), decode_frames(source))
    assert sorted(path.name for path in Path("out").iterdir()) == ["01.png", "02.png", "03.png"]


@pytest.mark.parametrize(
    ("source", "name", "start", "expected"),
    [
        ("in.mov", "out.mov", 0, "01:02:03:04"),
        ("in.mov", "out.mp4", 0.4, "01:02:03:14"),
        ("in.mov", "out.mkv", 0, "01:02:03:04"),
        ("in.mxf", "out.mov", 0, "01:02:03:04"),
        ("in.mkv", "out.mov", 0, "01:02:03:04"),
    ],
)
def test_timecode_is_kept(render_video, caplog, source, name, start, expected):
    output = render_video(create_clip(Path(source), "-r 25 -timecode 01:02:03:04"), name, start=start)
    tags = probe_media(output)["streams"][0]["tags"]
    assert tags.get("timecode", tags.get("TIMECODE")) == expected
    assert not caplog.text


def test_clean_aperture_is_applied(render_video):
    source = create_clip_with_boxes("in.mov", create_box(b"clap", struct.pack(">8i", 64, 1, 40, 1, 8, 1, -4, 1)))
    with av.open(str(source)) as container:
        expected = next(container.decode(video=0)).to_ndarray(format="rgb24")[8:48, 24:88]
    image = decode_frames(render_video(source, "out.mkv", codec="ffv1"))[0]
    assert image.shape == expected.shape
    assert compute_rms(image, expected) < 8


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("out.mp4", None, create_box(b"equi", bytes(20))),
        ("out.mp4", "vp9", create_box(b"equi", struct.pack(">5I", 0, 0, 1 << 28, 1 << 30, 1 << 29))),
        ("out.mov", "prores", create_box(b"cbmp", struct.pack(">3I", 0, 0, 2))),
    ],
    ids=["equirectangular", "tile", "cubemap"],
)
def test_projection_and_stereo_layout_are_kept(render_video, name, codec, layout):
    source = create_panorama(layout)
    output = render_video(source, name, codec=codec)
    for key in ("spherical", "stereo_3d"):
        assert read_side_data(output)[key] == read_side_data(source)[key]
    assert compute_rms(decode_frames(output), decode_frames(source)) < 15
    assert [stream["tags"]["handler_name"] for stream in probe_media(output)["streams"]] == [
        "VideoHandler",
        "SoundHandler",
    ]


@pytest.mark.parametrize("name", ["out.mkv", "out.webm"])
@pytest.mark.parametrize(
    "layout",
    [create_box(b"equi", struct.pack(">5I", 0, 1, 2, 2**30, 2**29)), create_box(b"cbmp", struct.pack(">3I", 0, 0, 2))],
)
def test_matroska_keeps_the_projection_and_stereo_layout(render_video, caplog, name, layout):
    source = create_panorama(layout)
    output = render_video(source, name)
    assert compute_rms(decode_frames(output), decode_frames(source)) < 15
    for path in (output, render_video(output, "again.mp4")):
        assert all(read_side_data(path)[key] == read_side_data(source)[key] for key in ("spherical", "stereo_3d"))
    assert "title" not in list_streams(output, "video")[0]["tags"] and "not copied" not in caplog.text


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_stereo_layout_in_the_bitstream_is_kept(render_video, name):
    source = create_clip(Path("in.mp4"), "-c:v libx264 -x264-params frame-packing=3", seconds=0.2)
    assert struct.unpack_from("i", read_side_data(render_video(source, name))["stereo_3d"]) == (1,)  # side by side


def test_matroska_checksum_covers_the_projection(render_video):
    with render_video(create_panorama(create_box(b"equi", bytes(20))), "out.mkv").open("rb") as file:
        find_element(file, 0x18538067)  # Segment
        tracks = file.read(find_element(file, 0x1654AE6B))
    assert tracks[:6] == b"\xbf\x84" + zlib.crc32(tracks[6:]).to_bytes(4, "little")


def test_resized_panorama_keeps_its_projection(render_video):
    source = create_panorama(create_box(b"equi", bytes(20)))
    assert read_side_data(render_video(source, output_size=50))["spherical"] == read_side_data(source)["spherical"]


def test_compare_reports_the_omitted_projection_and_stereo_layout(render_video, caplog):
    output = render_video(create_panorama(create_box(b"equi", bytes(20))), "out.mp4", compare=True)
    assert not {"spherical", "stereo_3d"} & set(read_side_data(output))
    assert "not copied: the stereo layout, the 360-degree projection" in caplog.text
