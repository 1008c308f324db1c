from fractions import Fraction

import pytest

from brushcam.core.timecode import Timecode

NTSC_RATE = Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("timecode", "frame_count", "frame_rate", "expected"),
    [
        ("01:00:00:00", 26, 25, "01:00:01:01"),
        ("23:59:59:23", 1, 24, "00:00:00:00"),
        ("00:00:59:29", 1, NTSC_RATE, "00:01:00:00"),
        ("00:00:59;29", 1, NTSC_RATE, "00:01:00;02"),
        ("00:09:59;29", 1, NTSC_RATE, "00:10:00;00"),
        ("01:23:00;02", 0, NTSC_RATE, "01:23:00;02"),
        ("00:00:00;00", 107892, NTSC_RATE, "01:00:00;00"),
        ("00:00:59;59", 1, 2 * NTSC_RATE, "00:01:00;04"),
        ("noon", 0, 25, None),
    ],
)
def test_advance_timecode(timecode, frame_count, frame_rate, expected):
    parsed = Timecode.parse_text(timecode)
    assert (parsed and str(parsed.add_frames(frame_count, frame_rate))) == expected
