from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from hypothesis import given
from hypothesis import strategies as st
from synthetic_frames import SCENE, add_inset, scale_image

from brushcam import BrushcamError
from brushcam.core.frame import Frame
from brushcam.engine.processor import FrameProcessor
from brushcam.engine.regions import FrameMasks
from brushcam.engine.state import StreamState
from brushcam.imaging.boxes import Box
from brushcam.imaging.scene import draw_scene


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


def test_processor_with_explicit_state_equals_the_stylizer():
    stylizer, processor, state = create_fake_stylizer(), FrameProcessor(), StreamState()
    for index in range(3):
        frame = Frame(generate_frame(index, True), Fraction(index, 25))
        preprocessed = processor.preprocess_frame(frame, stylizer.timeline.final_settings, FrameMasks(), state)
        result = processor.run_inference(preprocessed)
        output, previous_outputs = processor.postprocess_frame(result, state.previous_outputs)
        state = replace(result.state, previous_outputs=previous_outputs)
        assert np.array_equal(output.image, stylizer(frame.image))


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
