import threading
import time
from dataclasses import replace
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from fake_streams import FakeClock, FakeSink, FakeSource, create_chunk
from fakes import create_fake_stylizer
from helpers import wait_until

from brushcam.core.errors import BrushcamError, CancelledError
from brushcam.media.protocols import Chunk
from brushcam.pipeline.runner import FrameLoop, QueuePolicy

pytestmark = pytest.mark.timeout(60)


def test_blocking_policy_writes_every_frame_to_every_sink_in_order():
    chunks = [create_chunk(index) for index in range(8)]
    sinks = [FakeSink(), FakeSink()]
    with FrameLoop(FakeSource([*chunks, Chunk(None, ["audio"])]), create_fake_stylizer(), sinks) as loop:
        loop.run_to_end()
    assert sinks[0].chunks == sinks[1].chunks
    *outputs, last_output = sinks[0].chunks
    assert (last_output.frame, last_output.packets) == (None, ["audio"])
    reference = create_fake_stylizer()
    for chunk, output in zip(chunks, outputs, strict=True):
        assert np.array_equal(output.frame.image, reference.submit_frame(chunk.frame)().frame.image)
        assert output.source_frame is chunk.frame
        assert (output.frame.timestamp, output.frame.duration) == (chunk.frame.timestamp, chunk.frame.duration)


def test_blocking_policy_limits_the_bytes_of_pending_frames(monkeypatch):
    chunks, submitted_frames = [create_chunk(index) for index in range(8)], []
    monkeypatch.setattr("brushcam.pipeline.runner._MAX_PENDING_BYTES", 3 * chunks[0].frame.image.nbytes)
    with FrameLoop(FakeSource(chunks), create_fake_stylizer(), on_submit=submitted_frames.append) as loop:
        for expected_count in (3, 4):
            wait_until(lambda count=expected_count: len(submitted_frames) >= count)
            time.sleep(0.1)
            assert len(submitted_frames) == expected_count
            loop.run_step(10)


def test_dropping_policy_keeps_the_latest_frame_and_every_packet():
    source = FakeSource([*(create_chunk(index, packets=[index]) for index in range(10)), Chunk(None, [10])])
    sink = FakeSink()
    with FrameLoop(source, create_fake_stylizer(), [sink], policy=QueuePolicy.DROP_OLDEST) as loop:
        wait_until(lambda: loop.dropped_frame_count == 9)
        loop.run_to_end()
    assert [chunk.frame.timestamp for chunk in sink.chunks if chunk.frame] == [Fraction(9, 25)]
    assert [packet for chunk in sink.chunks for packet in chunk.packets] == list(range(11))


def test_time_offset_reaches_the_stylizer_but_not_the_sinks():
    stylizer = create_fake_stylizer()
    with FrameLoop(FakeSource([create_chunk(0)]), stylizer, time_offset=7) as loop:
        assert loop.run_step(10).frame.timestamp == 0
    assert stylizer.state.timestamp == 7


def test_hooks_get_transformed_frames_and_times_from_the_clock():
    clock = FakeClock(100)
    reports = []

    def invert_frame(frame):
        clock.sleep(0.25)
        return replace(frame, image=~frame.image)

    source = FakeSource([create_chunk(0)])
    hooks = {"transform_frame": invert_frame, "on_stylized": lambda *report: reports.append(report)}
    with FrameLoop(source, create_fake_stylizer(alpha=0), clock=clock, **hooks) as loop:
        chunk = loop.run_step(10)
    assert reports == [(chunk, 0.5)] and chunk.capture_time == 100
    for frame in (chunk.frame, chunk.source_frame):
        assert np.array_equal(frame.image, ~create_chunk(0).frame.image)


@pytest.mark.parametrize("policy", QueuePolicy)
def test_source_error_is_raised_after_the_last_frame(policy):
    def generate_chunks():
        yield create_chunk(0)
        raise BrushcamError("unplugged")

    sink = FakeSink()
    loop = FrameLoop(FakeSource(generate_chunks()), create_fake_stylizer(), [sink], policy=policy)
    with pytest.raises(BrushcamError, match="unplugged"), loop:
        loop.run_to_end()
    assert len(sink.chunks) == 1


@pytest.mark.parametrize("policy", QueuePolicy)
def test_cancellation_stops_an_endless_source_and_closes_it(policy):
    source = FakeSource(map(create_chunk, count()))
    with FrameLoop(source, create_fake_stylizer(), policy=policy) as loop:
        assert loop.run_step(10).frame
        loop.token.cancel()
        with pytest.raises(CancelledError):
            loop.run_to_end()
    wait_until(lambda: source.is_closed, 10)


@pytest.mark.parametrize("policy", QueuePolicy)
def test_stalled_read_does_not_block_shutdown(policy):
    resumed = threading.Event()
    source = FakeSource(create_chunk(0) for _ in range(1) if resumed.wait(30))
    start_time = time.monotonic()
    with FrameLoop(source, create_fake_stylizer(), policy=policy) as loop:
        assert loop.run_step(0.01) is None and not loop.has_ended
    assert time.monotonic() - start_time < 10 and not source.is_closed
    resumed.set()
