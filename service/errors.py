"""Refusals whose message is for the user."""

from candidscan.data.errors import CandidScanError


class ReviewError(CandidScanError):
    """What was asked cannot be done."""


class ConflictError(ReviewError):
    """Someone else got there first, and their work stands."""


class ServerError(ReviewError):
    """The server could not do it, through no fault of the request."""


class ThrottledError(ReviewError):
    """Too much was asked; later it may work."""
