"""Transparency and animations, through real codecs."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers import CORNERS, create_test_pattern, decode_frames, list_streams, run_ffmpeg, sample_corners
from PIL import Image, ImageSequence

from brushcam import BrushcamError
from brushcam.core.frame import Frame
from brushcam.masks.providers import create_mask_provider
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.reader import VideoReader

# A transparent band that moves, after an opaque first frame and after an opaque later one.
ALPHAS = np.full((5, 64, 96), 255, np.uint8)
ALPHAS[1, :, :16] = ALPHAS[2, :, 32:48] = ALPHAS[4, :, 64:80] = 0
SOURCE_OPTIONS = {
    "vp8.webm": "-c:v libvpx -auto-alt-ref 0 -pix_fmt yuva420p -b:v 1M",
    "vp9.webm": "-c:v libvpx-vp9 -pix_fmt yuva420p",
    "prores.mov": "-c:v prores_ks -pix_fmt yuva444p10le",
    "qtrle.mov": "-c:v qtrle",
    "ffv1.mkv": "-c:v ffv1",
    "animated.png": "-f apng",
}


@pytest.fixture
def sequence():
    for index, alpha in enumerate(ALPHAS):
        Image.fromarray(np.dstack([create_test_pattern(), alpha])).save(f"{index}.png")
    return "%d.png"


def decode_rgba(path):
    if path.suffix in (".gif", ".webp"):
        with Image.open(path) as image:
            return np.array([np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)])
    decoder = "-c:v libvpx-vp9" if list_streams(path, "video")[0]["codec_name"] == "vp9" else ""
    raw = run_ffmpeg(decoder, "-i", path, "-vsync passthrough -pix_fmt rgba -f rawvideo -")
    return np.frombuffer(raw, np.uint8).reshape(-1, 64, 96, 4)


def write_animation(name, **options):
    first, *others = (Image.new("RGB", (32, 32), color) for color in ("red", "lime", "blue"))
    first.save(name, save_all=True, append_images=others, duration=[120, 40, 700], **options)
    return name


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((f"out.{suffix}", None) for suffix in ("mov", "mkv", "webm", "gif", "webp")),
        ("out.mov", "prores"),
        ("out.mkv", "prores4444"),
        ("out.mkv", "vp9"),
    ],
)
def test_output_keeps_alpha(render_video, sequence, caplog, name, codec):
    output = render_video(sequence, name, codec=codec)
    frames = decode_rgba(output)
    assert np.abs(frames[..., 3].astype(int) - ALPHAS).mean() < 1
    assert np.abs(sample_corners(frames[0]) - CORNERS).max() <= 8
    assert not caplog.text
    with VideoReader(output) as reader:
        assert reader.has_alpha


@pytest.mark.parametrize("name", SOURCE_OPTIONS)
def test_input_alpha_is_read_as_alpha_and_as_a_mask(render_video, sequence, caplog, name):
    run_ffmpeg("-r 10 -i", sequence, SOURCE_OPTIONS[name], name)
    assert np.abs(decode_rgba(render_video(name, "out.mov"))[..., 3].astype(int) - ALPHAS).mean() < 1
    assert not caplog.text
    provider = create_mask_provider(name)
    masks = np.array([provider.get_mask(Frame(create_test_pattern(), Fraction(index, 10))) for index in range(5)], int)
    assert np.abs(masks - ALPHAS).mean() < 1


def test_mask_with_an_opaque_alpha_channel_is_read_as_gray():
    Image.fromarray(ALPHAS[1]).save("matte.png")
    run_ffmpeg("-i matte.png", SOURCE_OPTIONS["prores.mov"], "matte.mov")
    mask = create_mask_provider("matte.mov").get_mask(Frame(create_test_pattern()))
    assert np.abs(mask.astype(int) - ALPHAS[1]).mean() < 2


@pytest.mark.parametrize(("name", "codec"), [("out.mp4", None), ("out.mp4", "vp9"), ("out.mov", "h264")])
def test_other_outputs_are_composited_on_black_with_one_warning(render_video, sequence, caplog, name, codec):
    assert decode_frames(render_video(sequence, name, codec=codec))[1, :, :12].mean() < 3
    assert caplog.text.count("composited on black") == 1


def test_gif_is_composited_on_white(render_video, sequence, caplog):
    assert decode_frames(render_video(render_video(sequence, "in.gif")))[1, :, :12].mean() > 250
    assert caplog.text.count("composited on white") == 1


def test_opaque_animation_gets_the_usual_codec(render_video):
    assert list_streams(render_video(write_animation("in.gif"), "out.mov"), "video")[0]["codec_name"] == "h264"


@pytest.mark.parametrize(
    ("source", "options", "name", "expected_loop"),
    [
        ("in.gif", {}, "out.gif", None),
        ("in.gif", {"loop": 0}, "out.gif", 0),
        ("in.gif", {"loop": 3}, "out.gif", 3),
        ("in.gif", {}, "out.webp", 1),
        ("in.webp", {"loop": 0}, "out.webp", 0),
        ("in.webp", {"loop": 3, "lossless": True}, "out.webp", 3),
        ("in.webp", {"loop": 3}, "out.gif", 2),
        ("in.png", {"loop": 1}, "out.gif", None),
    ],
)
def test_animation_keeps_delays_and_play_count(render_video, source, options, name, expected_loop):
    with Image.open(render_video(write_animation(source, **options), name)) as image:
        assert image.info.get("loop") == expected_loop
        assert [frame.convert("RGB").info["duration"] for frame in ImageSequence.Iterator(image)] == [120, 40, 700]


def test_recording_rejects_webp():
    with pytest.raises(BrushcamError, match=r"a recording cannot be \.webp"):
        VideoWriter(Path("out.webp"), "out.webp", (32, 32), Fraction(10), live=True)


def test_truncated_webp_is_an_error(render_video):
    path = Path(write_animation("in.webp"))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(BrushcamError, match="damaged"):
        render_video(path)
