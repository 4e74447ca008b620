"""Where a job's files wait as they came, with their identifiers: private, encrypted and brief."""

import io
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from candidscan.service.errors import ServerError
from candidscan.service.storage.disk import require_room, sync_folder, write_to_disk
from candidscan.service.storage.encryption import SUFFIX, Key

PARTIAL = "partial"
UNREADABLE = "A file in the spool does not decrypt with the site's key."


class Spool:
    """One folder for each job, with one writer at a time. Names must hold no identifier."""

    def __init__(self, folder: Path, key: Key | None) -> None:
        self.folder, self._key = folder, key

    def write(self, job_id: str, name: str, content: bytes) -> None:
        """Write a file, over any of that name. Return once it is on disk, or raise OSError."""
        self.folder.mkdir(exist_ok=True, mode=0o700)
        require_room(self.folder, len(content))
        folder = self.folder / job_id
        if not folder.exists():
            folder.mkdir(exist_ok=True, mode=0o700)
            sync_folder(self.folder)
        partial = folder / PARTIAL
        try:
            write_to_disk(partial, [self._key.encrypt(content) if self._key else content])
            partial.replace(folder / (name + SUFFIX if self._key else name))
        finally:
            partial.unlink(missing_ok=True)
        sync_folder(folder)

    def names(self, job_id: str) -> list[str]:
        """Return the sorted names of a job's files, which are none if it has no folder."""
        found = {path.name.removesuffix(SUFFIX) for path in (self.folder / job_id).glob("*")}
        return sorted(found - {PARTIAL})

    def open(self, job_id: str, name: str) -> IO[bytes]:
        """Open a file, decrypted. Raises OSError if it is missing, or ServerError for the key."""
        encrypted = self.folder / job_id / (name + SUFFIX)
        if not (self._key and encrypted.exists()):  # files from before the key was set are plain
            return encrypted.with_name(name).open("rb")
        try:
            return io.BytesIO(self._key.decrypt(encrypted.read_bytes()))
        except ValueError as error:
            raise ServerError(UNREADABLE) from error

    def read(self, job_id: str, name: str) -> bytes:
        """Return a file's decrypted content. Raises as `open` does."""
        with self.open(job_id, name) as stream:
            return stream.read()

    def remove(self, job_id: str, name: str) -> None:
        for each in (name, name + SUFFIX):
            (self.folder / job_id / each).unlink(missing_ok=True)

    def empty(self, job_id: str) -> None:
        """Remove a job's folder. What cannot be removed now goes with a later upkeep."""
        shutil.rmtree(self.folder / job_id, ignore_errors=True)

    def idle_seconds(self) -> dict[str, float]:
        """Return for each folder how long ago it last changed."""
        idle = {}
        for folder in self.folder.glob("*/"):
            with suppress(FileNotFoundError):
                idle[folder.name] = time.time() - folder.stat().st_mtime
        return idle
