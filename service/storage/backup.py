"""Backups: one zip with the database as an SQLite file, the scans and the site's own models."""

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, delete, func, insert, select, text
from sqlmodel import SQLModel, col
from sqlmodel import select as select_rows

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.patients.pseudonyms import SECRET_FOLDER
from candidscan.service.policy import change_policy, read_policy
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.storage.database import Database
from candidscan.service.storage.disk import has_room, is_disk_full, require_room
from candidscan.service.storage.encryption import MAGIC, NEEDS_KEY, Key
from candidscan.service.storage.erasure import erase
from candidscan.service.storage.integrity import ScanCheck, still_stored
from candidscan.service.storage.keyed_hashes import HASHING_FOLDER
from candidscan.service.storage.tables import Account, Attempt, Link, Login, SetupLink, StoredCase

FORMAT_FILE, DATABASE_FILE = "backup.json", "database.db"
LACKING_FILE = "lacking.json"
NO_ROOM = "The disk is full, so {} was not written. Free some space, or choose another disk."
NO_SCRATCH = (
    "The disk is full, so no backup was written. It needs {2} MB for a while in {0} or in {1}. "
    "Free some space, or set TMPDIR to a folder on another disk."
)
FORMAT = {"format_version": 1}
SCANS, MODELS = "scans", "models"
NUMBERED = ("report", "event")
BLOCK = 2000


@dataclass(frozen=True)
class Contents:
    """What a backup holds."""

    cases: int
    lacking: list[str]
    """A sentence for each series or file that was missing or damaged, and so is not in it."""
    unchecked: int = 0
    """Encrypted files that were copied unread, for want of their key."""
    sent_to: str | None = None
    """Where the site sent its results. A restored one is silent."""


def back_up(database: Database, home: Path, out: Path, key: Key | None) -> Contents:
    """Write all that is whole to `out`, while the app runs. `out` appears only once it is done.

    Raises SiteError if `out` exists, or it or the scratch copy of the database has no room.
    """
    if out.exists():
        raise SiteError(f"{out} exists. Choose another name.")
    AuditLog(database).add(OPERATOR, "made a backup", "the whole site")
    with (
        _copy_of(database, home) as (copy, file),
        _written_whole(out, home) as target,
        key.encrypting(target) if key else nullcontext(target) as stream,
        zipfile.ZipFile(
            stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as zipped,
    ):
        zipped.writestr(FORMAT_FILE, json.dumps(FORMAT))
        contents = _add_scans(zipped, home, copy, database, key)
        copy.engine.dispose()
        zipped.write(file, DATABASE_FILE)
        for path in (home / MODELS).rglob("[0-9][0-9][0-9][0-9]-*/*"):
            is_hidden = any(part.startswith(".") for part in path.relative_to(home).parts)
            if not is_hidden and not _add_file(zipped, home, path):
                contents.lacking.append(f"{path} cannot be read.")
        secrets = (home / SCANS / name for name in (SECRET_FOLDER, HASHING_FOLDER))
        for path in chain.from_iterable(folder.glob("*") for folder in secrets):
            if not _add_file(zipped, home, path):
                contents.lacking.append(f"{path} cannot be read.")
        zipped.writestr(LACKING_FILE, json.dumps(contents.lacking))
    return contents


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
                _copy_tables(source, session.connection())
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


def restore(backup: Path, database: Database, home: Path, key: Key | None) -> Contents:
    """Fill a site that has no accounts or cases, on either kind of database.

    Raises SiteError if the site is in use, or the file is damaged or needs another key.
    """
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home) as name:
        scratch = _unpacked(backup, Path(name), key)
        copy = Database(f"sqlite:///{scratch / DATABASE_FILE}")  # migrates an older backup
        with copy.snapshot() as source, database.writing() as session:
            target = session.connection()
            if _count(target, Account) or _count(target, StoredCase):
                raise SiteError("This site is in use. Restore into a new data folder and database.")
            for folder in (SCANS, MODELS):
                if (scratch / folder).exists():
                    shutil.copytree(
                        scratch / folder,
                        home / folder,
                        copy_function=shutil.move,
                        dirs_exist_ok=True,
                    )
            for table in reversed(SQLModel.metadata.sorted_tables):
                target.execute(delete(table))
            _copy_tables(source, target)
            # These may have been used or ended since. API tokens stay, so that programs go on.
            for spent in (Link, SetupLink, Attempt):
                target.execute(delete(spent))
            target.execute(delete(Login).where(col(Login.token_name).is_(None)))
            cases, sent_to = _count(target, StoredCase), read_policy(session).send_to
            # A restore is often a trial, which must not write into the hospital's PACS.
            change_policy(session, OPERATOR, send_to=None)
        copy.engine.dispose()
        listed = scratch / LACKING_FILE
        lacking = json.loads(listed.read_bytes()) if listed.exists() else []
    AuditLog(database).add(OPERATOR, "restored a backup", "the whole site")
    return Contents(cases, lacking, sent_to=sent_to)


