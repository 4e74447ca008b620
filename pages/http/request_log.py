"""One line of the log, and one count, for each request."""

import logging
import time
import uuid
from http import HTTPMethod, HTTPStatus

from prometheus_client import Counter, Histogram, disable_created_metrics
from starlette.datastructures import MutableHeaders
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from candidscan.pages.http.authentication import NEEDS_LOGIN, NEEDS_USER
from candidscan.service.monitoring.logs import REQUESTS, request_id

LOG = logging.getLogger(REQUESTS)
ID_HEADER = "X-Request-ID"
disable_created_metrics()  # type: ignore[no-untyped-call]
ANSWERED = Counter(
    "candidscan_http_requests",
    "Requests that this process has answered.",
    ["method", "route", "status"],
    registry=None,
)
SECONDS = Histogram(
    "candidscan_http_request_duration_seconds",
    "How long this process took over a request. Websockets are left out.",
    ["method", "route"],
    buckets=(0.01, 0.05, 0.25, 1, 5, 30, 120, 600),
    registry=None,
)
WEBSOCKET_STATUSES = {
    "websocket.accept": HTTPStatus.SWITCHING_PROTOCOLS,
    "websocket.close": HTTPStatus.FORBIDDEN,
}
STATIC_FILES = ("/static/", "/favicon.")
PROBES = ("/healthz", "/readyz", "/metrics", "/_stcore/health", "/_stcore/host-config")
CLIENT_LEFT = 499
"""As nginx has it."""


class RequestLog:
    """ASGI middleware. A websocket's line is written when it closes."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        own_id = uuid.uuid4().hex  # a caller's own ID could be anything
        request_id.set(own_id)
        started, status = time.monotonic(), None

        async def sending(message: Message) -> None:
            nonlocal status
            status = status or message.get("status") or WEBSOCKET_STATUSES.get(message["type"])
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[ID_HEADER] = own_id
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:
            status = status or HTTPStatus.INTERNAL_SERVER_ERROR
            raise
        finally:
            _note(scope, int(status or CLIENT_LEFT), time.monotonic() - started)


def _note(scope: Scope, status: int, seconds: float) -> None:
    sent = scope.get("method", "GET")
    method, route = sent if sent in HTTPMethod.__members__ else "other", _template(scope)
    ANSWERED.labels(method, route, status).inc()
    if scope["type"] == "http":
        SECONDS.labels(method, route).observe(seconds)
    fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 3)}
    is_routine = status < 400 and (scope["path"].startswith(STATIC_FILES) or route in PROBES)
    LOG.log(logging.DEBUG if is_routine else logging.INFO, "request", extra=fields)


def _template(scope: Scope) -> str:
    """Return the route's template.

    The path itself can hold a token, a UID or an accession number.
    """
    route = scope.get("route")
    if route is None:  # it was turned away before routing
        guarded = (each for each in NEEDS_LOGIN + NEEDS_USER if scope["path"].startswith(each))
        return next(guarded, "/") + "*"
    if isinstance(route, Mount):
        return f"{route.path}/*"
    return f"{scope.get('root_path', '')}{route.path_format}"
