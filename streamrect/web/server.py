"""The dashboard's server, on a thread of the `streamrect` process, away from the frames."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import msgspec
import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from streamrect.errors import StreamrectError
from streamrect.web.board import Board
from streamrect.web.guard import Guard
from streamrect.web.metrics import Metrics
from streamrect.web.sink import WebOptions

_log = logging.getLogger(__name__)
_STATIC = Path(__file__).with_name("static")
_THEME = Path(__file__).parent.parent / "outputs" / "templates" / "report.css"
_MOST_CONNECTIONS = 256


def application(board: Board) -> Starlette:
    async def state(request: Request) -> Response:
        return _json(board.state())

    async def picture(request: Request) -> Response:
        """The page asks for the next only once it has the last, so a slow one gets fewer."""
        seen = board.panels.get(request.path_params["panel"])
        jpeg = seen and seen.pictures.get(request.path_params.get("key", ""))
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    async def health(request: Request) -> Response:
        healthy, cameras = board.is_healthy(), board.status.states.copy() if board.status else {}
        return _json({"healthy": healthy, "cameras": cameras}, 200 if healthy else 503)

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(Metrics(board)), media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[
            Route("/state", state),
            Route("/picture/{panel:int}", picture),
            Route("/picture/{panel:int}/{key}", picture),
            Route("/healthz", health),
            Route("/metrics", metrics),
            Route("/report.css", FileResponse(_THEME)),
            Mount("/", StaticFiles(directory=_STATIC, html=True)),
        ]
    )


@contextmanager
def serving(options: WebOptions) -> Iterator[Board]:
    place, board = options.place(), Board()
    url = f"http{str(place).removeprefix('tcp')}/"
    try:
        family = socket.AF_INET6 if place.is_ipv6 else socket.AF_INET
        listener = socket.create_server((place.host, place.port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise StreamrectError(f"cannot serve {url}: {reason}; set web.address") from None
    config = uvicorn.Config(
        Guard(application(board), options.hosts, options.token()),
        log_config=None,
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=asyncio.run, args=[server.serve([listener])], daemon=True)
    thread.start()
    _log.info("The dashboard is at %s", url)
    try:
        yield board
    finally:
        server.should_exit = server.force_exit = True
        thread.join(2)
        listener.close()


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
