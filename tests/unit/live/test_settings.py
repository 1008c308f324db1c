import pytest
from fakes import create_fake_stylizer

from brushcam import BrushcamError, save_preset
from brushcam.live.controller import LiveController


@pytest.fixture
def settings():
    return LiveController(create_fake_stylizer()).settings


def test_shortcuts_are_numbered_presets_then_other_presets_then_styles(settings):
    for name in ("warm", "2", "calm", "9"):
        settings.save_preset(name)
    styles = create_fake_stylizer().builtin_style_names
    shortcuts = settings.list_shortcuts()
    assert list(shortcuts) == list("123456789")
    assert [shortcut.name for shortcut in shortcuts.values()] == ["calm", "2", "warm", *styles[:5], "9"]
    assert [key for key, shortcut in shortcuts.items() if shortcut.is_preset] == list("1239")


def test_preset_replaces_every_setting(settings):
    expected = settings.get_values()
    settings.save_preset("plain")
    settings.apply_values({"style": ["udnie", "the-kiss"], "weights": [3, 1], "size": 64, "match_color": True})
    assert settings.get_values()["weights"] == [0.75, 0.25]
    settings.load_preset("plain")
    assert settings.get_values() == expected


def test_preset_with_a_deleted_file_changes_nothing(settings, style_path):
    expected = settings.get_values()
    save_preset("broken", create_fake_stylizer("udnie", mask=style_path, alpha=0.5, size=64))
    style_path.unlink()
    with pytest.raises(BrushcamError, match=style_path.name):
        settings.load_preset("broken")
    assert settings.get_values() == expected


def test_stepping_continues_from_a_preset(settings):
    names = create_fake_stylizer().builtin_style_names
    save_preset("third", create_fake_stylizer(names[2]))
    settings.load_preset("third")
    settings.step_style(1)
    assert settings.get_values()["style"] == [names[3]]


def test_stepping_under_a_mask_skips_an_earlier_blend(settings, style_path):
    names = create_fake_stylizer().builtin_style_names
    settings.apply_values({"style": names[:2], "weights": [3, 1]})
    settings.apply_values({"style": [names[-1], "none"], "mask": style_path})
    settings.step_style(1)
    assert settings.get_values()["style"] == [names[0], "none"]


def test_lowered_size_is_not_saved():
    stylizer = create_fake_stylizer()
    settings = LiveController(stylizer).settings
    stylizer.max_short_edge = 240  # as the governor does
    assert settings.get_values()["size"] is None


def test_stepping_never_returns_to_the_raw_source(settings):
    names = create_fake_stylizer().builtin_style_names
    settings.select_style("none")
    actual = []
    for _ in range(len(names) + 1):
        settings.step_style(1)
        actual += settings.get_values()["style"]
    assert actual == [*names, names[0]]


def test_protected_region_stays_protected_after_the_other_is_set_to_none(settings, style_path):
    settings.apply_values({"style": ["none", "udnie"], "mask": style_path})
    settings.select_style("none")
    settings.select_style("the-kiss")
    assert settings.get_values()["style"] == ["none", "the-kiss"]


@pytest.mark.usefixtures("cached_segmenter")
@pytest.mark.parametrize(
    ("values", "step", "expected"),
    [
        ({"mask": "background"}, 1, 0.1),
        ({"mask": "background"}, -1, 0),
        ({"mask": "person", "style": ["none", "udnie"]}, 1, 0.1),
        ({"mask": "person"}, -1, 0.7),
        ({"mask": "background", "style": ["udnie", "the-kiss"]}, -1, 0.7),
        ({}, 1, 0.9),
        ({"mask": "background", "person_alpha": 0.4}, 1, 0.5),
    ],
)
def test_person_alpha_steps_from_the_strength_that_people_have(settings, values, step, expected):
    settings.apply_values({"alpha": 0.8} | values)
    settings.step_value("person_alpha", step)
    assert settings.get_values()["person_alpha"] == expected


def test_size_that_is_too_large_for_the_frame_changes_nothing(settings):
    settings.frame_size = (1280, 400)
    with pytest.raises(BrushcamError, match="megapixels"):
        settings.apply_values({"size": 4320, "alpha": 0.5})
    assert settings.get_values().items() >= {"size": None, "alpha": 1}.items()
