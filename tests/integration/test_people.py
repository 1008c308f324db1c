"""Person masks with the real segmentation model."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms, decode_frames, run_cli, write_frames
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError, Stylizer
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.imaging.scene import draw_scene
from brushcam.masks.person import PersonTracker
from brushcam.masks.segmenter import PersonSegmenter

pytestmark = pytest.mark.usefixtures("cached_segmenter")

FACE, WALL = np.s_[44:72, 100:124], np.s_[8:100, 196:248]  # of `portrait`


@pytest.fixture
def segmenter(segmenter_path):
    segmenter = PersonSegmenter(segmenter_path)
    segmenter.load_model()
    return segmenter


def shift_image(image, offset):
    return cv2.warpAffine(
        image, np.float32([[1, 0, offset], [0, 1, 0]]), image.shape[1::-1], borderMode=cv2.BORDER_REFLECT
    )


def track_people(segmenter, images):
    tracker, state, mattes = PersonTracker(segmenter), None, []
    for index, image in enumerate(images):
        matte, state = tracker.compute_matte(Frame(image, Fraction(index, 25)), state)
        mattes.append(matte)
    return np.array(mattes, float)


def list_stylized_parts(output, source, tolerance=0):
    errors = {"face": compute_rms(output[FACE], source[FACE]), "wall": compute_rms(output[WALL], source[WALL])}
    return [name for name, error in errors.items() if error > tolerance]


@pytest.mark.parametrize(("mask", "expected"), [("background", ["wall"]), ("person", ["face"])])
def test_only_the_named_part_changes(portrait, mask, expected):
    output = Stylizer("udnie", mask=mask)(portrait)
    assert list_stylized_parts(output, portrait) == list_stylized_parts(output, portrait, 15) == expected


@pytest.mark.parametrize(("mask", "named", "other"), [("background", WALL, FACE), ("person", FACE, WALL)])
def test_first_style_goes_to_the_named_part_and_the_last_to_the_other(portrait, mask, named, other):
    model = FakeModel()
    output = create_fake_stylizer(["udnie", "great-wave", "the-kiss"], mask=mask, model=model)(portrait)
    assert model.step_count == 2
    assert np.array_equal(output[named], create_fake_stylizer("udnie", mask=mask)(portrait)[named])
    assert np.array_equal(output[other], create_fake_stylizer(["none", "the-kiss"], mask=mask)(portrait)[other])


@pytest.mark.parametrize("mask", [None, "background", "person"])
def test_person_alpha_is_the_strength_on_people_alone(portrait, mask):
    output = create_fake_stylizer(mask=mask, alpha=0.8, person_alpha=0.3)(portrait)
    assert np.array_equal(output[FACE], create_fake_stylizer(mask="person", alpha=0.3)(portrait)[FACE])
    expected = portrait if mask == "person" else create_fake_stylizer(mask="background", alpha=0.8)(portrait)
    assert np.array_equal(output[WALL], expected[WALL])


def test_person_alpha_of_zero_takes_no_second_inference(portrait):
    model = FakeModel()
    assert list_stylized_parts(create_fake_stylizer(person_alpha=0, model=model)(portrait), portrait) == ["wall"]
    assert model.step_count == 1


def test_person_alpha_leaves_the_protected_region_of_a_mask_file(portrait):
    mask = np.zeros((256, 256), bool)
    mask[128:] = True
    output, full_strength = (create_fake_stylizer(mask=mask, person_alpha=alpha)(portrait) for alpha in (0.3, 1))
    assert np.array_equal(output[:120], portrait[:120])
    suit = np.s_[150:200, 60:120]
    assert 0 < compute_rms(output[suit], portrait[suit]) < compute_rms(full_strength[suit], portrait[suit])


@pytest.mark.parametrize("photo_name", ["rocket", "brick", "grass"])
def test_with_nobody_in_view_background_is_everything(photo_name):
    from skimage import data

    image = np.array(Image.fromarray(getattr(data, photo_name)()).convert("RGB").resize((320, 192)))
    assert np.array_equal(create_fake_stylizer(mask="person")(image), image)
    assert compute_rms(create_fake_stylizer(mask="background")(image), create_fake_stylizer()(image)) < 0.5


@pytest.mark.parametrize("seconds", [0.375, 0.96, 1.125, 1.25, 2.25, 3.75, 5.25])
def test_sky_and_sea_of_the_demo_are_not_a_person(segmenter, seconds):
    assert not track_people(segmenter, [draw_scene(seconds, (854, 480))]).any()


def test_letterbox_does_not_move_the_mask(portrait):
    output = create_fake_stylizer(mask="background")(np.pad(portrait, ((0, 0), (100, 100), (0, 0))))
    assert list_stylized_parts(output[:, 100:-100], portrait) == ["wall"]
    assert not output[:, :100].any()


@pytest.mark.parametrize(
    "options",
    [
        {"mask": "background"},
        {"mask": "person"},
        {"mask": "person", "style": ["none", "starry-night"]},
        {"mask": "person", "style": ["udnie", "starry-night"]},
        {"alpha": 0, "person_alpha": 1},
    ],
)
def test_frame_is_stylized_whole_while_segmentation_fails(portrait, options, monkeypatch, caplog):
    def raise_error(*arguments):
        raise cv2.error("out of memory")

    stylizer = create_fake_stylizer(**options, steady=0)
    expected = stylizer(portrait)
    with monkeypatch.context() as patch:
        patch.setattr(cv2.dnn, "blobFromImage", raise_error)
        assert all(np.array_equal(stylizer(portrait), create_fake_stylizer()(portrait)) for _ in range(2))
    assert caplog.text.count("person segmentation failed") == 1
    assert np.array_equal(stylizer(portrait), expected)


def test_edges_of_a_still_person_do_not_shimmer(portrait, segmenter):
    noise = np.random.default_rng(0).normal(0, 2, (12, *portrait.shape))
    images = (portrait + noise).round().clip(0, 255).astype(np.uint8)
    raw_mattes = [255 * segmenter.segment_image(image) for image in images]
    changes, raw_changes = (np.abs(np.diff(mattes, axis=0)) for mattes in (track_people(segmenter, images), raw_mattes))
    assert changes.mean() < raw_changes.mean() / 4


@pytest.mark.parametrize("speed", [1, 4, 12])
def test_matte_does_not_lag_a_moving_person(portrait, segmenter, speed):
    images = [shift_image(portrait, speed * index) for index in range(5)]
    head_rows = np.s_[:80]
    for image, matte in zip(images, track_people(segmenter, images), strict=True):
        assert np.abs(matte - track_people(segmenter, [image])[0])[head_rows].mean() < 3


def test_matte_follows_a_cut_at_once(portrait, segmenter):
    empty_room = cv2.resize(portrait[WALL], (256, 256))
    mattes = track_people(segmenter, [portrait, portrait, empty_room, portrait])
    assert [matte.any() for matte in mattes] == [True, True, False, True]
    assert np.array_equal(mattes[3], mattes[0])


def test_model_runs_on_few_frames_of_a_slow_scene(portrait, segmenter, monkeypatch):
    inputs, segment_image = [], segmenter.segment_image
    monkeypatch.setattr(segmenter, "segment_image", lambda image: inputs.append(image) or segment_image(image))
    track_people(segmenter, [shift_image(portrait, index / 2) for index in range(15)])
    assert 3 <= len(inputs) <= 6


@pytest.mark.parametrize("save_index", [1, 3, 6])
def test_saved_state_continues_bit_for_bit(portrait, save_index):
    original, restored = (create_fake_stylizer(mask="background", person_alpha=0.4) for _ in range(2))
    for index in range(save_index):
        original(shift_image(portrait, index), index / 25)
    restored.state = StreamState.from_bytes(original.state.to_bytes())
    for index in range(save_index, save_index + 6):
        image = shift_image(portrait, index)
        assert np.array_equal(restored(image, index / 25), original(image, index / 25))


def test_any_frame_size_and_any_change_of_settings(portrait):
    stylizer = create_fake_stylizer()
    changes = {
        "mask": st.sampled_from([None, "person", "background", np.eye(2)]),
        "person_alpha": st.sampled_from([None, 0, 0.1, 1]),
        "preserve_color": st.booleans(),
        "style": st.sampled_from(["none", "udnie", ["udnie", "none"], ["none", "udnie", "the-kiss"]]),
    }

    @settings(max_examples=40)
    @given(st.tuples(st.integers(1, 90), st.integers(1, 90)), st.fixed_dictionaries(changes))
    def check_frame(size, values):
        image = cv2.resize(portrait, size)
        stylizer.fade_to(**values)
        assert stylizer(image).shape == image.shape

    check_frame()


def test_mask_changes_while_running(portrait):
    stylizer = create_fake_stylizer(mask=np.ones((2, 2)))
    assert list_stylized_parts(stylizer(portrait), portrait) == ["face", "wall"]
    stylizer.timeline.update_settings(mask="background")
    assert stylizer.mask == "background"
    assert list_stylized_parts(stylizer(portrait), portrait) == ["wall"]
    assert list_stylized_parts(stylizer(portrait, mask="person"), portrait) == ["face"]
    stylizer.mask = "none"
    assert stylizer.mask is None
    assert list_stylized_parts(stylizer(portrait), portrait) == ["face", "wall"]


@pytest.mark.parametrize("change", [{"mask": "person"}, {"person_alpha": 1}])
def test_fade_brings_the_style_onto_people_gradually(portrait, change):
    stylizer = Stylizer("udnie", mask="background", steady=0)
    stylizer.set_timeline([{"at": 0, **change}], fade=1)
    errors = [compute_rms(stylizer(portrait, time)[FACE], portrait[FACE]) for time in (0, 0.3, 0.6, 1)]
    assert 0 == errors[0] < errors[1] < errors[2] < errors[3]


@pytest.mark.parametrize("value", [-0.1, 2, "0.5", float("nan")])
def test_invalid_person_alpha_is_rejected(value):
    with pytest.raises(BrushcamError, match="person_alpha"):
        create_fake_stylizer(person_alpha=value)


@pytest.mark.usefixtures("fake_model")
def test_file_named_like_a_mode_needs_its_directory(portrait):
    Image.fromarray(portrait).save("photo.png")
    Image.new("L", (8, 8), 255).save("person", "GIF")
    for mask, expected in (("person", ["face"]), ("./person", ["face", "wall"])):
        assert invoke_cli("image", "photo.png", "-o", "out.png", "--overwrite", "--mask", mask).returncode == 0
        assert list_stylized_parts(np.array(Image.open("out.png")), portrait) == expected


@pytest.mark.usefixtures("fake_model")
@pytest.mark.parametrize("timeline", [["--at", 0.1, "--mask person"], ["--timeline", "timeline.toml"]])
def test_video_follows_a_timeline_of_modes(portrait, timeline):
    write_frames("in.mp4", [portrait] * 4, range(0, 160, 40))
    Path("timeline.toml").write_text('[[keyframe]]\nat = 0.1\nmask = "person"')
    result = invoke_cli("video", "in.mp4", "-o", "out.mp4", "-s", "udnie", "--mask=background", "--fade=0", *timeline)
    assert result.returncode == 0, result.stderr
    parts = [list_stylized_parts(image, portrait, 15) for image in decode_frames("out.mp4")]
    assert parts == [["wall"]] * 3 + [["face"]]


def test_live_records_a_stylized_background(portrait):
    write_frames("in.mp4", [portrait] * 25, range(0, 1000, 40))
    options = "--source=in.mp4 --no-window --seconds=1 --record=out.mp4 -s udnie --mask=background"
    result = run_cli("live", *options.split())
    assert result.returncode == 0, result.stderr
    assert {tuple(list_stylized_parts(image, portrait, 15)) for image in decode_frames("out.mp4")} == {("wall",)}


def extract_chroma(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., 1:].astype(float)


@pytest.mark.parametrize("brightness", [1, 0.35], ids=["light", "dark"])
def test_people_keep_their_color_and_the_wall_keeps_the_palette(portrait, brightness):
    portrait = portrait.copy()
    portrait[36:80, 92:132] = brightness * portrait[36:80, 92:132]
    plain, half, full = (Stylizer("great-wave", person_color=amount)(portrait) for amount in (0, 0.5, 1))
    errors = [compute_rms(extract_chroma(image)[FACE], extract_chroma(portrait)[FACE]) for image in (plain, half, full)]
    assert errors[1] == pytest.approx(errors[0] / 2, rel=0.2) and errors[2] < 0.15 * errors[0]
    assert full[FACE].mean() == pytest.approx(portrait[FACE].mean(), abs=20)
    assert compute_rms(full[FACE], portrait[FACE]) > 8 and np.array_equal(full[WALL], plain[WALL])


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        (["--preserve-color", "in.png"], {"preserve_color": True}),
        (["--preserve-color", "0.4", "in.png"], {"preserve_color": 0.4}),
        (["in.png", "--preserve-color=0.4", "--person-color", 0.9], {"preserve_color": 0.4, "person_color": 0.9}),
        (["--preserve-color", "--no-preserve-color", "in.png"], {}),
    ],
)
def test_color_amounts_reach_the_image_command(portrait, arguments, settings):
    Image.fromarray(portrait).save("in.png")
    assert invoke_cli("image", "-o", "out.png", *arguments).returncode == 0
    assert np.array_equal(Image.open("out.png"), Stylizer(**settings)(portrait))
