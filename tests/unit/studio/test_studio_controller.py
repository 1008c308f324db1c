import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from cli_runner import invoke_cli
from click.testing import CliRunner
from fakes import FAKE_STYLE_NAMES
from helpers import assert_rejected, compute_rms, create_test_pattern, wait_until
from live_fakes import StillSource, YieldingClock, install_camera_driver

from brushcam import BrushcamError
from brushcam.cli import brushcam
from brushcam.core.cancellation import CancellationToken
from brushcam.core.directories import create_data_directory
from brushcam.studio.controller import StudioController
from brushcam.styles.catalog import DEFAULT_STYLE
from brushcam.styles.presets import load_preset, write_preset

VERSION_1_PATH = Path(__file__).parents[2] / "files/version-1-studio.json"  # written by release 0.1.0

pytestmark = pytest.mark.usefixtures("fake_model")


@pytest.fixture
def clock():
    return YieldingClock()


@pytest.fixture
def studio(fake_model, clock):
    return StudioController({}, (96, 64), 25, clock=clock)


def start_studio(stored_values=None, **options):
    if stored_values is not None:
        (create_data_directory() / "studio.json").write_text(json.dumps({"version": 1, "settings": stored_values}))
    return StudioController({}, (96, 64), 25, **options)


def get_selection(studio):
    settings = studio.get_state()["settings"]
    return settings["style"], settings["second"]


@contextmanager
def run_in_background(studio):
    token = CancellationToken()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(studio.run_streams, token)
        try:
            yield
        finally:
            token.cancel()
        future.result()


def test_camera_is_open_only_while_a_client_is_connected(studio, clock, monkeypatch):
    events = []

    class Camera(StillSource):
        def read_chunks(self):
            try:
                yield from super().read_chunks()
            finally:
                events.append("closed")

    def open_camera(*_):
        events.append("opened")
        return Camera(create_test_pattern(), clock)

    monkeypatch.setattr("brushcam.studio.streams.open_source", open_camera)
    with run_in_background(studio):
        wait_until(lambda: clock.time > 1)
        assert events == []
        studio.streams.client_count = 1
        wait_until(lambda: studio.live.latest_chunk)
        studio.streams.client_count = 0
        wait_until(lambda: events == ["opened", "closed"])
        wait_until(lambda: not studio.get_state()["hasFrame"])


def test_source_error_is_shown_until_a_retry_succeeds(studio, clock, monkeypatch):
    def open_source(*_):
        if is_busy:
            raise BrushcamError("camera is busy")
        return StillSource(create_test_pattern(), clock)

    is_busy = True
    monkeypatch.setattr("brushcam.studio.streams.open_source", open_source)
    studio.streams.client_count = 1
    with run_in_background(studio):
        assert wait_until(lambda: studio.get_state()["messages"]) == ["camera is busy"]
        is_busy = False
        wait_until(lambda: studio.live.latest_chunk and not studio.get_state()["messages"])


def test_change_reaches_the_timeline_and_a_rejected_one_changes_nothing(studio):
    studio.change_settings({"style": "udnie", "second": "the-kiss", "alpha": 0.5})
    with pytest.raises(BrushcamError):
        studio.change_settings({"style": "great-wave", "alpha": 2})
    settings = studio.live.get_status().settings
    assert (settings.style.name, settings.strength) == ("udnie+the-kiss", 0.5)
    assert studio.get_state()["settings"]["style"] == "udnie"


def test_thumbnail_does_not_depend_on_earlier_ones_or_change_the_stream(studio):
    settings = studio.live.get_status().settings
    first, other, repeated = map(studio.render_thumbnail, ["udnie", "the-kiss", "udnie"])
    assert compute_rms(first, repeated) == 0
    assert compute_rms(first, other) > 5
    assert studio.live.get_status().settings is settings


@pytest.mark.parametrize(("options", "expected_shape"), [("", (720, 1280, 3)), ("--camera-size 64x48", (48, 64, 3))])
def test_virtual_camera_sends_720p_unless_a_size_is_given(monkeypatch, options, expected_shape):
    images = install_camera_driver(monkeypatch)
    token = CancellationToken()

    def create_token_after_first_image():
        wait_until(lambda: images)
        token.cancel()
        return token

    monkeypatch.setattr("brushcam.cli.studio.create_shutdown_token", create_token_after_first_image)
    result = CliRunner().invoke(brushcam, f"studio --port 0 --no-browser --virtual-cam {options}".split())
    assert result.exit_code == 0, result.output
    assert images[0].shape == expected_shape


