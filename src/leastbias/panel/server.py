"""The panel's web server, which accepts requests only from its own page on this computer."""

import asyncio
import mimetypes
import re
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leastbias.errors import InputError
from leastbias.panel.initial_state import InitialState
from leastbias.panel.uploads import (
    MAX_UPLOAD_BYTES,
    UPLOAD_LIMIT_MESSAGE,
    FileHandle,
    FileNotStored,
    UploadStore,
)
from leastbias.panel.views import VIEW_NAMES
from leastbias.panel.worker_process import WorkerProcess

# Each view has both workers, so that a fit or an export never delays a slider.
_WORKER_NAMES = ("interactive", "background")
_MAX_PORT = 65535
_MAX_PORT_ATTEMPTS = 20  # more than the panels that anyone runs at once
_TOKEN_BYTES = 16  # 128 bits cannot be guessed
_KEEP_ALIVE_SECONDS = 600  # a slider moved after a pause need not reconnect
_LOCAL_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_INVALID_TOKEN_MESSAGE = (
    "This address lacks the token of the running panel. Open the address that `leastbias panel` "
    "printed: your edits are kept."
)


class _SecurityMiddleware:
    """Reject other origins, paths without the token and oversized bodies, before reading them.

    The token is the first segment of every path. A cookie would be sent to every other port of
    this host as well.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        handler = _create_rejection(scope, self.token) or self.app
        await handler(scope, receive, send_with_headers)


def _create_rejection(scope: Scope, token: str) -> Response | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    is_same_origin = headers.get("origin") in (None, f"http://{host}")
    if not _LOCAL_HOST_PATTERN.fullmatch(host) or not is_same_origin:
        return PlainTextResponse("The panel serves only its own page.", HTTPStatus.FORBIDDEN)
    first_segment = scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(first_segment.encode(), token.encode()):
        return PlainTextResponse(_INVALID_TOKEN_MESSAGE, HTTPStatus.FORBIDDEN)
    if "transfer-encoding" in headers:
        return PlainTextResponse("Content-Length is required.", HTTPStatus.LENGTH_REQUIRED)
    if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        return PlainTextResponse(
            UPLOAD_LIMIT_MESSAGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"Connection": "close"}
        )
    return None


def _create_application(
    uploads: UploadStore,
    workers: Mapping[tuple[str, str], WorkerProcess],
    initial_state: InitialState | None,
    token: str,
) -> Starlette:
    async def get_config(request: Request) -> Response:
        return JSONResponse(
            {
                "initialState": initial_state,
                "maxUploadBytes": MAX_UPLOAD_BYTES,
                "uploadLimitMessage": UPLOAD_LIMIT_MESSAGE,
            }
        )

    async def upload_file(request: Request) -> Response:
        name, content = request.query_params.get("name", ""), await request.body()
        return JSONResponse(await asyncio.to_thread(uploads.add, name, content))

    async def download_file(request: Request) -> Response:
        handle: FileHandle = {"id": request.path_params["id"], "name": "The file"}
        try:
            path = uploads.get_path(handle)
        except FileNotStored as error:
            return PlainTextResponse(str(error), HTTPStatus.NOT_FOUND)
        cleanup = BackgroundTask(uploads.remove, handle) if "once" in request.query_params else None
        return FileResponse(
            path, filename=path.name, media_type="application/octet-stream", background=cleanup
        )

    async def run_action(request: Request) -> Response:
        worker = workers.get((request.path_params["view"], request.path_params["worker"]))
        if worker is None:
            return PlainTextResponse("Unknown view or worker.", HTTPStatus.NOT_FOUND)
        lines = worker.stream_response(await request.body())
        return StreamingResponse(lines, media_type="application/x-ndjson")

    routes = [
        Route("/config", get_config),
        Route("/files", upload_file, methods=["POST"]),
        Route("/files/{id}", download_file),
        Route("/actions/{view}/{worker}", run_action, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        middleware=[Middleware(_SecurityMiddleware, token=token)],
    )


def create_listener(first_port: int) -> socket.socket:
    """Return a socket that listens on `first_port`, or on the next free port."""
    ports = range(first_port, min(first_port + _MAX_PORT_ATTEMPTS, _MAX_PORT + 1))
    for port in ports:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            reason = error.strerror
            continue
        # asyncio sets TCP_NODELAY only on a socket whose protocol is explicitly TCP.
        return socket.socket(proto=socket.IPPROTO_TCP, fileno=listener.detach())
    raise InputError(
        f"Cannot listen on ports {ports[0]} to {ports[-1]}: {reason}. Choose one with `port`.",
        parameter="port",
    )


def serve(
    listener: socket.socket,
    uploads: UploadStore,
    initial_state: InitialState | None,
    on_ready: Callable[[str], None],
) -> None:
    """Serve until interrupted. `on_ready` receives the page's URL, with a new random token."""
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may have another type
    token = secrets.token_hex(_TOKEN_BYTES)
    workers = {
        (view_name, worker_name): WorkerProcess(view_name, uploads.directory)
        for view_name in VIEW_NAMES
        for worker_name in _WORKER_NAMES
    }

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Uvicorn would otherwise wait for the running actions to finish.
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            await asyncio.gather(*(worker.stop() for worker in workers.values()))
            await super().shutdown(sockets)

    _install_signal_handlers()
    config = uvicorn.Config(
        _create_application(uploads, workers, initial_state, token),
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    Server(config).run([listener])


def _install_signal_handlers() -> None:
    """Make SIGTERM and SIGHUP raise `KeyboardInterrupt`, so that the caller can clean up."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
