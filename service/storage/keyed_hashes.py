"""Hashes that recognize a study, an accession number or a reference without holding it."""

import hmac
import json
import secrets
import unicodedata
from functools import cached_property

from candidscan.service.errors import ServerError
from candidscan.service.storage.database import Database
from candidscan.service.storage.scan_files import ScanFiles

HASHING_FOLDER, SECRET_FILE = "hashing", "secret"
"""Among the scans, so that every process shares it and the site's key encrypts it."""
SECRET_BYTES, HASH_BYTES = 32, 12
DAMAGED = f"The site's secret in scans/{HASHING_FOLDER} is damaged. Restore it from a backup."


class KeyedHashes:
    """The first hash makes the secret, in a transaction, so never ask for one inside `writing`."""

    def __init__(self, database: Database, files: ScanFiles) -> None:
        self._database, self._files = database, files

    def prepare(self) -> None:
        """Reads or makes the secret now. Raises as `of` does."""
        self.of()

    def of(self, *words: str) -> str:
        """Hash words, of which the first names their kind. Raises ServerError on a bad secret."""
        return hmac.digest(self._secret, json.dumps(words).encode(), "sha256")[:HASH_BYTES].hex()

    def of_reference(self, typed: str) -> str | None:
        """Hash a reference, ignoring case and spacing. An empty one gives None."""
        return self.of("reference", plain(typed)) if plain(typed) else None

    def of_accession(self, typed: str) -> str | None:
        """Hash an accession number, ignoring case and spacing. An empty one gives None."""
        return self.of("accession", plain(typed)) if plain(typed) else None

    @cached_property
    def _secret(self) -> bytes:
        with self._database.writing(HASHING_FOLDER):
            if not self._files.path(HASHING_FOLDER, SECRET_FILE).exists():
                self._files.write(HASHING_FOLDER, SECRET_FILE, secrets.token_bytes(SECRET_BYTES))
        try:
            secret = self._files.read(HASHING_FOLDER, SECRET_FILE)
        except ValueError as error:
            raise ServerError(DAMAGED) from error
        if len(secret) != SECRET_BYTES:
            raise ServerError(DAMAGED)
        return secret


def plain(words: str) -> str:
    """Remove what differs when two people type one identifier: case, spacing and width."""
    printable = filter(str.isprintable, unicodedata.normalize("NFKC", words).casefold())
    return "".join("".join(printable).split())
