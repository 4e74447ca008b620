"""Limits on the work that a web process does itself, which bound its memory and its threads.

That work is reading an upload's headers, and making exports and pictures. Workers do the rest.
"""

import io
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import SurveyedUpload, survey_upload
from candidscan.service.errors import SiteError, ThrottledError

WATCH_SECONDS = 0.25
UPLOAD = "The upload"
FULL = "The analysis queue is full. Nothing was stored. Try again in a minute."
SHARE_USED = (
    "You have your share of the analysis queue. Nothing was stored. "
    "Try again when your earlier requests have finished."
)
SMALL_VOXELS, SMALL_BYTES, SMALL_FILES = 16_000_000, 50_000_000, 200

Watch = Callable[[], None]
"""Raises if whoever asked for the work has gone."""


def require_place(user_id: str, holders: Sequence[str], places: int) -> None:
    """Raise ThrottledError unless more places are free than the user holds.

    So one user gets half of them at most, and a newcomer gets any that is free.
    """
    free = places - len(holders)
    if holders.count(user_id) >= free:
        raise ThrottledError(SHARE_USED if free > 0 else FULL)


@dataclass(eq=False)
class _Request:
    user_id: str


class Limiter:
    """Runs `slots` requests at once in the order of their arrival, and holds `places` in all."""

    def __init__(self, *, slots: int, places: int) -> None:
        self.slots, self.places = slots, places
        self._requests: list[_Request] = []
        self._changed = threading.Condition()

    @contextmanager
    def admit(self, user_id: str, watch: Watch = lambda: None) -> Iterator[None]:
        """Wait for a slot, calling `watch` meanwhile, and hold it for the block.

        Raises ThrottledError at once if there is no place for this user.
        """
        request = _Request(user_id)
        with self._changed:
            require_place(user_id, [each.user_id for each in self._requests], self.places)
            self._requests.append(request)
        try:
            has_slot = False
            while not has_slot:
                with self._changed:
                    has_slot = self._changed.wait_for(
                        lambda: request in self._requests[: self.slots], WATCH_SECONDS
                    )
                watch()
            yield
        finally:
            with self._changed:
                self._requests.remove(request)
                self._changed.notify_all()


class Admission:
    """The limiters of one process. Small work never waits for large work."""

    def __init__(self) -> None:
        self.small = Limiter(slots=3, places=48)
        self.large_uploads = Limiter(slots=1, places=24)
        self.large_exports = Limiter(slots=1, places=32)

    @property
    def places(self) -> int:
        """How many threads the admitted requests can hold."""
        return self.small.places + self.large_uploads.places + self.large_exports.places

    def for_export(self, voxels: int) -> Limiter:
        """Choose the limiter for work that reads a scan of this size."""
        return self.small if voxels <= SMALL_VOXELS else self.large_exports

    def survey(
        self, user_id: str, files: list[InputFile], watch: Watch, sent_bytes: int | None = None
    ) -> SurveyedUpload:
        """Read an upload's headers. With `sent_bytes`, no file is opened before it has a slot.

        Raises ThrottledError, or SiteError if the upload is past a limit.
        """
        sent_bytes = sum(map(_size, files)) if sent_bytes is None else sent_bytes
        is_small, surveyed = sent_bytes < SMALL_BYTES, count(1)
        with ExitStack() as slot, refusing_past_limits():

            def after_file() -> None:
                watch()
                if is_small and next(surveyed) == SMALL_FILES:  # a small zip can hold thousands
                    slot.close()
                    slot.enter_context(self.large_uploads.admit(user_id, watch))

            limiter = self.small if is_small else self.large_uploads
            slot.enter_context(limiter.admit(user_id, watch))
            return survey_upload(UPLOAD, files, after_file)


@contextmanager
def refusing_past_limits() -> Iterator[None]:
    """Turn the readers' refusal of a whole upload into a SiteError that names no file."""
    try:
        yield
    except UnreadableError as error:
        raise SiteError(f"{UPLOAD}: {error.cause}. Nothing was stored.") from error


def now_and_then(watch: Watch) -> Watch:
    """Limit how often `watch` is really called, since it costs too much for every slice."""
    due = 0.0

    def sparing() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + WATCH_SECONDS
            watch()

    return sparing


def _size(file: InputFile) -> int:
    try:
        with file.open() as stream:
            return stream.seek(0, io.SEEK_END)
    except UnreadableError:
        return 0  # reading it will name the cause
