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

type Command = Callable[[LiveController, Sequence[str], str | None], Path | None]  # as `execute_command`

_ON_WORDS = ("on", "start", "true", "1")
_OFF_WORDS = ("off", "stop", "false", "0")
_TOGGLE = "toggle"
_AUTO = "auto"
COMMANDS_WITHOUT_VALUES = ("status", "next", "previous", "snapshot")
STEP_DIRECTIONS = {"up": 1, "down": -1}
_SETTING_COMMANDS = {name.replace("_", "-"): setting for name, setting in SETTINGS.items()}
# Those that a fader can drive.
CONTINUOUS_COMMANDS = {
    "weights",
    *(name for name, item in _SETTING_COMMANDS.items() if item.value_type in (int, float)),
}


class UnknownCommandError(InvalidArgumentError):
    """The name is not in `COMMANDS`."""


def execute_command(controller: LiveController, name: str, values: Sequence[str], fade: str | None) -> Path | None:
    """Run a command to its end, and return any file that it saved. `fade` is a time, or None for the default.

    Raises `BrushcamError`, and then changes no setting.
    """
    command = COMMANDS.get(SETTING_ALIASES.get(name, name))
    if command is None:
        raise UnknownCommandError(f"unknown command {name!r:.60}: the commands are {'/'.join(COMMANDS)}")
    if values and name in COMMANDS_WITHOUT_VALUES:
        raise InvalidArgumentError(f"{name} takes no value, not {values[0]!r:.60}")
    if fade is not None:
        controller.settings.convert_fade(fade)
    return command(controller, values, fade)


def run_command(
    controller: LiveController, name: str, values: Sequence[str], fade: str | None = None
) -> dict[str, Any]:
    """Like `execute_command`, but return the status as JSON values, with that `path`."""
    path = execute_command(controller, name, values, fade)
    status = controller.get_status()
    return {
        "settings": controller.settings.get_values(),
        "fade": controller.settings.default_fade,
        "bpm": controller.settings.grid.bpm,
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


def _set_styles(controller: LiveController, names: Sequence[str], fade: str | None) -> None:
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
        controller.settings.select_style(names[0], fade)
    else:
        controller.settings.apply_values({"style": names}, fade)


def _set_weights(controller: LiveController, values: Sequence[str], fade: str | None) -> None:
    weights = [_parse_number("a weight", text) for text in ",".join(values).split(",")]
    controller.settings.apply_values({"weights": weights}, fade)


def _change_setting(setting: Setting, controller: LiveController, values: Sequence[str], fade: str | None) -> None:
    name = setting.public_name
    value: Any
    if setting.value_type is bool or (setting.is_switch and {*values} <= {*_ON_WORDS, *_OFF_WORDS, _TOGGLE}):
        value = _parse_switch(name, values, bool(controller.settings.get_values()[name]))
    elif setting.choices:
        value = _get_only_value(name, values)
    elif (text := _get_only_value(name, values)) in STEP_DIRECTIONS and setting.value_type is float:
        controller.settings.step_value(name, STEP_DIRECTIONS[text], fade or 0)
        return
    else:
        value = setting.default if text == _AUTO else _parse_number(name, text, setting.value_type)
    value = setting.validate_value(value)
    if name == "react" and value:
        controller.check_sound()
    controller.settings.apply_values({name: value}, fade)


def _set_tempo(controller: LiveController, values: Sequence[str], fade: str | None) -> None:
    settings = controller.settings
    settings.grid = settings.grid.replace_tempo(_parse_number("bpm", _get_only_value("bpm", values)))


def _save_preset(controller: LiveController, values: Sequence[str], fade: str | None) -> None:
    match values:
        case [name, "overwrite"]:
            controller.settings.save_preset(name, overwrite=True)
        case [name]:
            controller.settings.save_preset(name, advice="add the value 'overwrite' to replace it")
        case _:
            raise InvalidArgumentError("save-preset takes a name, and optionally the value 'overwrite'")


def _set_mirror(controller: LiveController, values: Sequence[str], fade: str | None) -> None:
    controller.set_mirror(_parse_switch("mirror", values, controller.get_status().is_mirrored))


def _save_snapshot(controller: LiveController, values: Sequence[str], fade: str | None) -> Path:
    if not (controller.get_status().has_frame and (future_path := controller.save_snapshot())):
        raise BrushcamError("there is no video to take a snapshot of")
    return future_path.result()


def _switch_recording(controller: LiveController, values: Sequence[str], fade: str | None) -> Path | None:
    if not _parse_switch("record", values, controller.get_status().is_recording):
        return controller.stop_recording().result()
    controller.start_recording()
    return None


COMMANDS: dict[str, Command] = {
    "status": lambda controller, values, fade: None,
    "style": _set_styles,
    "weights": _set_weights,
    "next": lambda controller, values, fade: controller.settings.step_style(1, fade),
    "previous": lambda controller, values, fade: controller.settings.step_style(-1, fade),
    "preset": lambda controller, values, fade: controller.settings.load_preset(_get_only_value("preset", values), fade),
    "save-preset": _save_preset,
    **{name: partial(_change_setting, setting) for name, setting in _SETTING_COMMANDS.items()},
    "fade": lambda controller, values, fade: controller.settings.set_default_fade(_get_only_value("fade", values)),
    "bpm": _set_tempo,
    "mirror": _set_mirror,
    "snapshot": _save_snapshot,
    "record": _switch_recording,
}
