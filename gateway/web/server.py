"""Puts the routes together behind the guard, and serves them on loopback."""

import contextlib
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gateway import Gateway
from gateway.web import campaign_panels, job_panels, metrics, page, panels, translate_panels, v1
from gateway.web.guard import Guard
from gateway.web.service import Service, answer
from translators.errors import GridgateError, InputError


def serve(gateway: Gateway, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. Port 0 is any free one. `announce` is given the address, once it answers.

    The token is new each time: while we are away, another user could take the port and be sent the old one.
    """
    token = secrets.token_urlsafe(32)
    with gateway._front.queue():  # refuses a damaged store here, where the user sees why
        app = Guard(_application(gateway, token), token)
    config = uvicorn.Config(
        app,
        access_log=False,  # an address can hold the token
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _listener(port) as listener:
        port = listener.getsockname()[1]
        with _token_file(gateway._front.home.folder / f"serve-{port}.token", token):
            announce(f"http://127.0.0.1:{port}/?token={token}")
            uvicorn.Server(config).run([listener])


def _application(gateway: Gateway, token: str) -> FastAPI:
    app = FastAPI(
        title="gridgate",
        version="1",
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # FastAPI's own pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False},
        exception_handlers=dict.fromkeys((GridgateError, OSError, HTTPException, RequestValidationError), _problem),
    )
    app.state.service = Service(gateway)
    for routes in (v1, panels, job_panels, campaign_panels, translate_panels, metrics):
        app.include_router(routes.router)
    app.include_router(page.router(token))
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return app


async def _problem(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return answer({"error": error.detail}, error.status_code)
        case RequestValidationError() if isinstance(error.body, bytes):
            return answer({"error": "send the body as JSON, with Content-Type: application/json"}, 400)
        case RequestValidationError():
            causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            return answer({"error": "; ".join(causes)}, 400)
    return answer({"error": str(error)}, 400 if isinstance(error, InputError) else 503)


def _listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"can't listen on port {port}: {cause}; name another, or leave out --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextlib.contextmanager
def _token_file(path: Path, token: str) -> Iterator[None]:
    """Keep the token in a private file while the server runs, for scripts and Prometheus."""
    path.unlink(missing_ok=True)
    path.touch(0o600, exist_ok=False)
    try:
        path.write_text(token + "\n")
        yield
    finally:
        path.unlink(missing_ok=True)
