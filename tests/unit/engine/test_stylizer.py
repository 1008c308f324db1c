import numpy as np
import pytest
from fakes import create_fake_stylizer
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError


@pytest.fixture(scope="module")
def shared_stylizer():
    return create_fake_stylizer()


@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([None, 16, 50]), st.integers(0, 9))
@example(1, 1, None, 0)
@example(2, 3000, None, 0)
def test_output_has_the_input_size_and_the_input_is_unchanged(shared_stylizer, height, width, size, seed):
    shared_stylizer.size = size
    for frame in np.random.default_rng(seed).integers(0, 256, (2, height, width, 3), np.uint8):
        before, output = frame.copy(), shared_stylizer(frame[..., ::-1])
        assert (output.shape, output.dtype) == (frame.shape, np.uint8)
        assert np.array_equal(frame, before)


@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
def test_pil_image_returns_a_pil_image(scene, mode):
    image = Image.fromarray(scene).convert(mode)
    output = create_fake_stylizer()(image)
    assert output.mode == "RGB"
    assert np.array_equal(output, create_fake_stylizer()(np.array(image.convert("RGB"))))


@pytest.mark.parametrize("convert_array", [np.asarray, Image.fromarray])
@pytest.mark.parametrize("min_alpha", [1, 255])
def test_alpha_channel_is_kept(scene, convert_array, min_alpha):
    alpha = np.random.default_rng(0).integers(min_alpha, 256, scene.shape[:2], np.uint8)
    frame = convert_array(np.dstack([scene, alpha]))
    output = create_fake_stylizer()(frame)
    assert type(output) is type(frame)
    assert np.array_equal(output, np.dstack([create_fake_stylizer()(scene), alpha]))


def test_color_under_transparent_pixels_has_no_effect(scene, half_mask):
    frame = np.dstack([scene, half_mask])
    assert np.array_equal(create_fake_stylizer()(frame), create_fake_stylizer()(frame * (half_mask[..., None] > 0)))


@pytest.mark.parametrize("order", [[2, 1, 0], [2, 1, 0, 3]])
def test_bgr_swaps_the_channels_of_input_and_output(scene, half_mask, order):
    frame = np.dstack([scene, half_mask])[..., : len(order)]
    assert np.array_equal(create_fake_stylizer(bgr=True)(frame[..., order]), create_fake_stylizer()(frame)[..., order])


def test_bgr_does_not_apply_to_pil_images(scene):
    assert np.array_equal(create_fake_stylizer(bgr=True)(Image.fromarray(scene)), create_fake_stylizer()(scene))


@given(st.sampled_from([3, 4]), st.sampled_from([0, 0.1, 1]), st.booleans(), st.sampled_from([None, 16]), st.booleans())
def test_output_is_contiguous_writable_and_not_the_input(channel_count, alpha, bgr, size, is_fortran_order):
    frame = np.random.default_rng(0).integers(0, 256, (37, 45, channel_count), np.uint8)
    frame = np.asfortranarray(frame) if is_fortran_order else frame[::-1]
    frame.flags.writeable = False
    output = create_fake_stylizer(alpha=alpha, bgr=bgr, size=size)(frame)
    assert output.shape == frame.shape
    assert output.flags.c_contiguous and output.flags.writeable
    assert not np.shares_memory(output, frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 1.5),
        ("alpha", float("nan")),
        ("alpha", "1"),
        ("steady", -1),
        ("size", 3),
        ("size", 100.5),
        ("preserve_color", "no"),
        ("bgr", "yes"),
        ("threads", 0),
        ("style", 7),
        ("style", []),
        ("style", "~missing.png"),
        ("weights", [1]),
        ("weights", [0, 0]),
        ("weights", [-1, 2]),
        ("weights", [1e308, 1e308]),
        ("weights", [float("nan"), 1]),
        ("weights", "3,1"),
        ("mask", 7),
        ("model", 7),
        ("device", "abacus"),
        ("backend", None),
        ("precision", "fp8"),
    ],
)
def test_invalid_option_is_named_with_its_value(name, value):
    with pytest.raises(BrushcamError) as error:
        create_fake_stylizer(**{"style": ["udnie", "the-kiss"], name: value})
    assert name in str(error.value)
    assert str(value) in str(error.value)


@pytest.mark.parametrize("options", [{"style": np.zeros((8, 8, 3))}, {"backend": "torch", "precision": "int8"}])
def test_invalid_style_array_and_incompatible_options_are_rejected(options):
    with pytest.raises(BrushcamError, match=next(iter(options))):
        create_fake_stylizer(**options)


def test_rejected_assignment_keeps_the_previous_value():
    stylizer = create_fake_stylizer(alpha=0.5)
    with pytest.raises(BrushcamError, match=r"alpha .* not 2"):
        stylizer.alpha = 2
    assert stylizer.alpha == 0.5


@pytest.mark.parametrize("timestamp", [float("nan"), float("inf"), 1e300, "0:01"])
def test_invalid_time_is_named_with_its_value(shared_stylizer, scene, timestamp):
    with pytest.raises(BrushcamError, match="time must be") as error:
        shared_stylizer(scene, time=timestamp)
    assert repr(timestamp) in str(error.value)


@pytest.mark.parametrize(
    "frame", [None, np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8), np.zeros((0, 4, 3), np.uint8)]
)
def test_invalid_frames_are_rejected(shared_stylizer, frame):
    with pytest.raises(BrushcamError, match="a frame must be"):
        shared_stylizer(frame)


def test_style_is_prepared_once_while_the_settings_are_unchanged(scene):
    stylizer = create_fake_stylizer()
    for _ in range(3):
        stylizer(scene)
    assert (stylizer.model.prepare_count, stylizer.model.step_count) == (1, 3)


def test_strength_is_an_alias_of_alpha():
    stylizer = create_fake_stylizer(alpha=0.5)
    assert stylizer.strength == 0.5
    stylizer.strength = 0
    assert stylizer.alpha == 0
