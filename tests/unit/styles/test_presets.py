import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import FAKE_STYLE_NAMES, FakeModel, create_fake_stylizer
from helpers import assert_rejected, create_clip, create_test_pattern, decode_frames
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError, Stylizer, list_presets, load_preset, save_preset
from brushcam.core.directories import create_data_directory
from brushcam.core.errors import OutputExistsError
from brushcam.styles.library import StyleLibrary
from brushcam.styles.presets import rename_preset_style
from brushcam.styles.settings import CHANGE_KEYS

pytestmark = pytest.mark.usefixtures("fake_model")

IMAGE = create_test_pattern()
VERSION_1_SETTINGS = {
    "style": ["udnie", "none"],
    "weights": [0.75, 0.25],
    "alpha": 0.8,
    "person_alpha": 0.3,
    "mask": "background",
    "preserve_color": True,
    "match_color": False,
    "size": 480,
    "steady": 0.5,
}


def write_document(name, document):
    text = document if isinstance(document, str) else json.dumps(document)
    (create_data_directory("presets") / f"{name}.json").write_text(text)


def run_image(*options):
    Image.fromarray(IMAGE).save("in.png")
    result = invoke_cli("image", "in.png", "-o", "out.png", *options)
    assert result.returncode == 0, result.stderr
    image = np.array(Image.open("out.png"))
    Path("out.png").unlink()
    return image


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    styles=st.lists(st.sampled_from([*FAKE_STYLE_NAMES, "none"]), min_size=1, max_size=3),
    weights=st.none() | st.lists(st.integers(1, 9), min_size=3, max_size=3),
    options=st.fixed_dictionaries(
        {},
        optional={
            "alpha": st.floats(0, 1),
            "preserve_color": st.booleans(),
            "size": st.integers(32, 64),
            "steady": st.floats(0, 1),
        },
    ),
)
def test_loaded_preset_renders_the_same_frame(styles, weights, options):
    original = create_fake_stylizer(styles, weights=weights and weights[: len(styles)], **options)
    save_preset("look", original, overwrite=True)
    restored = Stylizer(**load_preset("look"), model=FakeModel())
    assert np.abs(restored(IMAGE).astype(int) - original(IMAGE)).max() <= 1
    assert options.items() <= load_preset("look").items()


def test_version_1_opens_and_is_written_back(cached_segmenter):
    write_document("old", {"version": 1, "settings": VERSION_1_SETTINGS})
    save_preset("new", Stylizer(**load_preset("old")))
    assert VERSION_1_SETTINGS.items() <= load_preset("new").items()
    assert set(load_preset("new")) == set(CHANGE_KEYS)


def test_files_are_found_from_another_directory(style_path, monkeypatch):
    save_preset("files", Stylizer(style_path.name, mask=style_path.name))
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert Stylizer(**load_preset("files")).files == [style_path]


def test_user_style_follows_a_rename_and_is_not_shadowed(style_path):
    library = StyleLibrary([])
    old_path = library.get_source(library.add_style(style_path, "draft.png"))
    save_preset("own", Stylizer("draft"))
    new_path = old_path.rename(old_path.with_stem("final"))
    rename_preset_style("draft", "final")
    assert load_preset("own")["style"] == ["final"]
    shutil.copy(style_path, "final")
    assert Stylizer(**load_preset("own")).files == [new_path]


@pytest.mark.parametrize("options", [{"style": IMAGE}, {"mask": IMAGE}])
def test_array_cannot_be_stored(options):
    with pytest.raises(BrushcamError, match="cannot be stored"):
        save_preset("array", Stylizer(**options))
    assert list_presets() == []


def test_other_settings_replace_a_preset_only_with_overwrite():
    save_preset("Look", Stylizer(alpha=0.5))
    save_preset("look", Stylizer(alpha=0.5))
    with pytest.raises(OutputExistsError):
        save_preset("look", Stylizer(alpha=0.6))
    assert (list_presets(), load_preset("LOOK")["alpha"]) == (["look"], 0.5)


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a\\b", ".hidden", "-flag", "end ", "a\n", "NUL", "x" * 41, None])
def test_invalid_name_is_rejected(name):
    with pytest.raises(BrushcamError, match="preset's name"):
        save_preset(name, Stylizer())


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("{", "cannot read the preset"),
        ([], "version"),
        ({"version": 1}, "must be an object"),
        ({"version": 2, "settings": {"style": ["udnie"]}}, "newer brushcam"),
        ({"version": 1, "settings": {"style": "udnie"}}, "style must be a list"),
        ({"version": 1, "settings": {"style": ["udnie"], "alpha": 2}}, "alpha must be"),
        ({"version": 1, "settings": {"style": ["udnie"], "model": "paper"}}, "unknown key 'model'"),
    ],
)
def test_damaged_preset_prints_one_line_and_is_listed(document, cause):
    write_document("damaged", document)
    assert_rejected(invoke_cli("demo", "--preset", "damaged"), "damaged.json", cause)
    assert cause in json.loads(invoke_cli("presets", "--json").stdout)[0]["error"]


