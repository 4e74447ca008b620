"""A watched folder: each DICOM file or zip in it is taken once it has been written."""

import os
import stat
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset
from pydicom.uid import MediaStorageDirectoryStorage

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.frames import PIXEL_KEYWORDS
from candidscan.data.readers.files import InputFile, Unpacker, is_system_litter
from candidscan.service.errors import SiteError
from candidscan.service.pacs.channels.transfer import (
    LOG,
    MAX_OBJECT_BYTES,
    TOO_LARGE,
    Failure,
    Status,
    Transfer,
)
from candidscan.service.site_storage import SiteStorage
from candidscan.service.vocabulary import Channel

LOOK_SECONDS, SETTLE_SECONDS, RETRY_SECONDS = 1, 2, 30
IDLE_SHARE = 10
"""A large folder is looked through less often, so that looking takes a tenth of the time."""
UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload")
TAKEN_FILES = "watched-files"
CUT_SHORT = "the DICOM file has no pixel data, or is cut short"


class _State(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int
    """A copy may keep its source's time of modification, but not this."""


class WatchedFolder:
    """Takes the files that appear in a folder, and with `delete` removes them.

    Raises SiteError for an unfit folder.
    """

    def __init__(
        self, storage: SiteStorage, folder: Path, quiet: timedelta, *, delete: bool = False
    ) -> None:
        self._storage, self._folder, self._quiet = storage, folder.resolve(), quiet
        home = storage.spool.folder.parent.resolve()
        if home.is_relative_to(self._folder) or self._folder.is_relative_to(home):
            raise SiteError("The watched folder and the data folder must not hold each other.")
        self._deletes, self._ledger = delete, home / TAKEN_FILES
        self._taken = set(self._ledger.read_text().split() if self._ledger.exists() else ())
        self._unsettled: dict[Path, tuple[_State, float]] = {}
        self._handled: dict[Path, _State] = {}
        self._transfer, self._is_readable, self._not_dicom = self._new_transfer(), True, 0
        storage.hashes.prepare()

    def watch(self, stopping: threading.Event) -> None:
        """Look at the folder again and again, until `stopping` is set."""
        while not stopping.is_set():
            stopping.wait(self.look(stopping))

    def look(self, stopping: threading.Event) -> float:
        """Take the files that have settled, and return the seconds to wait before the next look."""
        started, present = time.monotonic(), dict(self._files())
        self._handled = {path: state for path, state in self._handled.items() if path in present}
        before, self._unsettled = self._unsettled, {}
        for path, state in present.items():
            if self._handled.get(path) != state:
                earlier, since = before.get(path, (None, started))
                self._unsettled[path] = state, since if earlier == state else time.monotonic()
        pause = max(LOOK_SECONDS, IDLE_SHARE * (time.monotonic() - started))
        for path, (state, since) in list(self._unsettled.items()):
            if started - since >= SETTLE_SECONDS and not stopping.is_set():
                self._handle(path, state)
                if self._transfer.is_broken:
                    # It sits the next look out, in case it is the cause.
                    self._unsettled[path] = state, time.monotonic() + RETRY_SECONDS
                    pause = RETRY_SECONDS
                    break
                self._handled[path] = self._unsettled.pop(path)[0]
        if self._transfer.is_broken or not self._unsettled:
            self._transfer.end()
            self._transfer = self._new_transfer()
        if self._not_dicom:
            LOG.warning("files left, since they are not DICOM", extra={"count": self._not_dicom})
            self._not_dicom = 0
        return pause

    def _new_transfer(self) -> Transfer:
        return Transfer(self._storage.inbox, Channel.FOLDER, self._quiet)

    def _files(self) -> Iterator[tuple[Path, _State]]:
        errors: list[OSError] = []
        for parent, folders, names in os.walk(self._folder, onerror=errors.append):
            folders[:] = sorted(filter(_is_meant, folders))
            for name in sorted(filter(_is_meant, names)):
                path = Path(parent, name)
                state = _state(path)
                if state:
                    yield path, state
        if errors and self._is_readable:
            LOG.warning("folder not readable", extra={"cause": errors[0].strerror})
        self._is_readable = not errors

    def _handle(self, path: Path, state: _State) -> None:
        mark = self._storage.hashes.of("file", str(path), str(state.size), str(state.modified_ns))
        if mark in self._taken:
            return
        failed = self._transfer.failed
        is_all_dicom = self._take_all(InputFile.from_path(path))
        if self._transfer.failed > failed or _state(path) != state:
            return  # it is tried again when it changes, and after a restart
        try:
            if self._deletes and is_all_dicom:
                path.unlink()
                return
        except OSError as error:
            LOG.warning("file not deleted", extra={"cause": error.strerror})
        self._remember(mark)

    def _take_all(self, file: InputFile) -> bool:
        """Take the images of a file or a zip. Return False if some of it is not DICOM."""
        is_all_dicom = True
        for item in Unpacker().unpack([file]):
            try:
                if isinstance(item, UnreadableError):
                    raise item
                if header.looks_like_dicom(item[1]):
                    self._take(item[0])
                else:
                    is_all_dicom, self._not_dicom = False, self._not_dicom + 1
            except UnreadableError as error:
                self._transfer.refuse(Failure(Status.UNREADABLE, error.cause))
            if self._transfer.is_broken:
                break
        return is_all_dicom

    def _take(self, file: InputFile) -> None:
        with header.damage_named(file.name), file.open() as stream:
            if stream.seek(0, os.SEEK_END) > MAX_OBJECT_BYTES:
                raise UnreadableError(file.name, TOO_LARGE.cause)
            stream.seek(0)
            content = stream.read()
            dataset = header.read_dataset(InputFile.from_bytes(file.name, content), pixels=True)
            if _is_cut_short(dataset):
                raise UnreadableError(file.name, CUT_SHORT)
            is_index = header.storage_class(dataset) == MediaStorageDirectoryStorage
        if not is_index:
            self._transfer.take(content)

    def _remember(self, mark: str) -> None:
        """Note that a file was taken. If that is lost, it is taken again, and counts once."""
        self._taken.add(mark)
        try:
            with self._ledger.open("a") as ledger:
                ledger.write(f"{mark}\n")
        except OSError as error:
            LOG.warning("file not remembered", extra={"cause": error.strerror})


def _is_meant(name: str) -> bool:
    return not (name.startswith(".") or name.lower().endswith(UNFINISHED) or is_system_litter(name))


def _is_cut_short(dataset: Dataset) -> bool:
    """A writer can pause for longer than it takes to settle, and pydicom reads what is there."""
    if header.ends_early(dataset):
        return True
    needs_pixels = "Image Storage" in header.storage_class(dataset).name
    return needs_pixels and not any(keyword in dataset for keyword in PIXEL_KEYWORDS)


def _state(path: Path) -> _State | None:
    """Return what shows that a file has changed, or None unless it is a regular file."""
    try:
        status = path.stat()
    except OSError:
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return _State(status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else None