def _count(connection: Connection, table: type[SQLModel]) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in SQLModel.metadata.sorted_tables:
        for rows in source.execute(select(table).execution_options(yield_per=BLOCK)).partitions():
            target.execute(insert(table), [row._asdict() for row in rows])
    for name in NUMBERED:
        _set_last_number(target, name, _last_number(source, name))


def _last_number(connection: Connection, table: str) -> int:
    """Return the last ID that a table gave out, counting deleted rows.

    People quote a report's number, so a deleted one's must not come back after a restore.
    """
    queries = [f"SELECT max(id) FROM {table}"]
    if connection.dialect.name == "sqlite":
        queries.append(f"SELECT seq FROM sqlite_sequence WHERE name = '{table}'")
    else:
        queries.append(f"SELECT pg_sequence_last_value(pg_get_serial_sequence('{table}', 'id'))")
    return max(connection.execute(text(query)).scalar() or 0 for query in queries)


def _set_last_number(connection: Connection, table: str, number: int) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(text(f"DELETE FROM sqlite_sequence WHERE name = '{table}'"))
        connection.execute(text(f"INSERT INTO sqlite_sequence VALUES ('{table}', {number})"))
    else:
        sequence = f"pg_get_serial_sequence('{table}', 'id')"
        connection.execute(text(f"SELECT setval({sequence}, {number + 1}, false)"))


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
        stored = set(session.exec(select_rows(StoredCase.id)))
    with copy.writing() as session:
        for case in session.exec(select_rows(StoredCase)).all():
            if case.arriving or case.id not in stored:
                erase(session, OPERATOR, case)
        session.flush()
        lacking = list(map(str, still_stored(session.connection(), damaged)))
        return Contents(_count(session.connection(), StoredCase), lacking, check.unchecked)


def _add_file(zipped: zipfile.ZipFile, home: Path, path: Path) -> bool:
    """Add a file to the zip, and return False if it cannot be opened.

    An error in writing the zip names no file, and is raised.
    """
    try:
        zipped.write(path, path.relative_to(home))
    except OSError as error:
        if error.filename is None:
            raise
        return False
    return True


def _unpacked(backup: Path, scratch: Path, key: Key | None) -> Path:
    with backup.open("rb") as file:
        is_encrypted = file.read(len(MAGIC)) == MAGIC
    archive = scratch / "zip" if is_encrypted else backup
    if is_encrypted:
        if key is None:
            raise SiteError(f"{backup}: {NEEDS_KEY}")
        key.decrypt_file(backup, archive)
    try:
        with zipfile.ZipFile(archive) as zipped:
            if json.loads(zipped.read(FORMAT_FILE)) != FORMAT:
                raise SiteError(f"{backup} was written by a newer CandidScan. Upgrade.")
            zipped.getinfo(DATABASE_FILE)
            zipped.extractall(scratch / "content")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError) as error:
        raise SiteError(f"{backup} is damaged, or is no CandidScan backup.") from error
    return scratch / "content"
