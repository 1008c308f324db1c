"""A fade never shows more of the source than its ends do."""

import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from hypothesis import example, given, settings
from hypothesis import strategies as st

from brushcam.core.frame import Frame
from brushcam.engine.masking import MaskResolver
from brushcam.engine.regions import list_layers, plan_regions
from brushcam.live.control_commands import run_command
from brushcam.live.controller import LiveController
from brushcam.masks.person import PersonTracker
from brushcam.masks.segmenter import PersonSegmenter
from brushcam.styles.presets import write_preset

SIZE = (48, 32)
IMAGE = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
BANDS = np.tile(np.repeat(np.uint8([255, 128, 0]), 16), (32, 1))
MATTE = np.tile(np.repeat(np.uint8([255, 0]), 16)[:, None], 48)
MASKS = {"bands": BANDS, "reversed": ~BANDS}

SETTINGS = st.fixed_dictionaries(
    {
        "style": st.lists(st.sampled_from(["udnie", "the-kiss", "great-wave", "none"]), min_size=1, max_size=3),
        "mask": st.sampled_from([None, "person", "background", *MASKS]),
        "alpha": st.sampled_from([0.5, 1]),
        "person_alpha": st.sampled_from([None, 0, 0.6]),
    }
)


@pytest.fixture(autouse=True, scope="module")
def _replace_segmentation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PersonSegmenter, "load_model", lambda segmenter: b"")
        patch.setattr(PersonTracker, "compute_matte", lambda tracker, frame, state: (MATTE, None))
        yield


def compute_opacity(stylizer, timestamp):
    """Return the weight of the network's output in each pixel. The rest is the source."""
    resolver = MaskResolver(stylizer.segmenter)
    masks, resolved, _ = resolver.resolve_masks(Frame(IMAGE), stylizer.timeline.get_settings(timestamp), None)
    layers = list_layers(resolved)
    return np.broadcast_to(plan_regions(layers, [1] * len(layers), masks, SIZE, resolved)[1], SIZE[::-1])


def count_raw_pixels(output):
    return (output == IMAGE).all(axis=2).sum()


@settings(max_examples=200)
@given(SETTINGS, SETTINGS, st.booleans())
@example({"style": ["udnie", "great-wave", "the-kiss"], "mask": "bands"}, {"style": "udnie", "mask": None}, False)
@example({"style": "udnie", "mask": None}, {"style": ["udnie", "the-kiss"], "mask": "person"}, True)
def test_pixels_that_both_settings_stylize_stay_stylized(start, end, is_split):
    stylizer = create_fake_stylizer(steady=0)
    start, end = (values | {"mask": MASKS.get(values["mask"], values["mask"])} for values in (start, end))
    changes = [{key: value} for key, value in end.items()] if is_split else [end]
    stylizer.set_timeline([{"at": 0, "fade": 0, **start}, *({"at": 1, "fade": 1, **change} for change in changes)])
    expected = np.minimum(compute_opacity(stylizer, 0), compute_opacity(stylizer, 2))
    for timestamp in (1, 1.01, 1.5, 1.99):
        assert (compute_opacity(stylizer, timestamp) >= expected - 0.01).all()
    assert (stylizer(IMAGE, 1.01) == IMAGE).all(axis=2)[expected > 0.99].sum() <= 3


def test_live_preset_keeps_a_person_stylized():
    stylizer = create_fake_stylizer(["udnie", "the-kiss", "great-wave"], mask="background", steady=0)
    controller = LiveController(stylizer)
    write_preset("plain", {"style": ["udnie"], "steady": 0})
    write_preset("two", {"style": ["the-kiss", "udnie"], "mask": "background", "steady": 0})
    for name in ("plain", "two", "plain"):  # each interrupts the fade before it
        stylizer(IMAGE)
        run_command(controller, "preset", [name])
        for _ in range(4):
            assert count_raw_pixels(stylizer(IMAGE)) <= 3
            assert compute_opacity(stylizer, stylizer.state.timestamp).min() > 0.99


def test_mask_that_fades_in_during_a_fade_of_the_styles_exposes_nothing():
    stylizer = create_fake_stylizer("udnie")
    stylizer.set_timeline([{"at": 0, "style": ["udnie", "the-kiss"], "fade": 9}, {"at": 0.1, "mask": BANDS}])
    assert compute_opacity(stylizer, 0.6).min() > 0.99


def test_mask_fade_of_one_style_takes_one_inference():
    stylizer = create_fake_stylizer("udnie", model=(model := FakeModel()))
    stylizer.set_timeline([{"at": index / 10, "mask": np.roll(BANDS, index)} for index in range(9)], fade=1)
    stylizer(IMAGE, 0.9)
    assert model.step_count == 1


def test_smoothed_fade_of_the_regions_ends_without_a_jump():
    stylizer = create_fake_stylizer(["udnie", "the-kiss", "great-wave"], mask=BANDS)
    stylizer.fade_to("udnie", mask=None, at=0.2)
    steps = np.abs(np.diff([stylizer(IMAGE).astype(int) for _ in range(18)], axis=0)).mean((1, 2, 3))
    assert steps.max() < 2 * np.median(steps[6:14])
