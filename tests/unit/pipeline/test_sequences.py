from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected
from PIL import Image

from brushcam import BrushcamError, Stylizer, stylize_video
from brushcam.media.images.files import read_image_with_alpha
from brushcam.media.sequence_reader import open_video

pytestmark = pytest.mark.usefixtures("fake_model")


def write_sequence(numbers, directory="in", channel_count=3):
    Path(directory).mkdir(exist_ok=True)
    generator = np.random.default_rng(0)
    background = generator.integers(0, 250, (32, 48, channel_count), np.uint8)
    images = [background + generator.integers(0, 5, background.shape, np.uint8) for _ in numbers]
    for number, image in zip(numbers, images, strict=True):
        Image.fromarray(image).save(f"{directory}/{number:04}.png")
    return images


def read_files(directory):
    return {path.name: path.read_bytes() for path in sorted(Path(directory).iterdir())}


def test_numbers_and_gaps_are_kept_and_reported(caplog):
    write_sequence([998, 999, 1002, 1004])
    stylize_video("in/%04d.png", "out/shot.%d.png")
    assert set(read_files("out")) == {f"shot.{number}.png" for number in (998, 999, 1002, 1004)}
    assert "missing frame numbers: 1000-1001, 1003" in caplog.text


def test_numbers_set_timestamps_at_the_exact_ntsc_rate():
    write_sequence([5, 6, 9])
    frames = open_video("in/%04d.png", fps=23.976).read_frames()
    rate = Fraction(24000, 1001)
    assert [(frame.timestamp * rate, frame.duration * rate) for frame in frames] == [(0, 1), (1, 3), (4, 1)]


def test_range_keeps_its_numbers():
    write_sequence(range(10, 18))
    stylize_video("in/%04d.png", "out/%04d.png", fps=10, start=0.3, duration=0.2)
    assert list(read_files("out")) == ["0013.png", "0014.png"]


def test_sequence_is_one_smoothed_stream():
    write_sequence(range(4))
    differences = []
    for steady in (0, 1):
        stylize_video("in/%04d.png", f"{steady}/%d.png", Stylizer(steady=steady))
        images = np.array([read_image_with_alpha(Path(f"{steady}/{number}.png")) for number in range(4)], float)
        differences.append(np.abs(np.diff(images, axis=0)).mean())
    assert differences[1] < differences[0]


def test_png_keeps_alpha_and_bmp_is_composited_on_black(caplog):
    (image,) = write_sequence([1], channel_count=4)
    stylize_video("in/%04d.png", "out/%d.png")
    assert np.array_equal(read_image_with_alpha(Path("out/1.png"))[..., 3], image[..., 3])
    assert not caplog.text
    stylize_video("in/%04d.png", "out/%d.bmp", alpha=0)
    assert np.abs(read_image_with_alpha(Path("out/1.bmp")) - image[..., :3] * (image[..., 3:] / 255)).max() <= 1
    assert "composited on black" in caplog.text


def test_existing_file_stops_the_run_before_any_write(caplog):
    write_sequence([1, 2, 3])
    write_sequence([3, 7], "out")
    expected = read_files("out")
    with pytest.raises(BrushcamError, match=r"0003\.png already exists"):
        stylize_video("in/%04d.png", "out/%04d.png")
    assert read_files("out") == expected
    stylize_video("in/%04d.png", "out/%04d.png", overwrite=True)
    assert read_files("out")["0003.png"] != expected["0003.png"]
    assert read_files("out")["0007.png"] == expected["0007.png"]
    assert "1 older files" in caplog.text


@pytest.mark.parametrize("output", ["in/%04d.png", "in/000%d.png", "link/%04d.png"])
def test_input_is_never_replaced(output):
    write_sequence([1, 2])
    Path("link").symlink_to("in")
    expected = read_files("in")
    with pytest.raises(BrushcamError, match="never replaced"):
        stylize_video("in/%04d.png", output, overwrite=True)
    assert read_files("in") == expected


def test_invalid_file_keeps_the_finished_frames():
    write_sequence([1, 2, 3])
    Path("in/0003.png").write_text("text")
    with pytest.raises(BrushcamError, match=r"0003\.png") as error:
        stylize_video("in/%04d.png", "out/%04d.png")
    assert list(read_files("out")) == ["0001.png", "0002.png"]
    assert "2 finished frames" in error.value.__notes__[0]