def test_option_overrides_the_preset():
    blend = ["-s", "udnie", "-s", "the-kiss", "--weights", "3,1"]
    expected = run_image(*blend, "--alpha", 0.6, "--preserve-color", "--save-preset", "look")
    assert np.array_equal(run_image("--preset", "look"), expected)
    assert np.array_equal(run_image("--preset", "look", "--alpha", 1, "--no-preserve-color"), run_image(*blend))
    assert np.array_equal(
        run_image("--preset", "look", "-s", "udnie"), run_image("-s", "udnie", "--alpha", 0.6, "--preserve-color")
    )


def test_command_updates_the_preset_that_it_loads_and_keeps_settings_that_it_lacks():
    save_preset("look", Stylizer("udnie", steady=0.2))
    assert_rejected(invoke_cli("image", "in.png", "--save-preset", "look"), "already exists", "--preset look")
    run_image("--preset", "look", "--alpha", 0.5, "--save-preset", "look")
    assert "--style=udnie --alpha=0.5 --steady=0.2" in invoke_cli("presets").stdout


def test_settings_that_do_not_load_are_not_saved():
    assert_rejected(invoke_cli("image", "in.png", "-s", "udine", "--save-preset", "look"), "udnie")
    assert list_presets() == []


def test_video_uses_the_preset():
    save_preset("look", Stylizer("udnie", alpha=0.6, steady=0.2))
    create_clip(Path("in.mp4"), seconds=0.3)
    invoke_cli("video", "in.mp4", "--preset", "look")
    invoke_cli("video", "in.mp4", "-o", "expected.mp4", "-s", "udnie", "--alpha", 0.6, "--steady", 0.2)
    assert np.array_equal(decode_frames("in-udnie.mp4"), decode_frames("expected.mp4"))


@pytest.mark.parametrize("command", ["demo", "live", "studio", "video a", "image a", "styles", "bench", "export"])
def test_every_command_loads_presets(command):
    save_preset("look", Stylizer())
    assert_rejected(invoke_cli(*command.split(), "--preset", "other"), "no preset called other", "look")


@pytest.mark.parametrize("command", ["styles in.png", "bench --fixed-footage rejected.mp4", "export"])
def test_command_with_its_own_style_option_saves_that_style(command, monkeypatch):
    monkeypatch.setattr("brushcam.export.single_style.export_single_style", lambda *_: 50)
    Image.fromarray(IMAGE).save("in.png")
    save_preset("blend", Stylizer(["udnie", "the-kiss"], weights=[3, 1], steady=0.2))
    invoke_cli(*command.split(), "--preset", "blend", "-s", "the-kiss", "--alpha", 0.6, "--save-preset", "single")
    assert load_preset("single") == load_preset("blend") | {"style": ["the-kiss"], "weights": None, "alpha": 0.6}


@pytest.mark.parametrize(
    ("command", "cause"), [("styles in.png -s udnie -s the-kiss", "at most one -s"), ("export", "add -s")]
)
def test_preset_is_not_saved_without_a_definite_style(command, cause):
    assert_rejected(invoke_cli(*command.split(), "--save-preset", "look"), cause)
    assert list_presets() == []


def test_export_takes_the_style_of_a_preset_and_rejects_what_it_cannot_hold(monkeypatch):
    stylizers = []
    monkeypatch.setattr(
        "brushcam.export.single_style.export_single_style", lambda stylizer, *_: stylizers.append(stylizer) or 50
    )
    save_preset("look", Stylizer("udnie", alpha=0.6, size=64))
    assert invoke_cli("export", "--preset", "look").returncode == 0
    assert [(stylizer.style.name, stylizer.alpha) for stylizer in stylizers] == [("udnie", 0.6)]
    save_preset("colors", Stylizer(preserve_color=True))
    assert_rejected(invoke_cli("export", "--preset", "colors"), "preserve_color")


def test_preset_is_deleted():
    save_preset("look", Stylizer())
    assert invoke_cli("presets", "--delete", "look").returncode == 0
    assert_rejected(invoke_cli("presets", "--delete", "look"), "no preset called look")


@pytest.mark.parametrize(("file_name", "name"), [("Evening.json", "Evening"), ("E\u0301te\u0301.JSON", "Été")])
def test_preset_file_may_have_any_case_and_unicode_form(file_name, name):
    path = create_data_directory("presets") / file_name
    path.write_text(json.dumps({"version": 1, "settings": {"style": ["udnie"]}}))
    assert (list_presets(), load_preset(name)["style"]) == ([name.lower()], ["udnie"])
    save_preset(name, Stylizer("the-kiss"), overwrite=True)
    assert list(path.parent.iterdir()) == [path]
    assert invoke_cli("presets", "--delete", name).returncode == 0
    assert not path.exists()
