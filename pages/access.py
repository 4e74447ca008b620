"""The door of the web server: guest cookies, and the paths that need someone behind them."""

import ipaddress
from collections.abc import Mapping

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pages.site import Site
from review.accounts import Visitor, new_token
from review.tables import Role

LOGIN_COOKIE = "candidscan_login"
GUEST_COOKIE = "candidscan_guest"
# Pages cannot see a connection's address, so the door passes on the guest cookies that it accepts.
GUEST_HEADER = "x-candidscan-guest"
GUEST_SECONDS = 365 * 24 * 3600
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
NEEDS_LOGIN = ("/api/", "/media/")
NEEDS_VISITOR = ("/scans/", "/_stcore/upload_file/")


def identify(site: Site, cookies: Mapping[str, str], headers: Mapping[str, str]) -> Visitor | None:
    return site.accounts.visitor(
        login_token=cookies.get(LOGIN_COOKIE), guest_token=headers.get(GUEST_HEADER)
    )


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Door:
    """ASGI middleware, for HTTP requests and for the pages' websocket."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(dict(scope))  # a copy, since reading rebinds the header list
        headers = MutableHeaders(scope=scope)
        del headers[GUEST_HEADER]
        if self._welcomes_guests(connection):
            if token := connection.cookies.get(GUEST_COOKIE):
                headers[GUEST_HEADER] = token.encode("ascii", "replace").decode()
            elif "text/html" in headers.get("accept", ""):
                send = _with_new_guest_cookie(send)
        path = scope["path"]
        if scope["type"] == "http" and path.startswith(NEEDS_LOGIN + NEEDS_VISITOR):
            visitor = await run_in_threadpool(identify, self._site, connection.cookies, headers)
            if visitor is None or (visitor.role is Role.GUEST and path.startswith(NEEDS_LOGIN)):
                return await JSONResponse({"detail": "Sign in first."}, 401)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _welcomes_guests(self, connection: HTTPConnection) -> bool:
        """The Host check keeps out a web page whose own name was pointed at this machine."""
        client = connection.client.host if connection.client else None
        hosts = (st.get_option("server.address"), connection.url.hostname, client)
        proxied = any(header in connection.headers for header in PROXY_HEADERS)
        return all(map(is_loopback, hosts)) and not proxied and not self._site.public_url


def _with_new_guest_cookie(send: Send) -> Send:
    carrier = Response()
    carrier.set_cookie(GUEST_COOKIE, new_token(), max_age=GUEST_SECONDS, httponly=True)

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", carrier.headers["set-cookie"])
        await send(message)

    return sending
