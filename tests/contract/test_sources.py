"""What the frame loop requires of every `MediaSource`. To cover a new one, add its factory to `SOURCE_FACTORIES`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from itertools import islice, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from fake_streams import FakeSink, FakeSource, create_chunk
from fakes import create_fake_stylizer
from helpers import create_clip
from live_fakes import YieldingClock

from brushcam.core.cancellation import CancellationToken
from brushcam.live.cameras import CameraSource
from brushcam.live.reconnection import ReconnectingSource
from brushcam.live.sources import ClipSource, DemoSource
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_reader import open_video
from brushcam.pipeline.runner import FrameLoop, QueuePolicy
from brushcam.studio.browser_camera import BrowserCameraSource
from brushcam.studio.connection import encode_jpeg
from brushcam.studio.media_file import open_media_file
from brushcam.studio.player import FilePlayer

FRAME_COUNT = 4


@contextmanager
def open_camera():
    clock = YieldingClock()

    def read_image():
        clock.sleep(0.04)
        return True, create_chunk(0).frame.image

    with patch("cv2.VideoCapture") as capture_class:
        capture_class.return_value.read = read_image
        yield CameraSource(0, (64, 48), 25, clock)


@contextmanager
def open_browser_camera():
    token = CancellationToken()

    def submit_frames():
        while not token.wait(0.01):
            source.submit_jpeg(encode_jpeg(create_chunk(0).frame.image))

    with closing(BrowserCameraSource()) as source, ThreadPoolExecutor(1) as executor:
        executor.submit(submit_frames)
        yield source
        token.cancel()


def open_file_player():
    player = FilePlayer(open_media_file(create_clip(Path("in.mp4"), seconds=0.3, has_audio=True)), YieldingClock())
    player.set_playing(True)
    return nullcontext(player)


def open_reconnecting_source():
    clock = YieldingClock()
    return closing(ReconnectingSource(DemoSource((64, 48), 25, clock), clock))


# Each returns a context manager for a source of at least FRAME_COUNT frames.
SOURCE_FACTORIES = {
    "fake": lambda: nullcontext(FakeSource([create_chunk(index) for index in range(FRAME_COUNT)])),
    "video_reader": lambda: VideoReader(create_clip(Path("in.mp4"), has_audio=True)),
    "sequence_reader": lambda: open_video(create_clip(Path("%04d.png"))),
    "demo": lambda: nullcontext(DemoSource((64, 48), 25, YieldingClock())),
    # Three frames, so that it loops.
    "clip": lambda: nullcontext(ClipSource(str(create_clip(Path("in.mp4"), seconds=0.3)), YieldingClock())),
    "camera": open_camera,
    "browser_camera": open_browser_camera,
    "file_player": open_file_player,
    "reconnecting": open_reconnecting_source,
}


@pytest.fixture(params=SOURCE_FACTORIES)
def source(request):
    with SOURCE_FACTORIES[request.param]() as source:
        yield source


def test_source_yields_rgb_frames_with_increasing_timestamps(source):
    assert isinstance(source.name, str) and source.name
    with closing(source.read_chunks()) as chunks:
        frames = list(islice((chunk.frame for chunk in chunks if chunk.frame), FRAME_COUNT))
    assert len(frames) == FRAME_COUNT
    assert all(frame.image.dtype == np.uint8 and frame.image.shape[2:] == (3,) for frame in frames)
    for earlier, later in pairwise(frames):
        assert 0 <= earlier.timestamp < later.timestamp
        assert not np.shares_memory(earlier.image, later.image)


@pytest.mark.parametrize("policy", QueuePolicy)
def test_source_feeds_the_frame_loop(source, policy):
    sink = FakeSink()
    with FrameLoop(source, create_fake_stylizer(), [sink], policy=policy) as loop:
        chunk = loop.run_step(30)
    assert sink.chunks == [chunk]
    assert chunk.frame.size == chunk.source_frame.size
    assert not np.array_equal(chunk.frame.image, chunk.source_frame.image)
