from dataclasses import asdict

import click
import pytest

from brushcam.backends.devices import RuntimeOptions
from brushcam.cli.declarations import GroupedCommand
from brushcam.cli.options import stylizer_options
from brushcam.core.clock import parse_seconds
from brushcam.engine.stylizer import StylizerOptions
from brushcam.pipeline.command_line import format_arguments
from brushcam.styles.settings import SETTINGS


@click.command(cls=GroupedCommand)
@stylizer_options()
def return_settings(settings):
    return settings


def parse_settings(arguments):
    return return_settings.main(arguments, standalone_mode=False)


def test_defaults_match_the_library():
    settings = parse_settings([])
    assert settings.keys() == {"style", *StylizerOptions.__optional_keys__}
    expected = {name: setting.default for name, setting in SETTINGS.items()} | asdict(RuntimeOptions())
    assert {name: settings[name] for name in expected} == expected


def test_formatted_arguments_parse_to_the_same_settings():
    changes = {"style": ("-a b.png", "udnie"), "weights": [3, 0.25], "alpha": 0, "preserve_color": True, "size": 240}
    settings = parse_settings([]) | changes
    assert parse_settings(format_arguments(settings)) == settings


@pytest.mark.parametrize(("text", "expected"), [("1.5", 1.5), ("1:30", 90), ("2:00:01", 7201)])
def test_parse_seconds(text, expected):
    assert parse_seconds(text) == expected
