import pytest

from brushcam.live.governor import SizeGovernor


@pytest.mark.parametrize(("seconds_at_720", "expected"), [(0.03, [None]), (0.1, [None, 360]), (5, [None, 240])])
def test_size_is_lowered_at_most_once_under_constant_load(seconds_at_720, expected):
    governor = SizeGovernor()
    now = 0
    short_edges = [None]
    while now < 600:
        processing_seconds = seconds_at_720 * ((short_edges[-1] or 720) / 720) ** 2
        now += max(processing_seconds, 0.04)
        governor.add_sample(now, processing_seconds, 0.04, 720)
        if governor.short_edge != short_edges[-1]:
            short_edges.append(governor.short_edge)
    assert short_edges == expected


def test_slow_first_frames_lower_nothing():
    governor, now = SizeGovernor(), 0
    for processing_seconds in [6, 3] + [0.03] * 100:
        governor.add_sample(now := now + processing_seconds, processing_seconds, 0.04, 540)
        assert governor.short_edge is None
