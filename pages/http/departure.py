"""Noticing that a client has stopped waiting for its answer."""

from anyio import from_thread
from starlette.requests import Request

from candidscan.service.errors import SiteError


def stop_if_gone(request: Request) -> None:
    """Raise SiteError if the client has gone. Call it in a route's thread, after the body."""
    if from_thread.run(request.is_disconnected):
        raise SiteError("The client closed the connection, so nothing was stored.")
