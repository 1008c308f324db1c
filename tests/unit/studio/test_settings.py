import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brushcam import BrushcamError
from brushcam.cli.render import video
from brushcam.core.directories import create_data_directory
from brushcam.studio.command import format_command
from brushcam.studio.settings import StudioSettings
from brushcam.studio.store import SettingsStore
from brushcam.styles.settings import SETTINGS

DEFAULTS = StudioSettings(style="udnie")


def create_settings(**changes):
    return DEFAULTS.apply_changes(changes)


def load_document(text):
    (create_data_directory() / "studio.json").write_text(text)
    return SettingsStore().load_settings(DEFAULTS)


@pytest.mark.parametrize(
    "changes",
    [
        {"source": "clip.mp4"},
        {"source": 0},
        {"style": None},
        {"second": ["udnie"]},
        {"alpha": "1"},
        {"alpha": float("nan")},
        {"steady": 10**400},
        {"blend": float("nan")},
        {"size": 9999},
        {"mirror": "yes"},
        {"mask": 1},
        {"weights": 1},
        {"render_values": {}},
    ],
)
def test_files_unknown_keys_and_invalid_values_are_rejected(changes):
    with pytest.raises(BrushcamError, match=next(iter(changes))):
        create_settings(**changes)


@pytest.mark.parametrize("name", SETTINGS)
def test_every_render_setting_has_its_default_a_control_and_reaches_the_command(name):
    setting = SETTINGS[name]
    assert create_settings().to_dict()[name] == setting.default
    assert f'name="{name}"' in (Path(__file__).parents[3] / "realtime/studio/page/control.html").read_text("utf-8")
    limit = setting.minimum if setting.default == setting.maximum else setting.maximum
    value = setting.choices[-1] if setting.choices else setting.value_type(limit)
    arguments = shlex.split(format_command(create_settings(**{name: value}).to_live_values()))
    assert video.make_context("video", arguments[2:]).params[name] == value


def test_command_has_the_blend_and_the_model_but_no_defaults():
    assert format_command(create_settings().to_live_values()) == "brushcam video IN.mp4 --style=udnie"
    values = create_settings(second="great-wave", blend=0.07).to_live_values()
    assert format_command(values | {"model": "my model"}) == (
        "brushcam video IN.mp4 --style=udnie --style=great-wave --weights=0.93,0.07 '--model=my model'"
    )


@given(
    st.builds(
        StudioSettings,
        second=st.sampled_from([None, "udnie"]),
        blend=st.integers(0, 100).map(lambda percentage: percentage / 100),
        mask=st.sampled_from([None, "person"]),
        separate=st.booleans(),
    )
)
def test_live_values_round_trip(settings):
    values = settings.to_live_values()
    assert settings.merge_live_values(values) == settings
    assert DEFAULTS.merge_live_values(values).to_live_values() == values


def test_invalid_stored_value_is_reset_and_other_values_are_kept():
    text = '{"version": 1, "settings": {"source": "0", "alpha": 7, "size": 320}}'
    assert load_document(text) == create_settings(source="0", size=320)


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 2}', "newer")])
def test_unreadable_file_is_an_error(text, cause):
    with pytest.raises(BrushcamError, match=cause):
        load_document(text)


@pytest.mark.parametrize(
    ("saved_values", "is_kept"),
    [
        ({"alpha": 0}, False),
        ({"alpha": 0.05}, False),
        ({"alpha": 0.5}, True),
        ({"style": "none"}, False),
        ({"mask": "person", "person_alpha": 0}, False),
        ({"mask": "person", "person_alpha": 0.5}, True),
        ({"mask": "person", "person_alpha": 0, "second": "the-kiss"}, True),
        ({"mask": "background", "person_alpha": 0}, True),
        ({"person_alpha": 0}, True),
        ({"style": "none", "mask": "person"}, False),
        ({"style": "none", "second": "udnie", "mask": "person"}, True),
    ],
)
def test_saved_settings_cannot_expose_the_whole_raw_source(saved_values, is_kept):
    saved_settings = create_settings(source="0", **saved_values)
    SettingsStore().save_settings(saved_settings)
    expected = saved_settings if is_kept else create_settings(source="0", mask=saved_settings.mask)
    assert SettingsStore().load_settings(DEFAULTS) == expected


@pytest.mark.parametrize(
    ("saved_values", "reset_values"),
    [
        ({"style": "none", "second": "udnie", "mask": "background", "person_alpha": 0}, {"person_alpha": None}),
        ({"second": "the-kiss", "separate": False, "mask": "person", "person_alpha": 0}, {"person_alpha": None}),
        ({"second": "none", "mask": "person", "person_alpha": 0.1}, {"person_alpha": None}),
        ({"second": "none", "blend": 0.7, "alpha": 0.3}, {"second": None}),
        ({"react": "strength", "react_floor": 0.1}, {"react_floor": 0.3}),
        ({"react": "texture", "react_floor": 0.1}, {}),
    ],
)
def test_saved_values_cannot_combine_to_expose_the_whole_raw_source(saved_values, reset_values):
    SettingsStore().save_settings(create_settings(**saved_values))
    assert SettingsStore().load_settings(DEFAULTS) == create_settings(**saved_values | reset_values)
