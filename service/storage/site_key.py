"""The key that a site makes for itself, so that no identifier is written in the clear by default.

Without CANDIDSCAN_KEY_FILE, it encrypts the spool and the secrets in a backup.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from candidscan.service.errors import ServerError, SiteError
from candidscan.service.storage.disk import sync_folder, write_to_disk
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.tables import new_id

SITE_KEY_FILE = "site.key"
DAMAGED = f"The file {SITE_KEY_FILE} in the data folder is damaged. Put its copy back."


class SiteKey:
    """A file in the data folder, so that all of the site's processes share it."""

    def __init__(self, home: Path) -> None:
        self.path = home / SITE_KEY_FILE

    def read(self) -> Key | None:
        """Return the key, or None if none was made yet. Raises ServerError if it is damaged."""
        try:
            return Key.read(self.path)
        except FileNotFoundError:
            return None
        except SiteError as error:
            raise ServerError(DAMAGED) from error

    def read_or_make(self) -> Key:
        """As `read`. Of processes that make it at once, all get the first one's key."""
        while (key := self.read()) is None:
            _write_unless_present(Key.generate(), self.path)
        return key

    def replace(self, key: Key) -> None:
        self.path.unlink(missing_ok=True)
        _write_unless_present(key, self.path)


def keep_copy(key: Key, folder: Path) -> Path:
    """Put a key among the copies in `folder`, and return its file. Raises OSError."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = folder / f"{key.public}.key"
    _write_unless_present(key, path)
    return path


def find_key(public: str, files: Iterable[Path]) -> Key | None:
    """Return the key with this public half, if one of the files holds it."""
    for file in files:
        with suppress(OSError, SiteError):
            if (key := Key.read(file)).public == public:
                return key
    return None


def _write_unless_present(key: Key, path: Path) -> None:
    """A link appears whole or not at all, and unlike a rename it replaces nothing."""
    partial = path.with_name(f".{new_id()}.partial")
    try:
        write_to_disk(partial, [f"{key.identity}\n".encode()])
        with suppress(FileExistsError):
            os.link(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)
