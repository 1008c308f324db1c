"""`brushcam control`. It imports no media or inference library, so that a hotkey responds at once."""

import json
from collections.abc import Sequence
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from brushcam.cli.console import json_option, print_json
from brushcam.core.errors import BrushcamError, sanitize_text, wrap_errors
from brushcam.live.instances import HOST, Instance, find_instance

_TIMEOUT_SECONDS = 60  # the first person mask downloads its model


@click.command(context_settings={"ignore_unknown_options": True})  # so that a negative number is a value
@click.argument("command")
@click.argument("values", nargs=-1, metavar="[VALUE]...")
@click.option("--port", type=click.IntRange(1, 65535), help="Selects one of several running instances.")
@click.option("--fade", metavar="TIME", help="How long this change takes. 0 is a cut.")
@json_option
def control(command: str, values: tuple[str, ...], fade: str | None, port: int | None, as_json: bool) -> None:
    """Control a running live window or studio.

    \b
    style NAME...         Fade to a style, or to a blend
    next, previous        Step through the styles
    preset NAME           Load a preset
    save-preset NAME      Save the current settings
    strength 0..1|up|down Set the strength. Every other render option is a command too.
    mask background|person|none
    fade TIME, bpm NUMBER Set the default fade, and the tempo for times such as 4b
    mirror [on|off]
    snapshot              Save a frame, and print its path
    record [start|stop]   Record, and print the path at the end
    status                Print the settings and the frame rate
    url [COMMAND...]      Print the URL that runs a command, for a Stream Deck
    """
    instance = find_instance(port)
    if command == "url":
        url = _format_url(instance, values[0], values[1:], fade) if values else instance.url
        click.echo(json.dumps({"url": url}) if as_json else url)
        return
    status = _send_command(instance, command, values, fade)
    if as_json:
        print_json(status)
    elif status["path"]:
        click.echo(sanitize_text(status["path"]))
    elif command == "status":
        _print_status_fields(status)


def _format_url(instance: Instance, command: str, values: Sequence[str], fade: str | None) -> str:
    query = urlencode({"value": values, "fade": [] if fade is None else [fade]}, doseq=True, errors="replace")
    return instance.url + quote(command, safe="", errors="replace") + (f"?{query}" if query else "")


def _send_command(instance: Instance, command: str, values: Sequence[str], fade: str | None) -> dict[str, Any]:
    url = urlsplit(_format_url(instance, command, values, fade))
    # Not urllib, which would send the token to any proxy in the environment.
    with (
        wrap_errors(f"brushcam {instance.command} on port {instance.port} does not respond", HTTPException),
        closing(HTTPConnection(HOST, instance.port, timeout=_TIMEOUT_SECONDS)) as connection,
    ):
        connection.request("POST", f"{url.path}?{url.query}")
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != HTTPStatus.OK:
        raise BrushcamError(" ".join(body.split()))
    return json.loads(body)


def _print_status_fields(status: dict[str, Any]) -> None:
    keys = "fade", "bpm", "mirror", "recording", "recording_seconds", "fps", "message"
    for key, value in (status["settings"] | {key: status.get(key) for key in keys}).items():
        if isinstance(value, bool):
            value = "on" if value else "off"
        if value is not None:
            text = ", ".join(map(str, value)) if isinstance(value, list) else value
            click.echo(sanitize_text(f"{key.replace('_', '-')}: {text}"))
