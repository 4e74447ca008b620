"""Backups: one zip with the database as an SQLite file, the scans, the spool and own models.

With CANDIDSCAN_KEY_FILE the whole zip is encrypted. Without it, the secrets and the spool in it are
encrypted with the key that the site made itself, which stays out of the zip.
"""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from pydantic import BaseModel
from sqlmodel import select

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.jobs.spool import SPOOL_FOLDER, Spool
from candidscan.service.patients.pseudonyms import SECRET_FOLDER
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.storage.database import Database
from candidscan.service.storage.disk import has_room, is_disk_full, require_room
from candidscan.service.storage.encryption import SUFFIX, Key
from candidscan.service.storage.erasure import erase
from candidscan.service.storage.integrity import ScanCheck, still_stored
from candidscan.service.storage.keyed_hashes import HASHING_FOLDER
from candidscan.service.storage.site_key import SiteKey
from candidscan.service.storage.table_copy import copy_tables, count_rows
from candidscan.service.storage.tables import StoredCase

FORMAT_FILE, DATABASE_FILE = "backup.json", "database.db"
LACKING_FILE, KEY_NOTE_FILE = "lacking.json", "site-key.json"
NO_ROOM = "The disk is full, so {} was not written. Free some space, or choose another disk."
NO_SCRATCH = (
    "The disk is full, so no backup was written. It needs {2} MB for a while in {0} or in {1}. "
    "Free some space, or set TMPDIR to a folder on another disk."
)
FORMAT = {"format_version": 1}
SCANS, MODELS, SECRETS = "scans", "models", "secrets"


class KeyNote(BaseModel):
    """Which key a backup's secrets and spool need, and where its site kept that."""

    public: str
    path: Path


@dataclass(frozen=True)
class Contents:
    """What a backup holds."""

    cases: int
    lacking: list[str]
    """A sentence for each series or file that was missing or damaged, and so is not in it."""
    unchecked: int = 0
    """Encrypted files that were copied unread, for want of their key."""
    site_key: Key | None = None
    """The site's own key, if a part of the backup needs it and the backup does not hold it."""


