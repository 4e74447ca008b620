"""Refusals whose message is for the user."""

from candidscan.data.errors import CandidScanError

OUT_OF_MEMORY = "The server ran out of memory, so this was not done. Tell an admin, then try again."


class SiteError(CandidScanError):
    """The site cannot do what was asked."""


class ConflictError(SiteError):
    """Someone else got there first, and their work stands."""


class AlreadyDoneError(ConflictError):
    """What was asked is so already, as after a double click."""


class ServerError(SiteError):
    """The server could not do it, through no fault of the request."""


class ModelFailedError(CandidScanError):
    """A serving model has failed. Once it is set aside, the same work can be done without it."""

    def __init__(self, short_name: str, problem: str) -> None:
        super().__init__(f"{short_name} failed: {problem}")
        self.short_name, self.problem = short_name, problem


class ThrottledError(SiteError):
    """Too much was asked; later it may work."""
