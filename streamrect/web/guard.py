"""Who may see the faces."""

import ipaddress
import secrets
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], token: str) -> None:
        self._app = app
        self._hosts = {"localhost", *map(str.lower, hosts)}
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, app = Headers(scope=scope), self._app
        if not self._is_our_name(headers.get("host", "")):
            app = PlainTextResponse("Unknown host name. Add it to web.hosts.\n", 421)
        elif self._token and not secrets.compare_digest(_token_in(headers), self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="streamrect", charset="UTF-8"'}
            app = PlainTextResponse(
                "Give the token as the password, with any user.\n", 401, challenge
            )
        await app(scope, receive, send_guarded)

    def _is_our_name(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot be an IP address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        return False


def _token_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        basic = scheme.lower() == "basic"
        return b64decode(value).partition(b":")[2] if basic else value.encode("latin-1")
    return b""