def back_up(database: Database, home: Path, out: Path, key: Key | None) -> Contents:
    """Write all that is whole to `out`, while the app runs. `out` appears only once it is done.

    Raises SiteError if `out` exists, or it or the scratch copy of the database has no room.
    """
    if out.exists():
        raise SiteError(f"{out} exists. Choose another name.")
    AuditLog(database).add(OPERATOR, "made a backup", "the whole site")
    with (
        _written_whole(out, home) as target,
        key.encrypting(target) if key else nullcontext(target) as stream,
        zipfile.ZipFile(
            stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as zipped,
    ):
        zipped.writestr(FORMAT_FILE, json.dumps(FORMAT))
        sensitive = _SensitiveFiles(zipped, home, is_encrypted=key is not None)
        # Before the database is copied, so that a job that ends meanwhile is in one or the other.
        sensitive.add_spool()
        with _copy_of(database, home) as (copy, file):
            sensitive.add_spool()
            contents = _add_scans(zipped, home, copy, database, key)
            copy.engine.dispose()
            zipped.write(file, DATABASE_FILE)
        for path in filter(Path.is_file, (home / MODELS).rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(home).parts)
            if not is_hidden and not _add_file(zipped, home, path):
                contents.lacking.append(f"{path} cannot be read.")
        sensitive.add_secrets()
        site_key = sensitive.account_for_key()
        contents.lacking.extend(sensitive.lacking)
        zipped.writestr(LACKING_FILE, json.dumps(contents.lacking))
    return replace(contents, site_key=site_key)


class _SensitiveFiles:
    """Adds the files that name patients, or that would let someone test guesses against hashes."""

    def __init__(self, zipped: zipfile.ZipFile, home: Path, *, is_encrypted: bool) -> None:
        self._zipped, self._home, self._is_encrypted = zipped, home, is_encrypted
        self._site_key = SiteKey(home)
        self._seen: set[Path] = set()
        self.lacking: list[str] = []

    def add_spool(self) -> None:
        """Add the waiting files that are not in the zip yet."""
        for path in Spool(self._home / SPOOL_FOLDER, None).files():
            if path not in self._seen:
                self._add(path, SPOOL_FOLDER)

    def add_secrets(self) -> None:
        for folder in (SECRET_FOLDER, HASHING_FOLDER):
            for path in (self._home / SCANS / folder).glob("*"):
                self._add(path, SECRETS)

    def account_for_key(self) -> Key | None:
        """Add the site's own key to an encrypted zip. For another, name it and return it."""
        key = self._site_key.read() if self._seen else None
        if key and self._is_encrypted:
            _add_file(self._zipped, self._home, self._site_key.path)
            return None
        if key:
            note = KeyNote(public=key.public, path=self._site_key.path)
            self._zipped.writestr(KEY_NOTE_FILE, note.model_dump_json())
        return key

    def _add(self, path: Path, folder: str) -> None:
        """Add an encrypted file as it is, and a plain one encrypted, under `folder`."""
        self._seen.add(path)
        is_protected = path.suffix == SUFFIX or (self._is_encrypted and folder == SECRETS)
        if is_protected:
            is_added = _add_file(self._zipped, self._home, path, zipfile.ZIP_STORED)
        else:
            is_added = self._add_encrypted(path, f"{folder}/{path.parent.name}/{path.name}{SUFFIX}")
        if not is_added and path.exists():
            self.lacking.append(f"{path} cannot be read.")

    def _add_encrypted(self, path: Path, name: str) -> bool:
        try:
            key, source = self._site_key.read_or_make(), path.open("rb")
        except OSError:
            return False
        with source, self._zipped.open(name, "w", force_zip64=True) as target:
            key.encrypt_stream(source, target)
        return True


@contextmanager
def _copy_of(database: Database, home: Path) -> Iterator[tuple[Database, Path]]:
    """Copy the database, as of one moment, into a scratch SQLite file.

    Where the data folder's disk is full, the copy goes to the system's temporary folder.
    """
    needed = 2 * database.size_bytes()  # the copy passes through its write-ahead log
    folder = home if has_room(home, needed) else Path(tempfile.gettempdir())
    if not has_room(folder, needed):
        raise SiteError(NO_SCRATCH.format(home, folder, needed // 10**6 + 2))
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=folder) as scratch:
        file = Path(scratch) / DATABASE_FILE
        copy = Database(f"sqlite:///{file}")
        try:
            with database.snapshot() as source, copy.writing() as session:
                copy_tables(source, session.connection())
            yield copy, file
        finally:
            copy.engine.dispose()


@contextmanager
def _written_whole(out: Path, home: Path) -> Iterator[IO[bytes]]:
    partial = out.with_name(out.name + ".partial")
    try:
        partial.touch(0o600)
    except OSError as error:
        raise SiteError(f"{out} cannot be written: {error.strerror}.") from error
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if partial.stat().st_dev == home.stat().st_dev:
            require_room(out.parent)  # or it has used what the reserve freed for the database
        partial.replace(out)
    except OSError as error:
        if is_disk_full(error):
            raise SiteError(NO_ROOM.format(out)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def _add_scans(
    zipped: zipfile.ZipFile, home: Path, copy: Database, live: Database, key: Key | None
) -> Contents:
    """Add the files of every scan that the copied database names.

    A case that arrives or is deleted while this runs is left out, rather than kept in part.
    """
    with copy.snapshot() as connection:
        check = ScanCheck(connection, home / SCANS, key)
    damaged = []
    for series in check.series:
        paths = {name: check.whole_file(series, name) for name in series.files}
        lost = [
            name for name, path in paths.items() if not (path and _add_file(zipped, home, path))
        ]
        damaged += [check.damage(series, lost)] if lost else []
    with live.session() as session:
        stored = set(session.exec(select(StoredCase.id)))
    with copy.writing() as session:
        for case in session.exec(select(StoredCase)).all():
            if case.arriving or case.id not in stored:
                erase(session, OPERATOR, case)
        session.flush()
        lacking = list(map(str, still_stored(session.connection(), damaged)))
        return Contents(count_rows(session.connection(), StoredCase), lacking, check.unchecked)


def _add_file(
    zipped: zipfile.ZipFile, home: Path, path: Path, compression: int | None = None
) -> bool:
    """Add a file to the zip, and return False if it cannot be opened.

    An error in writing the zip names no file, and is raised.
    """
    try:
        zipped.write(path, path.relative_to(home), compression)
    except OSError as error:
        if error.filename is None:
            raise
        return False
    return True
