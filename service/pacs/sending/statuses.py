"""What a PACS can answer to one object. C-STORE and STOW-RS share the codes (PS3.4 B.2.3)."""

from collections.abc import Callable

from pydicom import Dataset

from candidscan.service.jobs.jobs import TryLaterError

DUPLICATE, CLASS_NOT_SUPPORTED = 0x0111, 0x0122
OUT_OF_RESOURCES = range(0xA700, 0xA800)

Store = Callable[[Dataset], None]
"""Returns once the PACS has the object. Raises RefusedError, or TryLaterError if none can go."""


class RefusedError(TryLaterError):
    """The PACS would not take one object, but may take the others. The message says why."""

    @classmethod
    def of(cls, status: int) -> "RefusedError":
        """The PACS's own comment is left out, since it may name the patient."""
        if status == CLASS_NOT_SUPPORTED:
            return cls("it does not take this kind of object")
        meaning = ", out of resources" if status in OUT_OF_RESOURCES else ""
        return cls(f"status {status:04X}{meaning}")
