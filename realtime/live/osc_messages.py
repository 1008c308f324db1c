"""From OSC datagrams to remote commands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pythonosc.osc_bundle import OscBundle
from pythonosc.osc_message import OscMessage

from brushcam.live.control_commands import COMMANDS_WITHOUT_VALUES, CONTINUOUS_COMMANDS, STEP_DIRECTIONS
from brushcam.styles.settings import SETTING_ALIASES

ADDRESS_PREFIX = "/brushcam/"
_FADE_WORD = "fade"


class OscCommand(NamedTuple):
    name: str
    values: list[str]
    fade: str | None

    @property
    def is_fader_position(self) -> bool:
        """Whether the next command of this name replaces it completely."""
        is_continuous = SETTING_ALIASES.get(self.name, self.name) in CONTINUOUS_COMMANDS
        return is_continuous and STEP_DIRECTIONS.keys().isdisjoint(self.values)


def parse_datagram(datagram: bytes) -> list[OscCommand]:
    """Messages for other programs are omitted, and time tags are ignored. Raises python-osc's errors."""
    element = OscBundle(datagram) if OscBundle.dgram_is_bundle(datagram) else OscMessage(datagram)
    return list(filter(None, map(_convert_message, _list_messages(element))))


def _list_messages(element: OscBundle | OscMessage) -> Iterator[OscMessage]:
    if isinstance(element, OscBundle):
        for child in element:
            yield from _list_messages(child)
    elif element.address.startswith(ADDRESS_PREFIX):
        yield element


def _convert_message(message: OscMessage) -> OscCommand | None:
    """Values may be parts of the address, since many controllers send only numbers. None is a button's release."""
    name, *parts = message.address.removeprefix(ADDRESS_PREFIX).split("/")
    values, address_fade = _split_fade(parts)
    arguments, argument_fade = _split_fade(list(map(_format_argument, message.params)))
    is_button = (values or name in COMMANDS_WITHOUT_VALUES) and len(arguments) == 1
    if is_button and isinstance(state := message.params[0], int | float):
        if not state:
            return None
        arguments = []
    return OscCommand(name, values + arguments, argument_fade or address_fade)


def _split_fade(words: Sequence[str]) -> tuple[list[str], str | None]:
    return (list(words[:-2]), words[-1]) if len(words) > 1 and words[-2] == _FADE_WORD else (list(words), None)


def _format_argument(value: object) -> str:
    """Floats are single precision, so further digits are noise."""
    return f"{value:.6g}" if isinstance(value, float | bool) else str(value)
