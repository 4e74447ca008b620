"""Keeping a site usable on a full disk, where even deleting a case has to write."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from candidscan.service.errors import SiteError

WORKING_BYTES = 2**20
"""What scans leave free for the database's next transaction."""
RESERVE_PIECES = 8
FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DISK_FULL = "The server's disk is full, so this was not stored. Tell an admin, then try again."
NO_FILES = "The server could not use its data folder, so this was not stored. Tell an admin."


def has_room(folder: Path, size_bytes: int = 0) -> bool:
    """Whether that much fits with room to spare. A disk that states no size is taken to fit."""
    total, _, free = shutil.disk_usage(folder)
    return not total or free >= size_bytes + WORKING_BYTES


def require_room(folder: Path, size_bytes: int = 0) -> None:
    """Raises the OSError of a full disk, before the disk is quite full."""
    if not has_room(folder, size_bytes):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def is_disk_full(error: BaseException) -> bool:
    """Whether an error of the file system, or of either database, means that a disk is full."""
    cause = getattr(error, "orig", error)
    said = any(words in str(cause) for words in ("disk is full", "No space left"))
    return said or getattr(cause, "errno", None) in FULL_ERRORS


def write_to_disk(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    """Write the parts as a `synced_file`."""
    with synced_file(path) as file:
        file.writelines(parts)


@contextmanager
def synced_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a private file whose content outlasts a power cut. Its name needs `sync_folder`."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make a folder's file names outlast a power cut. Windows does that by itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_writable_folder(folder: Path) -> None:
    """Make a folder that only its owner can open. Raises SiteError if it is read-only."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        if not (is_disk_full(error) and folder.is_dir()):
            cause = "it is a file" if folder.is_file() else error.strerror
            raise SiteError(
                f"The data folder {folder} cannot be written ({cause}). "
                "Make it writable, or set CANDIDSCAN_HOME to another folder."
            ) from error


class Reserve:
    """Files of zeros that hold space on the database's disk, and go when it is needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pieces = [folder / ".reserve" / str(number) for number in range(RESERVE_PIECES)]

    def fill(self) -> None:
        """Write the files as far as there is room, using at most a tenth of a small disk."""
        with suppress(OSError):
            most = max(1, shutil.disk_usage(self._folder).total // (10 * WORKING_BYTES))
            for piece in self._pieces[:most]:
                if not piece.exists() and has_room(self._folder, WORKING_BYTES):
                    piece.parent.mkdir(exist_ok=True)
                    piece.write_bytes(bytes(WORKING_BYTES))

    def release(self, *, whole: bool = False) -> None:
        """Free enough space for one transaction, or with `whole` all of it."""
        with suppress(OSError):
            for piece in reversed(self._pieces):
                if whole or not has_room(self._folder):
                    piece.unlink(missing_ok=True)

    @property
    def is_needed(self) -> bool:
        return self._folder.is_dir() and not has_room(self._folder)
