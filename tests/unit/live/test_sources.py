from fractions import Fraction
from itertools import islice
from unittest.mock import Mock

import pytest
from fake_streams import FakeClock
from helpers import create_test_pattern

from brushcam import BrushcamError
from brushcam.core.frame import Frame
from brushcam.live.reconnection import ReconnectingSource
from brushcam.live.sources import DemoSource, open_source
from brushcam.live.timing import Pacer
from brushcam.media.protocols import Chunk


def generate_chunks(frame_count):
    yield from [Chunk(Frame(create_test_pattern()))] * frame_count
    raise BrushcamError("unplugged")


def create_failing_source(frame_counts, can_reconnect=True):
    """Each connection delivers one entry of `frame_counts`, and then fails."""
    source = Mock(can_reconnect=can_reconnect)
    source.read_chunks.side_effect = map(generate_chunks, frame_counts)
    return source


def test_demo_is_paced_by_the_clock():
    clock = FakeClock()
    times = [clock.time for _ in islice(DemoSource((64, 48), 10, clock).read_chunks(), 3)]
    assert times == pytest.approx([0, 0.1, 0.2])


def test_pacer_does_not_catch_up_after_a_stall():
    clock = FakeClock()
    pacer = Pacer(clock)
    pacer.wait_until(Fraction(0))
    clock.time = 10
    pacer.wait_until(Fraction(1))
    pacer.wait_until(Fraction(2))
    assert clock.time == 11


@pytest.mark.parametrize(("source", "frame_rate"), [("demo", float("nan")), ("demo", 1e300), ("9" * 30, 30)])
def test_nan_and_overflow_are_rejected(source, frame_rate):
    with pytest.raises(BrushcamError, match="must be"):
        open_source(source, (64, 48), frame_rate)


def test_timestamps_follow_the_clock_across_reconnections():
    source = ReconnectingSource(create_failing_source([1, 0, 1]), FakeClock())
    assert [chunk.frame.timestamp for chunk in islice(source.read_chunks(), 2)] == [0, 1]
    assert source.get_status() is None


@pytest.mark.parametrize(("frame_count", "can_reconnect"), [(0, True), (1, False)])
def test_error_is_raised_before_the_first_frame_or_without_reconnection(frame_count, can_reconnect):
    source = ReconnectingSource(create_failing_source([frame_count], can_reconnect), FakeClock())
    with pytest.raises(BrushcamError, match="unplugged"):
        list(source.read_chunks())


def test_closed_source_is_not_reopened():
    camera = create_failing_source([1, 1])
    source = ReconnectingSource(camera, FakeClock())
    chunks = source.read_chunks()
    next(chunks)
    source.close()
    assert list(chunks) == []
    camera.read_chunks.assert_called_once()


def test_stall_is_reported():
    clock = FakeClock()
    source = ReconnectingSource(create_failing_source([2]), clock)
    next(source.read_chunks())
    clock.time = 3
    assert "has stalled" in source.get_status()
