"""The files of stored scans: written whole and durably, and encrypted if there is a key."""

import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from candidscan.service.storage.disk import require_room, sync_folder, write_to_disk
from candidscan.service.storage.encryption import SUFFIX, Key

PARTIAL = ".partial"
LARGE_FILE_BYTES = 100_000_000


class ScanFiles:
    """One folder for each scan under `folder`, which the first write makes."""

    def __init__(self, folder: Path, key: Key | None = None) -> None:
        self.folder, self.key = folder, key
        # The viewer asks for one volume in many parts.
        self._decrypted = lru_cache(maxsize=6)(self._decrypt)
        self._decrypted_large = lru_cache(maxsize=2)(self._decrypt)

    def write(self, scan_id: str, name: str, *parts: bytes | memoryview) -> None:
        """Write the parts as one file. After an OSError, nothing of it is left."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        require_room(self.folder, sum(map(len, parts)))
        folder = self.folder / scan_id
        folder.mkdir(exist_ok=True)
        partial = folder / (name + PARTIAL)
        try:
            write_to_disk(partial, [self.key.encrypt(b"".join(parts))] if self.key else parts)
            partial.replace(folder / (name + SUFFIX if self.key else name))
            sync_folder(folder)
            sync_folder(self.folder)
        finally:
            partial.unlink(missing_ok=True)

    def path(self, scan_id: str, name: str) -> Path:
        """Return the encrypted file's path if it exists, and else the plain file's."""
        encrypted = self.folder / scan_id / (name + SUFFIX)
        return encrypted if encrypted.exists() else encrypted.with_name(name)

    def read(self, scan_id: str, name: str) -> bytes:
        """Read and decrypt a file. Raises OSError if it is missing, ValueError if damaged."""
        path = self.path(scan_id, name)
        if path.suffix != SUFFIX:
            return path.read_bytes()
        is_large = path.stat().st_size > LARGE_FILE_BYTES
        return (self._decrypted_large if is_large else self._decrypted)(path)

    def plain(self) -> Iterator[Path]:
        """The files that are not encrypted."""
        return (path for path in self.folder.glob("*/*") if path.suffix not in (SUFFIX, PARTIAL))

    def encrypt(self, plain: Path) -> None:
        """Replace one of the `plain` files by its encrypted copy."""
        assert self.key
        self.write(plain.parent.name, plain.name, plain.read_bytes())
        plain.unlink()

    def delete(self, scan_id: str) -> None:
        """Delete all of a scan's files, and the decrypted copies in memory."""
        self._decrypted.cache_clear()
        self._decrypted_large.cache_clear()
        if (self.folder / scan_id).exists():
            shutil.rmtree(self.folder / scan_id)

    def delete_file(self, scan_id: str, name: str) -> None:
        """Delete one of a scan's files if it is there, and its decrypted copy in memory."""
        self._decrypted.cache_clear()
        for each in (name, name + SUFFIX):
            (self.folder / scan_id / each).unlink(missing_ok=True)

    def _decrypt(self, encrypted: Path) -> bytes:
        if self.key is None:
            raise ValueError("encrypted, and there is no key")
        return self.key.decrypt(encrypted.read_bytes())
