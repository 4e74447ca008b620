"""One sender's run of images, and what each is answered."""

import logging
import time
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum

from candidscan.data.errors import UnreadableError
from candidscan.service.accounts.user import User
from candidscan.service.errors import ServerError
from candidscan.service.jobs.inbox import Inbox, Taken
from candidscan.service.pacs.sources import ForeignStudyError
from candidscan.service.pacs.turned_away import TooManySeriesError
from candidscan.service.storage.database import is_database_fault
from candidscan.service.storage.disk import is_disk_full
from candidscan.service.vocabulary import Channel

MAX_OBJECT_BYTES = 512 * 1024**2
"""An object is held in memory until it is on disk."""
LOG = logging.getLogger("candidscan.pacs")


class Status(IntEnum):
    """The statuses of C-STORE (PS3.4 B.2.3), and the failure reasons of STOW-RS (PS3.18 I.2.2)."""

    SUCCESS = 0x0000
    UNEXPECTED = 0x0110
    NOT_AUTHORIZED = 0x0124
    DISK_FULL = 0xA700
    DATABASE_DOWN = 0xA701
    DATA_FOLDER_FAULT = 0xA702
    NO_MEMORY = 0xA703
    UNREADABLE = 0xC000
    TOO_LARGE = 0xC001
    TOO_MANY_SERIES = 0xC002
    OTHER_STUDY = 0xC409


@dataclass(frozen=True)
class Failure:
    status: Status
    cause: str
    """It holds no identifier."""

    @property
    def is_ours(self) -> bool:
        """Whether the same file may be taken later."""
        return self.status < Status.UNREADABLE and self.status is not Status.NOT_AUTHORIZED


TOO_LARGE = Failure(Status.TOO_LARGE, f"it is over the limit of {MAX_OBJECT_BYTES >> 20} MB")
NO_MEMORY = Failure(Status.NO_MEMORY, "the server is short of memory")


class Transfer:
    """Hands one sender's images to the inbox. `sender`, an AE title or account ID, is logged."""

    def __init__(
        self,
        inbox: Inbox,
        channel: Channel,
        quiet: timedelta,
        *,
        sender: str = "",
        reference: str = "",
        account: User | None = None,
    ) -> None:
        self.sender, self._account = sender, account
        self._inbox, self._channel, self._quiet, self._reference = inbox, channel, quiet, reference
        self._started = time.monotonic()
        self.open_studies: set[str] = set()
        """The IDs of those whose quiet period has not started."""
        self.kept = self.skipped = self.failed = 0
        self.is_broken = False
        """Images were turned away that will be sent again, so its studies are not whole."""

    def take(self, content: bytes) -> Taken | Failure:
        """Hand in one DICOM file. `Taken` means that it is on disk, or counted as skipped."""
        try:
            taken = self._inbox.take_image(
                content,
                self._channel,
                self._quiet,
                reference=self._reference,
                account=self._account,
            )
        except Exception as error:
            return self.refuse(_failure_of(error))
        if taken.study_id:
            self.open_studies.add(taken.study_id)
        self.kept += not taken.skipped
        self.skipped += bool(taken.skipped)
        return taken

    def refuse(self, failure: Failure) -> Failure:
        """Counts and logs an image that is not taken."""
        self.failed += 1
        self.is_broken |= failure.is_ours
        LOG.warning("image refused", extra=self._source | {"cause": failure.cause})
        return failure

    def rest(self, quiet: timedelta | None = None) -> None:
        """Starts the quiet period of the studies so far, unless the transfer is broken."""
        studies, self.open_studies = self.open_studies, set()
        try:
            if not self.is_broken:
                self._inbox.transfer_ended(studies, self._quiet if quiet is None else quiet)
        except Exception as error:  # they are still analysed, after the longer wait
            LOG.warning("quiet period not started", extra={"error": type(error).__name__})

    def end(self, *, in_good_order: bool = True) -> None:
        """Start the quiet period, and log the transfer. Call it once, after the last image."""
        self.is_broken |= not in_good_order
        self.rest()
        counts = {"kept": self.kept, "skipped": self.skipped, "failed": self.failed}
        if any(counts.values()):
            seconds = round(time.monotonic() - self._started, 3)
            how = {"broken_off": self.is_broken, "seconds": seconds}
            LOG.info("transfer", extra=self._source | counts | how)

    @property
    def _source(self) -> dict[str, object]:
        return {"channel": self._channel} | ({"sender": self.sender} if self.sender else {})


def _failure_of(error: Exception) -> Failure:
    if isinstance(error, TooManySeriesError):
        return Failure(Status.TOO_MANY_SERIES, error.cause)
    if isinstance(error, UnreadableError):
        return Failure(Status.UNREADABLE, error.cause)
    if isinstance(error, ForeignStudyError):
        return Failure(Status.NOT_AUTHORIZED, str(error))
    if isinstance(error, MemoryError):
        return NO_MEMORY
    if is_disk_full(error):
        return Failure(Status.DISK_FULL, "the disk is full")
    if is_database_fault(error):
        return Failure(Status.DATABASE_DOWN, "the database cannot be used")
    if isinstance(error, OSError | ServerError):
        return Failure(Status.DATA_FOLDER_FAULT, "the data folder cannot be used")
    # A library's message can quote a header.
    return Failure(Status.UNEXPECTED, f"it failed unexpectedly ({type(error).__name__})")
