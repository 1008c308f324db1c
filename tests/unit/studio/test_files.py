"""Playing and rendering the open file."""

import threading
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from fake_streams import FakeClock
from fakes import create_fake_stylizer
from helpers import create_clip, decode_frames, run_ffmpeg, wait_until, write_frames
from PIL import Image

from brushcam import BrushcamError
from brushcam.studio.command import format_command
from brushcam.studio.media_file import open_media_file
from brushcam.studio.player import FilePlayer
from brushcam.studio.rendering import FileRenderer

LEVEL_STEP = 20


@pytest.fixture
def clip_path(tmp_path):
    """Ten gray frames at 25 fps, whose level gives their index."""
    images = [np.full((32, 48, 3), LEVEL_STEP * index, np.uint8) for index in range(10)]
    return write_frames(tmp_path / "clip.mp4", images, range(0, 400, 40))


@pytest.fixture
def output_directory(tmp_path):
    (directory := tmp_path / "output").mkdir()
    return directory


def get_frame_index(frame):
    return round(frame.image.mean() / LEVEL_STEP)


def read_frame_indices(player):
    return (get_frame_index(chunk.frame) for chunk in player.read_chunks() if chunk.frame)


def wait_for_render(renderer):
    wait_until(lambda: renderer.status.phase != "running")
    return renderer.status


def test_player_starts_paused_seeks_and_loops(clip_path):
    player = FilePlayer(open_media_file(clip_path), FakeClock())
    indices = read_frame_indices(player)
    assert list(islice(indices, 2)) == [0, 0]
    for seconds, expected_index in [(0.21, 5), (0.05, 1), (0.4, 9), (0.28, 7)]:
        player.seek_to(seconds)
        assert next(indices) == expected_index
    player.set_playing(True)
    assert list(islice(indices, 6)) == [7, 8, 9, 0, 1, 2]
    player.set_playing(False)
    assert list(islice(indices, 2)) == [2, 2]
    with pytest.raises(BrushcamError, match="seconds"):
        player.seek_to(float("nan"))


def test_paused_frame_is_repeated_once_a_second_until_a_refresh(clip_path):
    clock = FakeClock()
    player = FilePlayer(open_media_file(clip_path), clock)
    frame_times = (clock.time for chunk in player.read_chunks() if chunk.frame)
    idle_time = next(time for time in frame_times if time > 2)
    assert next(frame_times) - idle_time == pytest.approx(1, abs=0.05)
    player.refresh_frame()
    assert next(frame_times) - idle_time < 1.1


def test_video_with_no_declared_duration_is_measured(tmp_path):
    path = tmp_path / "recording.webm"
    path.write_bytes(run_ffmpeg("-f lavfi -i testsrc2=s=48x32:r=10:d=3 -deadline realtime -f webm -"))
    assert open_media_file(path).duration_seconds == pytest.approx(3, abs=0.15)


def test_deleted_file_is_an_error_in_playback(clip_path):
    player = FilePlayer(open_media_file(clip_path), FakeClock())
    clip_path.unlink()
    player.set_playing(True)
    with pytest.raises(BrushcamError, match="no longer"):
        next(player.read_chunks())


def test_image_is_rendered_whole_and_mirrored_under_a_safe_unused_name(output_directory):
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1200, 4), np.uint8)
    Image.fromarray(pixels).save("upload.tif")
    file = open_media_file(Path("upload.tif"), "../.a:%04d.tif")
    assert min(file.first_frame.size) == 1080
    renderer = FileRenderer(output_directory)
    for expected_name in ("_a__04d-none.png", "_a__04d-none-2.png"):
        renderer.start_render(file, lambda: create_fake_stylizer("none"), mirror=True)
        assert wait_for_render(renderer).output_name == expected_name
    assert np.array_equal(np.asarray(Image.open(renderer.saved_paths[0]))[..., 3], pixels[:, ::-1, 3])
    assert sorted(output_directory.iterdir()) == sorted(renderer.saved_paths)


def test_command_for_an_image_has_only_its_options(style_path):
    file = open_media_file(style_path, "-my photo.png")
    assert format_command({"steady": 0.1, "mirror": True}, file) == "brushcam image './-my photo.png' --mirror"


def test_closing_during_a_render_leaves_no_file(tmp_path, output_directory):
    file = open_media_file(create_clip(tmp_path / "long.mp4", seconds=5))
    renderer = FileRenderer(output_directory)
    may_continue = threading.Event()

    class BlockingMask:
        files = ()

        def get_mask(self, frame):
            if frame.timestamp > 2:
                may_continue.wait()
            return np.ones((2, 2), bool)

    renderer.start_render(file, lambda: create_fake_stylizer(mask=BlockingMask()), mirror=False)
    try:
        wait_until(lambda: (renderer.status.fraction or 0) > 0.3)
        assert any(output_directory.iterdir())
        with pytest.raises(BrushcamError, match="already"):
            renderer.start_render(file, create_fake_stylizer, mirror=False)
        renderer.cancel_render()
    finally:
        may_continue.set()
    renderer.close()
    assert renderer.status.phase == "cancelled"
    assert not any(output_directory.iterdir())


def test_failed_render_keeps_the_finished_part_and_names_the_upload(tmp_path, output_directory):
    path = create_clip(tmp_path / "upload.mp4", "-movflags faststart", seconds=4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    renderer = FileRenderer(output_directory)
    renderer.start_render(open_media_file(path, "holiday.mp4"), create_fake_stylizer, mirror=False)
    status = wait_for_render(renderer)
    assert (status.phase, status.output_name) == ("failed", "holiday-starry-night.partial.mp4")
    assert status.error_message.startswith("holiday.mp4")
    assert list(output_directory.iterdir()) == renderer.saved_paths
    assert 10 < len(decode_frames(renderer.saved_paths[0])) < 40
