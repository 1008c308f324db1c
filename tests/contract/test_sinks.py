"""What the frame loop requires of every `MediaSink`. To cover a new one, add its factory to `SINK_FACTORIES`."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from fake_streams import FakeSink, FakeSource, create_chunk
from fakes import create_fake_stylizer
from helpers import decode_frames, wait_until
from live_fakes import install_camera_driver

from brushcam.imaging.resize import letterbox_image
from brushcam.live.recorder import Recorder
from brushcam.live.virtual_camera import VirtualCamera
from brushcam.media.encode.sequence_writer import SequenceWriter
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.pipeline.progress import ProgressSink
from brushcam.pipeline.runner import FrameLoop


def create_fake_sink():
    sink = FakeSink()
    return sink, lambda: sum(chunk.frame is not None for chunk in sink.chunks)


def create_progress_sink():
    reports = []
    return ProgressSink(reports.append, None), lambda: len(reports)


def create_video_writer():
    return VideoWriter(Path("out.mkv"), "out.mkv", (64, 48), Fraction(25)), lambda: len(decode_frames("out.mkv"))


def create_sequence_writer():
    return SequenceWriter(parse_pattern("out/%04d.png")), lambda: len(list(Path("out").iterdir()))


def create_recorder():
    return Recorder(Path("out.mkv")), lambda: len(decode_frames("out.mkv"))


def create_virtual_camera():
    class SynchronousCamera(VirtualCamera):
        """The device has its own frame rate, so this waits until it has sent each frame."""

        def write(self, chunk):
            super().write(chunk)
            if chunk.frame:
                expected = letterbox_image(chunk.frame.image, (64, 48))
                wait_until(lambda: images and np.array_equal(images[-1], expected))

    with pytest.MonkeyPatch.context() as monkeypatch:
        images = install_camera_driver(monkeypatch)
        return SynchronousCamera((64, 48), 60), lambda: len({image.tobytes() for image in images if image.any()})


# Each returns a sink, and a function that counts the frames it has output once it is closed.
SINK_FACTORIES = [
    create_fake_sink,
    create_progress_sink,
    create_video_writer,
    create_sequence_writer,
    create_recorder,
    create_virtual_camera,
]

pytestmark = pytest.mark.parametrize("create_sink", SINK_FACTORIES)


def run_loop(chunks, sink):
    """Return the chunks that `sink` received."""
    observer = FakeSink()
    with closing(sink), FrameLoop(FakeSource(chunks), create_fake_stylizer(alpha=0), [sink, observer]) as loop:
        loop.run_to_end()
    return observer.chunks


def test_sink_outputs_every_frame_without_modifying_it(create_sink):
    sink, count_frames = create_sink()
    chunks = run_loop([create_chunk(index) for index in range(3)], sink)
    assert count_frames() == 3
    for index, chunk in enumerate(chunks):
        assert np.array_equal(chunk.frame.image, create_chunk(index).frame.image)


def test_sink_accepts_frameless_chunks_unknown_packets_and_size_changes(create_sink):
    sink, count_frames = create_sink()
    run_loop([Chunk(None, [av.Packet(b"audio")]), create_chunk(0), Chunk(), create_chunk(1, size=(48, 80))], sink)
    assert count_frames() == 2


def test_second_close_does_nothing(create_sink):
    sink, count_frames = create_sink()
    run_loop([create_chunk(0)], sink)
    sink.close()
    assert count_frames() == 1
