import pytest
from fakes import create_fake_stylizer
from hypothesis import given
from hypothesis import strategies as st

from brushcam import BrushcamError
from brushcam.styles.settings import RenderSettings
from brushcam.styles.timeline import StyleTimeline

NAMES = ["udnie", "the-kiss", "great-wave"]
STYLES = {name: create_fake_stylizer(name).style for name in NAMES}


def create_timeline():
    return StyleTimeline(RenderSettings(STYLES["udnie"]))


def get_weights(timeline, timestamp):
    components = timeline.get_settings(timestamp).style.components
    return [components.get(next(iter(style.components)), 0) for style in STYLES.values()]


@pytest.mark.parametrize(("timestamp", "fraction"), [(0, 0), (1, 0), (1.5, 0.25), (3, 1), (99, 1)])
def test_style_and_strength_fade_linearly(timestamp, fraction):
    timeline = create_timeline()
    timeline.fade_to(1, 2, style=STYLES["the-kiss"], strength=0.5)
    assert get_weights(timeline, timestamp) == pytest.approx([1 - fraction, fraction, 0])
    assert timeline.get_settings(timestamp).strength == pytest.approx(1 - fraction / 2)


def test_other_settings_change_at_the_keyframe():
    timeline = create_timeline()
    timeline.fade_to(1, 2, preserve_color=True)
    assert [timeline.get_settings(timestamp).preserve_color for timestamp in (0.9, 1)] == [False, True]


@given(st.lists(st.tuples(st.floats(0, 0.6), st.sampled_from(NAMES)), min_size=1, max_size=6))
def test_interrupted_fades_are_continuous_and_end_at_the_last_style(fades):
    timeline, timestamp = create_timeline(), 0
    for delay, name in fades:
        timestamp += delay
        expected = get_weights(timeline, timestamp)
        timeline.fade_to(timestamp, style=STYLES[name])
        timeline.discard_before(timestamp)
        assert get_weights(timeline, timestamp) == pytest.approx(expected)
        assert sum(get_weights(timeline, timestamp + 0.1)) == pytest.approx(1)
    assert timeline.get_settings(timestamp + 0.41).style is STYLES[name]


def test_earlier_keyframe_replaces_later_ones():
    timeline = create_timeline()
    timeline.fade_to(5, style=STYLES["the-kiss"])
    timeline.fade_to(1, style=STYLES["great-wave"])
    assert get_weights(timeline, 6) == [0, 0, 1]


def test_update_applies_at_all_times_and_the_fade_continues():
    timeline = create_timeline()
    timeline.fade_to(0, 1, style=STYLES["the-kiss"])
    timeline.update_settings(strength=0.3)
    assert {timeline.get_settings(timestamp).strength for timestamp in (-1, 0.5, 2)} == {0.3}
    assert get_weights(timeline, 0.5) == pytest.approx([0.5, 0.5, 0])


def test_discarding_before_infinity_finishes_every_fade():
    timeline = create_timeline()
    timeline.fade_to(1, style=STYLES["the-kiss"])
    timeline.discard_before(float("inf"))
    assert get_weights(timeline, 0) == get_weights(timeline, 1.1) == [0, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"strength": 2}, "alpha"), ({"fade_seconds": -1}, "fade_seconds"), ({"timestamp": float("nan")}, "timestamp")],
)
def test_invalid_fade_is_rejected_and_changes_nothing(arguments, message):
    timeline = create_timeline()
    with pytest.raises(BrushcamError, match=message):
        timeline.fade_to(**{"timestamp": 0, "style": STYLES["the-kiss"]} | arguments)
    assert get_weights(timeline, 9) == [1, 0, 0]
