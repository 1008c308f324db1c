"""The HTTP control interface, and the loopback server that it shares with the studio."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from brushcam.core.errors import BrushcamError, sanitize_text
from brushcam.live.access import AccessTokens, load_token
from brushcam.live.control_commands import UnknownCommandError, run_command
from brushcam.live.controller import LiveController
from brushcam.live.instances import API_PATH, HOST, register_instance

SHUTDOWN_TIMEOUT_SECONDS = 0.3
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def open_listener(port: int, advice: str = "change port") -> socket.socket:
    """Listen on the loopback address. 0 selects a free port. Raises `BrushcamError` with `advice`."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise BrushcamError(f"cannot use port {port}: {os.strerror(error.errno or 0)}; {advice}") from error


def add_control_routes(app: web.Application, controller: LiveController) -> None:
    """Serve /TOKEN/api/COMMAND?value=... The caller's middleware must admit only the control token."""
    executor = ThreadPoolExecutor(1)  # commands run in their order of arrival, so that two toggles do not race

    async def handle_command(request: web.Request) -> web.Response:
        if request.query.keys() - {"value", "fade"} or request.body_exists:
            raise web.HTTPBadRequest(text="give a command's values in the URL, as ?value=FIRST&value=SECOND&fade=TIME")
        query = request.query
        arguments = controller, request.match_info["command"], query.getall("value", []), query.get("fade")
        return web.json_response(await asyncio.wrap_future(executor.submit(run_command, *arguments)))

    for method in ("GET", "POST"):  # Stream Deck's own Website action sends only GET
        app.router.add_route(method, f"/{{token}}/{API_PATH}/{{command}}", handle_command)


@contextmanager
def serve_application(app: web.Application, listener: socket.socket) -> Iterator[asyncio.AbstractEventLoop]:
    """Serve on a new thread until the block ends, and yield that thread's event loop."""
    _end_requests_at_shutdown(app)
    app.middlewares.append(_convert_errors)
    app.on_response_prepare.append(_add_security_headers)
    # Windows' default loop would replace the signal wakeup descriptor, which the shutdown watchdog reads.
    loop = asyncio.SelectorEventLoop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        yield loop
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextmanager
def serve_control(controller: LiveController, listener: socket.socket) -> Iterator[None]:
    """Serve only the control interface, as a registered `live` instance. Raises `BrushcamError`."""
    tokens = AccessTokens(load_token())

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        if tokens.authorize_request(request) != "control":
            raise web.HTTPForbidden(text="This URL cannot control brushcam.")
        return await handler(request)

    app = web.Application(middlewares=[check_access])
    add_control_routes(app, controller)
    with serve_application(app, listener), register_instance("live", listener.getsockname()[1], tokens.control):
        yield


def _end_requests_at_shutdown(app: web.Application) -> None:
    """aiohttp's own wait raises `InvalidStateError` for a request that ends just as its timeout expires."""
    tasks: set[asyncio.Task] = set()

    @web.middleware
    async def track_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if task := asyncio.current_task():  # which also sends the response
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return await handler(request)

    async def end_requests(app: web.Application) -> None:
        if tasks:
            await asyncio.wait(tasks, timeout=SHUTDOWN_TIMEOUT_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    app.middlewares.append(track_request)
    app.on_shutdown.append(end_requests)


@web.middleware
async def _convert_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BrushcamError as error:
        response_type = web.HTTPNotFound if isinstance(error, UnknownCommandError) else web.HTTPBadRequest
        raise response_type(text=sanitize_text(str(error))) from error


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