def test_settings_of_release_0_1_0_open_whole():
    shutil.copy(VERSION_1_PATH, create_data_directory() / "studio.json")
    studio = start_studio()
    state = studio.get_state()
    assert state["settings"].items() >= json.loads(VERSION_1_PATH.read_text())["settings"].items()
    assert state["notices"] == []
    assert "0" in dict(state["sources"])  # also while that camera is not connected
    assert state["command"] == (
        "brushcam video IN.mp4 --style=udnie --style=great-wave --weights=0.75,0.25 --alpha=0.8 --preserve-color "
        "--size=320 --steady=0.5 --mirror"
    )


def test_command_omits_the_lowered_size_which_would_enlarge_the_strokes(studio, monkeypatch):
    status = replace(studio.live.get_status(), lowered_short_edge=304)
    monkeypatch.setattr(studio.live, "get_status", lambda: status)
    assert "--size" not in studio.get_state()["command"]


@pytest.mark.parametrize("key", ["style", "second", "mask"])
def test_page_cannot_name_a_file(studio, style_path, key):
    for name in (style_path.name, str(style_path)):
        with pytest.raises(BrushcamError, match=name):
            studio.change_settings({key: name})


@pytest.mark.parametrize(
    ("stored_values", "expected_selection", "expected_notice"),
    [
        ({"style": "damaged", "second": "udnie"}, (DEFAULT_STYLE, "udnie"), "damaged cannot be loaded"),
        ({"style": "deleted"}, (DEFAULT_STYLE, None), "deleted no longer exists"),
        ({"style": "udnie", "second": "deleted"}, ("udnie", None), "deleted no longer exists"),
        ({"style": "none", "second": "deleted"}, ("none", DEFAULT_STYLE), "deleted no longer exists"),
        ({"style": "none", "second": "udnie", "mask": "person", "blend": 0}, ("udnie", None), "mask is off"),
        ({"style": "udnie", "person_alpha": 0.5}, ("udnie", None), "mask is off"),
    ],
)
def test_stored_value_that_fails_to_load_falls_back_with_a_notice(
    tmp_path, monkeypatch, stored_values, expected_selection, expected_notice
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # with no segmentation model
    (create_data_directory("styles") / "damaged.png").write_bytes(b"invalid")
    studio = start_studio(stored_values | {"size": 320})
    state = studio.get_state()
    assert get_selection(studio) == expected_selection
    assert (state["settings"]["size"], state["settings"]["mask"]) == (320, None)
    assert expected_notice in state["notices"][0]


@pytest.mark.parametrize("break_file", [Path.unlink, lambda path: path.write_bytes(b"invalid")])
def test_blend_with_a_broken_file_does_not_block_a_style_change(studio, style_path, break_file):
    name = studio.editor.add_style(style_path, "custom.png")
    studio.change_settings({"style": "udnie", "second": name})
    break_file(studio.live.library.get_source(name))
    studio.change_settings({"style": "the-kiss"})
    assert get_selection(studio) == ("the-kiss", None)
    assert "custom" in studio.get_state()["notices"][0]


def test_region_stays_stylized_when_its_style_is_removed(studio, style_path):
    name = studio.editor.add_style(style_path, "custom.png")
    studio.live.settings.apply_values({"style": ["udnie", name], "mask": style_path})
    studio.editor.remove_style(name)
    assert studio.live.settings.get_values().items() >= {"style": ["udnie", DEFAULT_STYLE], "weights": None}.items()


def test_saved_camera_is_not_opened_without_a_style(fake_model):
    fake_model.manifest.builtin_vectors.clear()
    settings = start_studio({"source": "0", "style": "udnie"}).get_state()["settings"]
    assert (settings["source"], settings["style"]) == ("demo", "none")


def test_given_values_override_only_their_stored_ones():
    studio = start_studio(
        {"style": "deleted", "size": 320, "alpha": 0.5}, given_values={"style": ["udnie"], "alpha": 1}
    )
    assert studio.get_state()["command"] == "brushcam video IN.mp4 --style=udnie --size=320"
    assert studio.get_state()["notices"] == []


@pytest.mark.usefixtures("cached_segmenter")
@pytest.mark.parametrize(
    ("stored_values", "given_values", "expected_options"),
    [
        ({"person_alpha": 0}, {"mask": "person"}, "--style=udnie --mask=person"),
        (
            {"style": "none", "second": "udnie", "mask": "person"},
            {"mask": "background"},
            "--style=udnie --mask=background",
        ),
        (
            {"second": "the-kiss", "mask": "person"},
            {"mask": "background"},
            "--style=udnie --style=the-kiss --mask=background",
        ),
        ({"second": "the-kiss", "mask": "person"}, {"style": ["great-wave"]}, "--style=great-wave"),
        ({"mask": "background"}, {"style": ["great-wave"]}, "--style=great-wave --mask=background"),
    ],
)
def test_given_and_stored_values_do_not_combine_to_expose_a_region(stored_values, given_values, expected_options):
    studio = start_studio({"style": "udnie"} | stored_values, given_values=given_values)
    assert studio.get_state()["command"] == f"brushcam video IN.mp4 {expected_options}"


def test_save_preset_option_stores_the_restored_settings(monkeypatch):
    start_studio({"style": "udnie", "size": 320})
    token = CancellationToken()
    token.cancel()
    monkeypatch.setattr("brushcam.cli.studio.create_shutdown_token", lambda: token)
    assert invoke_cli("studio", "--port=0", "--no-browser", "--alpha=0.5", "--save-preset=call").returncode == 0
    assert load_preset("call").items() >= {"style": ["udnie"], "size": 320, "alpha": 0.5}.items()


def test_selection_and_presets_follow_a_renamed_style(studio, style_path):
    studio.change_settings({"second": "udnie", "blend": 0.25})
    studio.editor.add_style(style_path, "old.png")
    studio.live.settings.save_preset("stream")
    studio.editor.rename_style("old", "new")
    assert get_selection(studio) == ("new", "udnie")
    assert load_preset("stream")["style"] == ["new", "udnie"]
    assert studio.get_state()["presets"] == [{"name": "stream", "isActive": True}]


def test_preset_with_files_and_three_styles_survives_a_slider_change(studio, style_path):
    styles = [str(style_path), "udnie", "none"]
    write_preset("complex", {"style": styles, "mask": str(style_path)})
    studio.run_command({"command": "load-preset", "name": "complex"})
    studio.change_settings({"alpha": 0.5})
    assert studio.live.settings.get_values().items() >= {"style": styles, "mask": str(style_path)}.items()
    state = studio.get_state()
    assert [style["label"] for style in state["styles"][-2:]] == ["painting", "none"]
    assert state["extraStyles"] == ["none"]


@pytest.mark.parametrize("given_values", [{}, {"style": ["udnie"]}])
def test_stepping_through_styles_never_shows_the_raw_source(given_values):
    studio = start_studio(given_values=given_values)
    names = set()
    for _ in range(len(FAKE_STYLE_NAMES) + 1):
        studio.live.settings.step_style(1)
        names.add(get_selection(studio)[0])
    assert names == set(FAKE_STYLE_NAMES)


def test_state_is_available_after_stepping_with_an_earlier_blend_and_a_mask(studio, cached_segmenter):
    studio.change_settings({"second": "udnie"})
    studio.change_settings({"mask": "background"})
    for _ in range(len(FAKE_STYLE_NAMES) + 1):
        studio.live.settings.step_style(1)
        assert get_selection(studio)[1] == "udnie"


def test_autosave_is_rate_limited(studio, clock, monkeypatch):
    save_times = []
    monkeypatch.setattr(studio.editor, "save_settings", lambda: save_times.append(clock.time))
    with run_in_background(studio):
        wait_until(lambda: len(save_times) >= 3)
    assert 1 <= save_times[1] - save_times[0] < 1.5


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [("missing.mp4", "no file or camera"), ("notes.txt", "not a video or an image"), (".", "directory")],
)
def test_invalid_source_option_is_rejected(source, expected_cause):
    Path("notes.txt").write_text("text")
    assert_rejected(invoke_cli("studio", "--port=0", "--no-browser", "--source", source), expected_cause)


def test_settings_and_preset_of_release_0_2_0_open_whole(cached_segmenter):
    settings_path = VERSION_1_PATH.with_name("release-0.2.0-studio.json")
    preset_path = VERSION_1_PATH.with_name("release-0.2.0-preset.json")
    shutil.copy(settings_path, create_data_directory() / "studio.json")
    shutil.copy(preset_path, create_data_directory("presets") / "evening.json")
    state = start_studio().get_state()
    assert state["settings"].items() >= json.loads(settings_path.read_text())["settings"].items()
    assert load_preset("evening").items() >= json.loads(preset_path.read_text())["settings"].items()
    assert (state["presets"], state["notices"]) == ([{"name": "evening", "isActive": True}], [])
