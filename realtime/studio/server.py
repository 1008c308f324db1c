"""The HTTP server, which runs on its own thread."""

import asyncio
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from brushcam.live.access import AccessTokens, Role
from brushcam.live.control_server import SHUTDOWN_TIMEOUT_SECONDS, add_control_routes, serve_application
from brushcam.studio.connection import Connection, encode_jpeg
from brushcam.studio.controller import StudioController
from brushcam.studio.media_file import open_media_file
from brushcam.studio.uploads import MAX_STYLE_MEGABYTES, check_style_content, check_style_name, receive_upload

_MAX_MESSAGE_BYTES = 8 * 2**20
_PAGE_DIRECTORY = Path(__file__).parent / "page"
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ROLE = web.RequestKey[Role]("role")


class _RequestHandlers:
    def __init__(self, studio: StudioController, tokens: AccessTokens, upload_directory: Path) -> None:
        self._studio = studio
        self._tokens = tokens
        self._upload_directory = upload_directory
        self._connections: set[Connection] = set()
        self._executor = ThreadPoolExecutor(1)  # new styles and thumbnails are encoded one at a time

    def create_application(self) -> web.Application:
        app = web.Application(middlewares=[self._check_access])
        add_control_routes(app, self._studio.live)
        app.router.add_get("/{token}/socket", self._serve_socket)
        app.router.add_get("/{token}/thumbnail", self._serve_thumbnail)
        app.router.add_get("/{token}/outputs/{name:[^/]+}", self._serve_output)
        app.router.add_get("/{token}/obs-file", self._serve_obs_file)
        app.router.add_post("/{token}/styles", self._receive_style)
        app.router.add_post("/{token}/source", self._receive_source)
        app.router.add_post("/{token}/segmenter", self._receive_segmenter)
        app.router.add_get("/{token}/{name:[a-z.-]*}", self._serve_file)
        app.on_shutdown.append(self._close_connections)
        return app

    def notify_connections(self) -> None:
        for connection in self._connections:
            connection.wakeup.set()

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        role = self._tokens.authorize_request(request)
        request[_ROLE] = role
        if role == "launch" or request.path.count("/") == 1:
            raise web.HTTPFound(f"/{self._tokens.view if role == 'view' else self._tokens.control}/")
        if role == "view" and request.match_info.handler not in (self._serve_file, self._serve_socket):
            raise web.HTTPForbidden(text="This URL serves only the stylized video.")
        return await handler(request)

    async def _close_connections(self, app: web.Application) -> None:
        await asyncio.gather(*(connection.socket.close() for connection in self._connections))

    async def _serve_file(self, request: web.Request) -> web.Response:
        path = _PAGE_DIRECTORY / (request.match_info["name"] or f"{request[_ROLE]}.html")
        if not path.is_file():
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_CONTENT_TYPES[path.suffix], charset="utf-8")

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            max_msg_size=_MAX_MESSAGE_BYTES, compress=False, heartbeat=20, timeout=SHUTDOWN_TIMEOUT_SECONDS
        )
        await socket.prepare(request)
        can_control = request[_ROLE] == "control"
        if can_control:
            self._studio.refresh_cameras()
            await socket.send_json({"view": self._tokens.view})
        connection = Connection(socket, self._studio, can_control)
        self._connections.add(connection)
        self._studio.streams.client_count += 1
        try:
            with suppress(ConnectionError):
                await connection.serve_messages(self._connections)
        finally:
            self._connections.remove(connection)
            self._studio.streams.client_count -= 1
        return socket

    async def _serve_thumbnail(self, request: web.Request) -> web.Response:
        style_name = request.query.get("style", "")
        if style_name not in self._studio.editor.list_style_names():
            raise web.HTTPNotFound
        image = await asyncio.wrap_future(self._executor.submit(self._studio.render_thumbnail, style_name))
        return web.Response(body=encode_jpeg(image), content_type="image/jpeg")

    async def _serve_output(self, request: web.Request) -> web.FileResponse:
        """Only the files that this run has saved, and no other in the output directory."""
        if path := self._studio.list_outputs().get(request.match_info["name"]):
            return web.FileResponse(path)
        raise web.HTTPNotFound

    async def _serve_obs_file(self, request: web.Request) -> web.Response:
        view_url = f"http://{request.host}/{self._tokens.view}/"  # the host is loopback; a tunnel may change the port
        page = (_PAGE_DIRECTORY / "obs.html").read_text("utf-8").replace("$view_url", view_url)
        headers = {"Content-Disposition": 'attachment; filename="brushcam-obs.html"'}
        return web.Response(text=page, content_type="text/html", headers=headers)

    async def _receive_style(self, request: web.Request) -> web.Response:
        file_name = request.query.get("name", "image")
        check_style_name(file_name)
        async with receive_upload(request, self._upload_directory, file_name, MAX_STYLE_MEGABYTES) as path:
            check_style_content(path)
            style_name = await asyncio.wrap_future(
                self._executor.submit(self._studio.editor.add_style, path, file_name)
            )
        path.unlink()
        return web.Response(text=style_name)

    async def _receive_source(self, request: web.Request) -> web.Response:
        file_name = request.query.get("name", "video")
        async with receive_upload(request, self._upload_directory, file_name) as path:
            file = await asyncio.to_thread(open_media_file, path, file_name)
        self._studio.open_file(file, is_temporary=True)
        return web.Response()

    async def _receive_segmenter(self, request: web.Request) -> web.Response:
        file_name = request.query.get("name", "that file")
        async with receive_upload(request, self._upload_directory, file_name, MAX_STYLE_MEGABYTES) as path:
            await asyncio.to_thread(self._studio.segmenter_loader.supply_model, path)
        path.unlink()
        return web.Response()


@contextmanager
def run_server(studio: StudioController, tokens: AccessTokens, listener: socket.socket) -> Iterator[None]:
    """Serve on the listening socket `listener` until the block ends, and then delete the uploads."""
    with tempfile.TemporaryDirectory(prefix="brushcam-uploads-", ignore_cleanup_errors=True) as upload_directory:
        handlers = _RequestHandlers(studio, tokens, Path(upload_directory))
        with serve_application(handlers.create_application(), listener) as loop:
            studio.streams.on_frame = lambda: loop.call_soon_threadsafe(handlers.notify_connections)
            yield
