"""Access control. Every URL starts with a secret token, and only same-origin loopback requests are served."""

import hmac
import re
import secrets
from typing import Literal

from aiohttp import web

from brushcam.core.directories import create_data_directory
from brushcam.core.errors import wrap_errors
from brushcam.core.files import write_private_text

Role = Literal["control", "view", "launch"]

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, because a tunnel may change it


def load_token(renew: bool = False) -> str:
    """Return the stored control token, or store a new one that only its owner can read. Raises `BrushcamError`."""
    path = create_data_directory() / "studio-token"
    with wrap_errors(f"cannot use {path}"):
        if not renew and path.exists() and re.fullmatch(rb"[0-9a-f]{32}", stored_token := path.read_bytes()):
            return stored_token.decode()
        token = secrets.token_hex(16)
        write_private_text(path, token)
    return token


class AccessTokens:
    """One token for each `Role`."""

    def __init__(self, control_token: str) -> None:
        self.control = control_token
        self.view = hmac.new(control_token.encode(), b"view", "sha256").hexdigest()[:32]  # stylized frames only
        # Single use, for starting the browser, whose arguments other users can read.
        self.launch = secrets.token_hex(16)

    def authorize_request(self, request: web.Request) -> Role:
        """Raises `web.HTTPForbidden` for another host or origin, or for an unknown token."""
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin")
        if not _LOOPBACK_HOST.fullmatch(host) or origin not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="brushcam serves only its own origin, at 127.0.0.1 or localhost.")
        token = request.path.split("/")[1].encode(errors="replace")
        if hmac.compare_digest(token, self.launch.encode()):
            self.launch = secrets.token_hex(16)
            return "launch"
        if hmac.compare_digest(token, self.control.encode()):
            return "control"
        if hmac.compare_digest(token, self.view.encode()):
            return "view"
        raise web.HTTPForbidden(text="Open the complete URL that 'brushcam studio' or 'brushcam control url' printed.")
