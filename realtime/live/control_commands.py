"""The commands of remote control. Each takes text values, as a command line and a URL supply them."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.live.controller import LiveController
from brushcam.styles.presets import list_presets
from brushcam.styles.settings import SETTING_ALIASES, SETTINGS, Setting
from brushcam.styles.style import NO_STYLE

type Command = Callable[[LiveController, Sequence[str]], Path | None]  # returns the file that it saved

_ON_WORDS = ("on", "start", "true")
_OFF_WORDS = ("off", "stop", "false")
_TOGGLE = "toggle"
_AUTO = "auto"
_COMMANDS_WITHOUT_VALUES = ("status", "next", "previous", "snapshot")
_STEP_DIRECTIONS = {"up": 1, "down": -1}


class UnknownCommandError(InvalidArgumentError):
    """The name is not in `COMMANDS`."""


def run_command(controller: LiveController, name: str, values: Sequence[str]) -> dict[str, Any]:
    """Run a command to its end, and return the status as JSON values, with the `path` of any file that it saved.

    Raises `BrushcamError`, and then changes no setting.
    """
    command = COMMANDS.get(SETTING_ALIASES.get(name, name))
    if command is None:
        raise UnknownCommandError(f"unknown command {name!r:.60}: the commands are {'/'.join(COMMANDS)}")
    if values and name in _COMMANDS_WITHOUT_VALUES:
        raise InvalidArgumentError(f"{name} takes no value, not {values[0]!r:.60}")
    path = command(controller, values)
    status = controller.get_status()
    return {
        "settings": controller.settings.get_values(),
        "mirror": status.is_mirrored,
        "recording": status.is_recording,
        "recording_seconds": status.recording_seconds and round(status.recording_seconds, 1),
        "fps": round(status.frame_rate, 1),
        "latency_ms": round(status.latency_ms, 1),
        "message": status.message,
        "styles": list(controller.library.list_sources()),
        "presets": list_presets(),
        "path": path and str(path),
    }


def _get_only_value(name: str, values: Sequence[str]) -> str:
    if len(values) != 1:
        raise InvalidArgumentError(f"{name} takes one value, and got {len(values) or 'none'}")
    return values[0]


def _parse_switch(name: str, values: Sequence[str], is_on: bool) -> bool:
    """No value toggles."""
    word = _get_only_value(name, values or [_TOGGLE])
    if word not in (*_ON_WORDS, *_OFF_WORDS, _TOGGLE):
        raise InvalidArgumentError(f"{name} must be on/off/start/stop/toggle, not {word!r:.60}")
    return not is_on if word == _TOGGLE else word in _ON_WORDS


def _parse_number(name: str, text: str, number_type: type = float) -> Any:
    try:
        return number_type(text)
    except ValueError:
        kind = "a whole number" if number_type is int else "a number"
        raise InvalidArgumentError(f"{name} must be {kind}, not {text!r:.60}") from None


def _set_styles(controller: LiveController, names: Sequence[str]) -> None:
    """Only names are accepted, so that a URL cannot open a file."""
    known_names = [*controller.library.list_sources(), NO_STYLE]
    if not names:
        raise InvalidArgumentError("style takes a name, or several to blend")
    for name in names:
        if name not in known_names:
            matches = get_close_matches(name, known_names, 1)
            advice = f"did you mean {matches[0]}?" if matches else "to use a file, save it in a preset"
            raise InvalidArgumentError(f"no built-in or user style is called {name!r:.60}; {advice}")
    if len(names) == 1:
        controller.settings.select_style(names[0])
    else:
        controller.settings.apply_values({"style": names})


def _set_weights(controller: LiveController, values: Sequence[str]) -> None:
    weights = [_parse_number("a weight", text) for text in ",".join(values).split(",")]
    controller.settings.apply_values({"weights": weights})


def _change_setting(setting: Setting, controller: LiveController, values: Sequence[str]) -> None:
    name = setting.public_name
    value: Any
    if setting.value_type is bool:
        value = _parse_switch(name, values, controller.settings.get_values()[name])
    elif setting.choices:
        value = _get_only_value(name, values)
    elif (text := _get_only_value(name, values)) in _STEP_DIRECTIONS and setting.value_type is float:
        controller.settings.step_value(name, _STEP_DIRECTIONS[text])
        return
    else:
        value = setting.default if text == _AUTO else _parse_number(name, text, setting.value_type)
    controller.settings.apply_values({name: setting.validate_value(value)})


def _save_preset(controller: LiveController, values: Sequence[str]) -> None:
    match values:
        case [name, "overwrite"]:
            controller.settings.save_preset(name, overwrite=True)
        case [name]:
            controller.settings.save_preset(name, advice="add the value 'overwrite' to replace it")
        case _:
            raise InvalidArgumentError("save-preset takes a name, and optionally the value 'overwrite'")


def _set_mirror(controller: LiveController, values: Sequence[str]) -> None:
    controller.set_mirror(_parse_switch("mirror", values, controller.get_status().is_mirrored))


def _save_snapshot(controller: LiveController, values: Sequence[str]) -> Path:
    if not (controller.get_status().has_frame and (future_path := controller.save_snapshot())):
        raise BrushcamError("there is no video to take a snapshot of")
    return future_path.result()


def _switch_recording(controller: LiveController, values: Sequence[str]) -> Path | None:
    if not _parse_switch("record", values, controller.get_status().is_recording):
        return controller.stop_recording().result()
    controller.start_recording()
    return None


COMMANDS: dict[str, Command] = {
    "status": lambda controller, values: None,
    "style": _set_styles,
    "weights": _set_weights,
    "next": lambda controller, values: controller.settings.step_style(1),
    "previous": lambda controller, values: controller.settings.step_style(-1),
    "preset": lambda controller, values: controller.settings.load_preset(_get_only_value("preset", values)),
    "save-preset": _save_preset,
    **{name.replace("_", "-"): partial(_change_setting, setting) for name, setting in SETTINGS.items()},
    "mirror": _set_mirror,
    "snapshot": _save_snapshot,
    "record": _switch_recording,
}
