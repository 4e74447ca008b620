"""What a user is told when something cannot be done, on a page or by a route."""

import logging

from anyio import from_thread
from starlette.requests import Request
from starlette.responses import JSONResponse

from candidscan.service.errors import (
    OUT_OF_MEMORY,
    ConflictError,
    ServerError,
    SiteError,
    ThrottledError,
)
from candidscan.service.storage.database import Unavailable
from candidscan.service.storage.disk import DISK_FULL, NO_FILES, is_disk_full
from candidscan.service.storage.scans import DamagedScanError

FAULTS = (SiteError, OSError, Unavailable, MemoryError)
NO_DATABASE = "The database did not answer. Try again in a minute; if it lasts, tell an admin."
STATUSES = {
    ConflictError: 409,
    ThrottledError: 429,
    DamagedScanError: 500,
    ServerError: 503,
    SiteError: 422,
}


def fault_words(error: Exception) -> str:
    """Word one of `FAULTS` for the user. A server fault's details go only to the log."""
    if isinstance(error, SiteError) or _is_forbidden(error):
        return str(error)
    cause = getattr(error, "orig", error)
    logging.getLogger(__name__).error("%s: %s", type(cause).__name__, cause)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if is_disk_full(error):
        return DISK_FULL
    return NO_FILES if isinstance(error, OSError) else NO_DATABASE


def fault_response(error: Exception) -> JSONResponse:
    """`fault_words` as JSON, with the status that fits."""
    known = (status for kind, status in STATUSES.items() if isinstance(error, kind))
    status = 403 if _is_forbidden(error) else next(known, 503)
    retry = {"Retry-After": "60"} if status in (429, 503) else None
    return JSONResponse({"detail": fault_words(error)}, status, retry)


def _is_forbidden(error: Exception) -> bool:
    """Whether it is a refusal by the user's role, and not by the file system."""
    return isinstance(error, PermissionError) and error.errno is None


def stop_if_gone(request: Request) -> None:
    """Raise SiteError if the client has gone. Call it in a route's thread, after the body."""
    if from_thread.run(request.is_disconnected):
        raise SiteError("The client closed the connection, so nothing was stored.")
