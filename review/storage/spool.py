"""Where a job's files wait as they came, with their identifiers: private, encrypted and brief."""

import io
import shutil
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from candidscan.review.errors import ServerError
from candidscan.review.storage.disk import require_room, sync_folder, write_to_disk
from candidscan.review.storage.encryption import SUFFIX, Key
from candidscan.review.storage.tables import new_id

STAGING = "staging"
UNREADABLE = "A file in the spool does not decrypt with the site's key."


class Spool:
    """One folder for each job. The names in it must hold no identifier."""

    def __init__(self, folder: Path, key: Key | None) -> None:
        self.folder, self._key = folder, key

    def write(self, job_id: str, name: str, content: bytes) -> None:
        """Returns once it is safely on disk. After an OSError, nothing of it is left."""
        with self.staged(content) as file:
            self.place(file, job_id, name)

    @contextmanager
    def staged(self, content: bytes) -> Iterator[Path]:
        """The slow half of `write`, before the job is known. It goes unless it is placed."""
        self.folder.mkdir(exist_ok=True, mode=0o700)
        require_room(self.folder, len(content))
        file = self.folder / f"{STAGING}-{new_id()}"
        try:
            write_to_disk(file, [self._key.encrypt(content) if self._key else content])
            yield file
        finally:
            file.unlink(missing_ok=True)

    def place(self, staged: Path, job_id: str, name: str) -> None:
        """Over any file of that name."""
        if not (folder := self.folder / job_id).exists():
            folder.mkdir(exist_ok=True, mode=0o700)
            sync_folder(self.folder)
        staged.replace(folder / (name + SUFFIX if self._key else name))
        sync_folder(folder)

    def names(self, job_id: str) -> list[str]:
        """Sorted. Empty if the job has no folder."""
        return sorted({path.name.removesuffix(SUFFIX) for path in (self.folder / job_id).glob("*")})

    def open(self, job_id: str, name: str) -> IO[bytes]:
        """Decrypted. Raises OSError if it is missing, and ServerError if it does not decrypt."""
        encrypted = self.folder / job_id / (name + SUFFIX)
        if not (self._key and encrypted.exists()):  # files from before the key was set are plain
            return encrypted.with_name(name).open("rb")
        try:
            return io.BytesIO(self._key.decrypt(encrypted.read_bytes()))
        except ValueError as error:
            raise ServerError(UNREADABLE) from error

    def read(self, job_id: str, name: str) -> bytes:
        """Raises as `open` does."""
        with self.open(job_id, name) as stream:
            return stream.read()

    def remove(self, job_id: str, name: str) -> None:
        for each in (name, name + SUFFIX):
            (self.folder / job_id / each).unlink(missing_ok=True)

    def empty(self, job_id: str) -> None:
        """What cannot be removed now goes with a later `sweep`."""
        shutil.rmtree(self.folder / job_id, ignore_errors=True)

    def sweep(self, needed: Container[str], *, untouched_seconds: float) -> None:
        """Removes all that a crash left. The delay spares a job that is still being written."""
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):
                if path.name in needed or time.time() - path.stat().st_mtime < untouched_seconds:
                    continue
                self.empty(path.name) if path.is_dir() else path.unlink()
