"""Where a job's files wait as they came, with their identifiers: private, encrypted and brief."""

import io
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from candidscan.service.errors import ServerError
from candidscan.service.storage.disk import require_room, sync_folder, synced_file
from candidscan.service.storage.encryption import SUFFIX, Key
from candidscan.service.storage.site_key import SiteKey

SPOOL_FOLDER, PARTIAL = "spool", "partial"
UNREADABLE = "A file in the spool does not decrypt with the site's key."


class Spool:
    """One folder for each job, with one writer at a time. Names must hold no identifier.

    Files are encrypted with `key`, or without one with the key that the site makes itself.
    """

    def __init__(self, folder: Path, key: Key | None) -> None:
        self.folder, self._key = folder, key
        self._site_key = SiteKey(folder.parent)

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
            key = self._key or self._site_key.read_or_make()
            with synced_file(partial) as file:
                key.encrypt_stream(io.BytesIO(content), file)
            partial.replace(folder / (name + SUFFIX))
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
        if not encrypted.exists():  # an earlier release left it, and `encrypt` had no room
            return encrypted.with_name(name).open("rb")
        for key in self._keys():
            with encrypted.open("rb") as file, suppress(ValueError):
                return io.BytesIO(key.decrypt_stream(file))
        raise ServerError(UNREADABLE)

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

    def files(self) -> list[Path]:
        """Return all whole files. Workers may remove any of them at any time."""
        found: list[Path] = []
        for folder in self.folder.glob("*/"):
            with suppress(FileNotFoundError):
                found += [path for path in folder.iterdir() if path.name != PARTIAL]
        return found

    def encrypt(self, plain: Path) -> None:
        """Replace one of `files` that an earlier release left in the clear."""
        if not plain.with_name(plain.name + SUFFIX).exists():
            self.write(plain.parent.name, plain.name, plain.read_bytes())
        plain.unlink()

    def _keys(self) -> Iterator[Key]:
        """The site's own key still opens what was spooled before another was set."""
        if self._key:
            yield self._key
        if own := self._site_key.read():
            yield own
