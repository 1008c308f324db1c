"""The running `live` and `studio` processes, each registered in a file so that `brushcam control` can find it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from brushcam.core.directories import create_data_directory, get_data_directory
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import write_private_text

HOST = "127.0.0.1"
API_PATH = "api"
_DIRECTORY_NAME = "instances"


class Instance(NamedTuple):
    command: str
    port: int
    token: str
    pid: int

    @property
    def url(self) -> str:
        """The URL of the control interface, to which a command's name is appended."""
        return f"http://{HOST}:{self.port}/{self.token}/{API_PATH}/"


@contextmanager
def register_instance(command: str, port: int, token: str) -> Iterator[None]:
    """Register this process, which listens on `port`, until the block ends. Raises `BrushcamError`."""
    path = create_data_directory(_DIRECTORY_NAME) / f"{port}.json"
    with wrap_errors(f"cannot write {path}"):
        write_private_text(path, json.dumps(Instance(command, port, token, os.getpid())._asdict()))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def list_instances() -> list[Instance]:
    """Return the instances whose process still listens, by port.

    A killed process leaves its file, and another user's program that took over its port must not be sent the token.
    """
    instances = []
    for path in (get_data_directory() / _DIRECTORY_NAME).glob("*.json"):
        with suppress(OSError, ValueError, TypeError, psutil.Error):
            instance = Instance(**json.loads(path.read_bytes()))
            sockets = psutil.Process(instance.pid).net_connections("tcp4")
            if any(socket.status == psutil.CONN_LISTEN and socket.laddr == (HOST, instance.port) for socket in sockets):
                instances.append(instance)
    return sorted(instances, key=lambda instance: instance.port)


def find_instance(port: int | None = None) -> Instance:
    """Return the instance on `port`, or else the only one. Raises `BrushcamError`."""
    instances = list_instances()
    matches = [instance for instance in instances if port in (None, instance.port)]
    if len(matches) == 1:
        return matches[0]
    if not instances:
        raise BrushcamError("no 'brushcam live' or 'brushcam studio' is running")
    choices = ", ".join(f"{instance.port} ({instance.command})" for instance in instances)
    problem = "several instances are running" if matches else f"no instance listens on {port}"
    raise BrushcamError(f"{problem}: set port to one of {choices}", "port")
