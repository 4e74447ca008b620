"""Encryption in the age format, so that the `age` tool can open a file without CandidScan."""

import errno
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

import pyrage
from pyrage import x25519

from candidscan.service.errors import SiteError
from candidscan.service.storage.disk import is_disk_full, require_room

SUFFIX = ".age"
MAGIC = b"age-encryption.org/"
NEEDS_KEY = "It is encrypted. Set CANDIDSCAN_KEY_FILE to the key that it was written with."


@dataclass(frozen=True)
class Key:
    """A site's secret key."""

    identity: x25519.Identity = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        """Make a new key, in memory alone."""
        return cls(x25519.Identity.generate())

    @classmethod
    def create(cls, path: Path) -> Self:
        """Write a new key to `path`.

        It never replaces a file, which may be the only key to something.
        """
        key = cls.generate()
        require_room(path.parent)
        with open(path, "x", encoding="ascii", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            file.write(f"{key.identity}\n")
        return key

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file that `create` or `age-keygen` wrote. Raises SiteError for any other."""
        try:
            return cls(x25519.Identity.from_str(path.read_text("ascii").split()[-1]))
        except (pyrage.IdentityError, ValueError, IndexError) as error:
            raise SiteError(f"{path} holds no key. Make one with `candidscan key`.") from error

    @property
    def public(self) -> str:
        """The half that may be stored, by which a site recognizes its key."""
        return str(self.identity.to_public())

    def encrypt(self, content: bytes) -> bytes:
        """Return the content as an age file."""
        return bytes(pyrage.encrypt(content, [self.identity.to_public()]))

    def decrypt(self, encrypted: bytes) -> bytes:
        """Return an age file's content.

        Raises ValueError if it is damaged, or was encrypted with another key.
        """
        try:
            return bytes(pyrage.decrypt(encrypted, [self.identity]))
        except pyrage.DecryptError as error:
            raise ValueError("damaged, or encrypted with another key") from error

    def encrypt_stream(self, source: IO[bytes], target: IO[bytes]) -> None:
        """As `encrypt`, piece by piece. Raises the OSError of `target`.

        pyrage would copy the whole, and it ends the process if there is no memory for that.
        """
        with _watched(target) as watched:
            pyrage.encrypt_io(source, watched, [self.identity.to_public()])

    def decrypt_stream(self, source: IO[bytes]) -> bytes:
        """As `decrypt`, piece by piece, so that the content is in memory only once."""
        content = io.BytesIO()
        try:
            with _watched(content) as watched:
                pyrage.decrypt_io(source, watched, [self.identity])
        except (pyrage.DecryptError, OSError) as error:  # pyrage's word for a damaged body
            raise ValueError("damaged, or encrypted with another key") from error
        return content.getvalue()

    @contextmanager
    def encrypting(self, target: IO[bytes]) -> Iterator[IO[bytes]]:
        """A stream whose content reaches `target` encrypted. Raises the OSError of `target`."""
        reading, writing = os.pipe()

        def encrypt() -> None:
            with os.fdopen(reading, "rb") as source:
                self.encrypt_stream(source, target)

        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(encrypt)
            with suppress(BrokenPipeError), os.fdopen(writing, "wb") as stream:
                yield stream
        running.result()

    def decrypt_file(self, source: Path, target: Path) -> None:
        """Decrypt `source` into `target`.

        Raises SiteError for a wrong key or a damaged file, and OSError for a full disk.
        """
        require_room(target.parent, source.stat().st_size)
        try:
            pyrage.decrypt_file(str(source), str(target), [self.identity])
        except (pyrage.DecryptError, OSError) as error:
            if is_disk_full(error):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
            raise SiteError(f"{source} does not decrypt with this key: {error}") from error


@dataclass
class _Watched:
    """Keeps a failed write's own error, which pyrage turns into text."""

    target: IO[bytes]
    error: OSError | MemoryError | None = None

    def write(self, content: bytes) -> int:
        try:
            return self.target.write(content)
        except (OSError, MemoryError) as error:
            self.error = error
            raise

    def flush(self) -> None:
        """Do nothing, since the target's owner flushes it."""


@contextmanager
def _watched(target: IO[bytes]) -> Iterator[_Watched]:
    watched = _Watched(target)
    try:
        yield watched
    finally:
        if watched.error:
            raise watched.error