def test_default_output_is_a_sequence_and_resumes():
    write_sequence([1, 2])
    arguments = "video", "in/%04d.png", "-s", "udnie", "--resume"
    assert invoke_cli(*arguments).returncode == 0
    assert list(read_files("in")) == ["0001-udnie.png", "0001.png", "0002-udnie.png", "0002.png"]
    assert "already done" in invoke_cli(*arguments).stderr
    Path("in/0002-udnie.png").unlink()
    assert_rejected(invoke_cli(*arguments), "finished run", "--overwrite")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a%03d.png", "no files match"),
        ("in/%03d.png", "use in/%04d.png"),
        ("in/%04d.png --fps 0", "--fps"),
        ("in/%04d.png --start 5", "no frames after 5 s"),
        ("in/0001.png -o out.mp4 --fps 24", "only for an image sequence"),
        ("in/%04d.png -o out/%d.png --codec vp9", "--codec"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    write_sequence([1])
    assert_rejected(invoke_cli("video", *arguments.split()), message)
    assert not Path("out").exists()


def test_range_between_frames_keeps_whole_frames():
    write_sequence(range(8))
    reader = open_video("in/%04d.png", 0.25, 0.2, fps=10)
    assert reader.timeline.start == Fraction(1, 5)
    assert [(frame.timestamp * 10, frame.duration * 10) for frame in reader.read_frames()] == [(0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("digit_count", "field", "expected"), [(4, "%d", "%04d"), (1, "%04d", "%d"), (12, "%d", "%012d")]
)
def test_pattern_with_the_wrong_padding_names_the_right_one(digit_count, field, expected):
    for number in range(998, 1002):
        Image.new("RGB", (8, 8)).save(f"{number:0{digit_count}}.png")
    with pytest.raises(BrushcamError, match=rf"matches \d of 4 numbered files: use {expected}\.png"):
        open_video(f"{field}.png")
    assert open_video(f"{expected}.png").numbers == [998, 999, 1000, 1001]


def test_sequences_that_differ_in_padding_are_separate():
    for name in ("1", "2", "0003"):
        Image.new("RGB", (8, 8)).save(f"{name}.png")
    assert (open_video("%d.png").numbers, open_video("%04d.png").numbers) == ([1, 2], [3])


@pytest.mark.parametrize("name", ["50%discount.webp", "a%04d.gif", "50%done/a.webp", "a{1}*.webp"])
def test_existing_file_is_never_a_pattern(name):
    (source := Path(name)).parent.mkdir(exist_ok=True)
    first, *others = (Image.new("RGB", (32, 32), color) for color in ("red", "lime", "blue"))
    first.save(source, save_all=True, append_images=others, duration=100)
    assert invoke_cli("video", name, "-s", "none").returncode == 0
    assert invoke_cli("video", name, "-s", "none", "-o", "out/").returncode == 0
    for output in (source.with_stem(f"{source.stem}-none"), Path("out", source.name)):
        with Image.open(output) as image:
            assert image.n_frames == 3


@pytest.mark.parametrize("style", ["100%dark", "a%04d", "50%%"])
def test_style_name_is_never_a_pattern(style_path, style):
    write_sequence([1, 2])
    style_path.rename(f"{style}.png")
    Image.open("in/0001.png").save("a.webp")
    for arguments in (("video", "in/%04d.png"), ("video", "a.webp"), ("image", "in/%04d.png", "--time", 0, "-o", "in")):
        assert invoke_cli(*arguments, "-s", f"{style}.png", "--overwrite").returncode == 0
    assert set(read_files("in")) == {"0001.png", "0002.png", f"0001-{style}.png", f"0002-{style}.png"}
    assert Path(f"a-{style}.webp").is_file()


def test_long_default_names_are_shortened_and_a_given_one_is_rejected_first():
    names = [f"{'é' * 100}{letter}{'é' * 25}.gif" for letter in "ab"]
    for name in names:
        Image.new("RGB", (32, 32)).save(name)
    assert_rejected(invoke_cli("video", names[0], "-o", "a" * 252 + ".mp4"), "too long")
    assert sorted(map(str, Path().iterdir())) == names
    assert invoke_cli("video", *names, "-s", "udnie").returncode == 0
    assert len(list(Path().glob("é*é-udnie.gif"))) == 2
