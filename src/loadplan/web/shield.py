"""What every request passes through: checks of its host, origin and size; headers; the log and the metrics."""

import logging
import time
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loadplan.remote.declaring import MAX_BODY
from loadplan.web.errors import explain
from loadplan.web.gate import SAFE_METHODS
from loadplan.web.metrics import Metrics
from loadplan.web.served import Served

log = logging.getLogger("loadplan.web.requests")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Shield:
    def __init__(self, app: ASGIApp, served: Served, hosts: Collection[str], metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._hosts = {"localhost", "127.0.0.1", "::1", served.address.hostname, *map(str.lower, hosts)}
        self._origin = served.address.netloc.lower()
        self._headers = (
            HEADERS | {"Strict-Transport-Security": "max-age=31536000"} if served.address.scheme == "https" else HEADERS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, began, size, has_begun = Request(scope), time.monotonic(), 0, False
        request.state.most_bytes, request.state.caller = MAX_BODY, None

        async def receive_within_limit() -> Message:
            nonlocal size
            stated, most = request.headers.get("content-length", ""), request.state.most_bytes
            if not (stated.isdecimal() and int(stated) > most):
                message = await receive()
                if (size := size + len(message.get("body", b""))) <= most:
                    return message
            raise HTTPException(413, f"the request is over this route's limit of {most:,} bytes.")

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
                self._record(request, message["status"], time.monotonic() - began)
            await send(message)

        try:
            self._check_host(request)
            self._check_origin(request)
            await self._app(scope, receive_within_limit, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if has_begun:
                raise
            await explain(error)(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        """A page of another site can reach a private server by having its own name resolve to it."""
        host = request.headers.get("host", "")
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
        reached_at = (request.scope.get("server") or ("",))[0].removeprefix("::ffff:")
        if not name or (name not in self._hosts and name != reached_at):
            raise HTTPException(400, "the server does not go by this host name. Start it with --url or --allow-host.")

    def _check_origin(self, request: Request) -> None:
        if request.method in SAFE_METHODS:
            return
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        own = (self._origin, request.headers["host"].lower())
        if site not in (None, "same-origin", "none") or (
            origin is not None and origin.partition("://")[2].lower() not in own
        ):
            raise HTTPException(403, "a page of another site may not change anything here.")

    def _record(self, request: Request, status: int, seconds: float) -> None:
        """By the route's own path: what the caller typed may hold a secret, and has no bound."""
        route, caller = request.scope.get("route"), request.state.caller
        is_known = route and request.method in route.methods
        method, path = (request.method, route.path) if route and is_known else ("other", "other")
        self._metrics.requests.labels(method, path, status).observe(seconds)
        user, address = caller and caller.user, request.client and request.client.host
        fields = {"method": method, "route": path, "status": status, "seconds": round(seconds, 4), "user": user}
        is_routine = request.method in SAFE_METHODS and status < 400
        level = logging.DEBUG if is_routine else logging.ERROR if status >= 500 else logging.INFO
        log.log(level, "%s %s %s by %s", method, path, status, user or address, extra=fields | {"address": address})
