from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms
from hypothesis import given
from hypothesis import strategies as st
from synthetic_frames import SCENE, add_inset, scale_image

from brushcam import BrushcamError, Stylizer
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.imaging.boxes import Box
from brushcam.imaging.scene import draw_scene

FILES = Path(__file__).parents[2] / "files"


def generate_frame(index, has_inset):
    image = draw_scene(index / 5, (144, 96))[:, 2 * index : 2 * index + 128]
    image = scale_image(image, 1 - 0.08 * index)
    return add_inset(np.pad(image, ((0, 0), (64, 64), (0, 0))), Box(10, 8, 50, 56)) if has_inset else image


@given(
    options=st.fixed_dictionaries(
        {
            "match_color": st.booleans(),
            "mask": st.sampled_from([None, np.eye(2)]),
            "steady": st.sampled_from([0, 0.7, 1]),
        }
    ),
    spec_fields=st.fixed_dictionaries({"joins_regions": st.booleans(), "reencodes_for_color": st.booleans()}),
    has_inset=st.booleans(),
    save_index=st.integers(0, 4),
    frame_rate=st.sampled_from([25, 120]),
)
def test_saved_state_continues_bit_for_bit(options, spec_fields, has_inset, save_index, frame_rate):
    original, restored = (
        create_fake_stylizer(["udnie", SCENE], model=FakeModel(**spec_fields), **options) for _ in range(2)
    )
    for index in range(save_index):
        original(generate_frame(index, has_inset), index / frame_rate)
    restored.state = StreamState.from_bytes(original.state.to_bytes())
    for index in range(save_index, save_index + 3):
        frame = generate_frame(index, has_inset)
        assert np.array_equal(restored(frame, index / frame_rate), original(frame, index / frame_rate))
    assert len(restored.state.areas) == 1 + has_inset


def test_state_affects_the_output_and_is_not_modified_by_later_frames():
    stylizer = create_fake_stylizer(match_color=True)
    stylizer(generate_frame(0, False))
    state, frame = stylizer.state, generate_frame(1, False)
    expected = stylizer(frame)
    stylizer(generate_frame(2, False))
    stylizer.state = state
    assert np.array_equal(stylizer(frame), expected)
    stylizer.state = StreamState()
    assert not np.array_equal(stylizer(frame), expected)


def test_each_frame_comes_with_its_state_while_later_ones_are_pending():
    stylizer, frames = create_fake_stylizer(), [Frame(generate_frame(i, True), Fraction(i, 25)) for i in range(3)]
    results = [get_result() for get_result in [stylizer.submit_frame(frame) for frame in frames]]
    stylizer.state = results[1].state
    assert np.array_equal(stylizer.submit_frame(frames[2])().frame.image, results[2].frame.image)


def test_version_1_state_continues():
    state = StreamState.from_bytes((FILES / "version-1.state").read_bytes())
    assert (state.timestamp, state.letterbox.active_area) == (0.08, Box(12, 0, 52, 64))
    restored, expected = (Stylizer("udnie", match_color=True, model=FILES / "version-1-model") for _ in range(2))
    frames = [np.pad(draw_scene(1 + index / 25, (64, 40)), ((12, 12), (0, 0), (0, 0))) for index in range(4)]
    *_, expected_output = map(expected, frames)
    restored.state = state
    assert compute_rms(restored(frames[-1]), expected_output) < 3
    render = state.areas[None].wait_for_render()
    assert render.inference.colors and render.smoothed[0].shape == (40, 64, 3)


@pytest.mark.parametrize("byte_count", [0, 3, 100, -30])
def test_truncated_state_is_rejected(byte_count):
    with pytest.raises(BrushcamError, match="stream state is damaged"):
        StreamState.from_bytes(StreamState().to_bytes()[:byte_count])


def test_state_of_a_newer_version_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("brushcam.engine.state.FORMAT_VERSION", 99)
        data = StreamState().to_bytes()
    with pytest.raises(BrushcamError, match="newer"):
        StreamState.from_bytes(data)


def test_other_data_is_not_reported_as_a_pickle():
    with pytest.raises(BrushcamError, match=r"damaged: File is not a zip file$"):
        StreamState.from_bytes(b"x")
