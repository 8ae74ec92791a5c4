"""Checks each request's token, Host, Origin and size before any route sees it, and sets the reply's headers.

There is no cookie, since a browser would send it to every port of this host, and those may be other users'.
"""

import hmac
import re

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.web.service import answer

MOST_BYTES = 8 << 20  # of a request's body

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)  # a tunnel may change the port
_TOO_LARGE = 413, f"the request is larger than the limit of {MOST_BYTES:,} bytes; split it"
_REFUSAL_PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
    '<meta name="color-scheme" content="light dark"><title>gridgate</title><h1>gridgate</h1><p>{}.</p>'
    "<p><code>gridgate serve</code> prints the whole address, with a new token each time that it starts.</p></html>"
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # keeps the token out of Referer; with no-referrer, Origin can be null
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal, body = self._refusal(scope), bytearray()
        while not refusal:
            part = await receive()
            if part["type"] != "http.request":
                return  # the client has gone
            body += part.get("body", b"")
            if len(body) > MOST_BYTES:
                refusal = _TOO_LARGE
            elif not part.get("more_body"):
                whole: list[Message] = [{"type": "http.request", "body": bytes(body)}]
                await self._app(scope, _replaying(whole, receive), send_with_headers)
                return
        status, cause = refusal
        if "text/html" in Headers(scope=scope).get("accept", ""):  # a person has opened the address
            response: Response = HTMLResponse(_REFUSAL_PAGE.format(cause[0].upper() + cause[1:]), status)
        else:
            response = answer({"error": cause}, status)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        await response(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        offered = bearer.strip() if scheme.lower() == "bearer" else QueryParams(scope["query_string"]).get("token", "")
        if not hmac.compare_digest(offered.encode(errors="replace"), self._token):
            return 401, "a token is needed; open the address that was printed at start, or send its token as a bearer"
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return 403, "the Host must be 127.0.0.1 or localhost; from another machine, use an SSH tunnel"
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower():
            return 403, "requests from other pages are refused"
        return _TOO_LARGE if int(headers.get("content-length", 0)) > MOST_BYTES else None


def _replaying(messages: list[Message], then: Receive) -> Receive:
    async def receive() -> Message:
        return messages.pop() if messages else await then()

    return receive
