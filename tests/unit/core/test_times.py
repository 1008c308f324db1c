from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.timecode import Timecode
from brushcam.core.times import TimeGrid, check_time

NTSC_RATE = Fraction(30000, 1001)


def create_grid(frame_rate=25, timecode="", **fields):
    return TimeGrid(frame_rate=Fraction(frame_rate), timecode=Timecode.parse_text(timecode), **fields)


@pytest.mark.parametrize(
    ("grid", "text", "expected"),
    [
        (create_grid(), "1:30", 90),
        (create_grid(), "0:00:01.12", Fraction("1.12")),
        (create_grid(), " 38F", Fraction(38, 25)),
        (create_grid(first_frame_seconds=Fraction(2)), "25f", 3),
        (create_grid(), "00:00:01:12", Fraction(37, 25)),
        (create_grid(timecode="01:00:00:00"), "01:00:01:12", Fraction(37, 25)),
        (create_grid(timecode="23:59:59:00"), "00:00:01:00", 2),
        (create_grid(NTSC_RATE), "00:01:00:02", 1802 / NTSC_RATE),
        (create_grid(NTSC_RATE), "00:01:00;02", 1800 / NTSC_RATE),
        (create_grid(NTSC_RATE, "01:00:00;00"), "01;10;00;00", 17982 / NTSC_RATE),
        (create_grid(NTSC_RATE, "01:00:00;00"), "01:10:00:00", 17982 / NTSC_RATE),
        (create_grid(bpm=128.5), "1285b", 600),
        (create_grid(bpm=120, first_beat="5f"), "0.5b", Fraction("0.45")),
    ],
)
def test_position_is_exact(grid, text, expected):
    assert grid.convert_position("at", check_time("at", text)) == expected


def test_duration_ignores_the_first_beat_and_the_first_timecode():
    grid = create_grid(timecode="01:00:00:00", bpm=120, first_beat=7, first_frame_seconds=Fraction(1))
    assert [grid.convert_duration("fade", time) for time in ("4b", "50f", "00:00:02:00")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("grid", "text", "message"),
    [
        (create_grid(), "4b", "needs bpm"),
        (create_grid(), "1.5f", "not a time"),
        (create_grid(), "-4b", "not a time"),
        (create_grid(), "inf", "limit"),
        (create_grid(), "999999999999f", "from 0 to"),
        (create_grid(), "00:00:01:25", "not a timecode at 25 fps"),
        (create_grid(), "00:61:00:00", "not a timecode"),
        (create_grid(NTSC_RATE), "00:01:00;01", "not a timecode at 29.97 fps"),
        (create_grid(timecode="01:00:00:00"), "00:00:01:12", "before the source's first frame, 01:00:00:00"),
        (create_grid(NTSC_RATE, "01:00:00:00"), "01:00:01;00", "is drop-frame"),
    ],
)
def test_invalid_time_is_rejected(grid, text, message):
    with pytest.raises(InvalidArgumentError, match=message):
        grid.convert_position("at", check_time("at", text))


@given(
    st.sampled_from([Fraction(24), Fraction(25), NTSC_RATE, 2 * NTSC_RATE]),
    st.booleans(),
    st.integers(0, 2_000_000),
    st.integers(0, 500_000),
)
def test_timecode_of_any_frame_selects_that_frame(frame_rate, is_drop_frame, first_index, frame_count):
    first = Timecode.from_index(first_index, frame_rate, is_drop_frame)
    time = check_time("at", str(first.add_frames(frame_count, frame_rate)))
    assert create_grid(frame_rate, str(first)).convert_position("at", time) == frame_count / frame_rate
