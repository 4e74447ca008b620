"""Authentication: guest cookies, and the paths that need someone behind them."""

import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from candidscan.pages.http.faults import fault_response
from candidscan.pages.site import Site
from candidscan.service.accounts.accounts import new_token
from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Unavailable
from candidscan.service.vocabulary import Role, TokenScope

LOGIN_COOKIE = "candidscan_login"
GUEST_COOKIE = "candidscan_guest"
# Pages cannot see a connection's address, so this passes on the guest cookies that it accepts.
GUEST_HEADER = "x-candidscan-guest"
GUEST_SECONDS = 365 * 24 * 3600
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
NEEDS_LOGIN = ("/api/", "/media/")
API_DESCRIPTION = "/api/v1/openapi.json"
NEEDS_USER = ("/scans/", "/_stcore/upload_file/")
STOW_PATH, SEARCH_PATH = re.compile(r"/api/v1/dicomweb/studies(/[^/]*)?"), "/api/v1/cases/search"


def identify(site: Site, cookies: Mapping[str, str], headers: Mapping[str, str]) -> User | None:
    """Who a browser is. The headers must have passed through `Authentication`."""
    return site.logins.user(
        login_token=cookies.get(LOGIN_COOKIE), guest_token=headers.get(GUEST_HEADER)
    )


def identify_caller(site: Site, connection: HTTPConnection) -> User | None:
    """Return who calls a route, by their API token or else their cookies."""
    token = bearer_token(connection)
    if token is not None:
        return site.logins.bearer(token)
    return identify(site, connection.cookies, connection.headers)


def bearer_token(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def from_this_site(site: Site, connection: HTTPConnection) -> bool:
    """False if a browser says that another site's page sent the request."""
    origin = connection.headers.get("origin")
    own = {connection.url.netloc, urlsplit(site.public_url or str(connection.url)).netloc}
    return origin is None or urlsplit(origin).netloc in own


def is_in_scope(scope: TokenScope, method: str, path: str) -> bool:
    """Whether a token may make a request. A new route is closed to a store token."""
    if scope is TokenScope.STORE:
        return method == "POST" and STOW_PATH.fullmatch(path) is not None
    return scope is TokenScope.FULL or method in ("GET", "HEAD") or path == SEARCH_PATH


def is_loopback(host: str | None) -> bool:
    """For a name or an address. No name is looked up."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Authentication:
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
        guarded = path.startswith(NEEDS_LOGIN + NEEDS_USER) and path != API_DESCRIPTION
        if scope["type"] == "http" and guarded:
            refusal = await run_in_threadpool(self._refusal, HTTPConnection(scope))
            return await (refusal or self._app)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _refusal(self, connection: HTTPConnection) -> Response | None:
        """Return the response that turns a request away before its body is read, or None.

        Routes find whoever was let in as `request.state.user`.
        """
        try:
            user = connection.state.user = identify_caller(self._site, connection)
        except Unavailable as error:
            return fault_response(error)
        path, reads = connection.scope["path"], connection.scope["method"] in ("GET", "HEAD")
        if user is None or (user.role is Role.GUEST and path.startswith(NEEDS_LOGIN)):
            return JSONResponse({"detail": "Sign in first."}, 401, {"WWW-Authenticate": "Bearer"})
        if not is_in_scope(user.scope, connection.scope["method"], path):
            detail = f"This token's scope is {user.scope}, which does not allow this."
            challenge = {"WWW-Authenticate": 'Bearer error="insufficient_scope"'}
            return JSONResponse({"detail": detail}, 403, challenge)
        if (
            path.startswith(NEEDS_LOGIN)
            and not reads
            and not from_this_site(self._site, connection)
        ):
            return JSONResponse({"detail": "This request came from another site."}, 403)
        return None

    def _welcomes_guests(self, connection: HTTPConnection) -> bool:
        """Whether this request may come from a guest.

        The Host check keeps out a web page whose own name was pointed at this machine.
        """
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
