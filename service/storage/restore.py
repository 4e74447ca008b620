"""Filling a new site from a backup."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sqlalchemy import Connection, delete
from sqlmodel import SQLModel, col

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.jobs.spool import SPOOL_FOLDER, Spool
from candidscan.service.policy import change_policy, read_policy
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.storage.backup import (
    DATABASE_FILE,
    FORMAT,
    FORMAT_FILE,
    KEY_NOTE_FILE,
    LACKING_FILE,
    MODELS,
    SCANS,
    SECRETS,
    KeyNote,
)
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import MAGIC, NEEDS_KEY, Key
from candidscan.service.storage.integrity import ScanCheck
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.site_key import SiteKey, find_key
from candidscan.service.storage.table_copy import copy_tables, count_rows
from candidscan.service.storage.tables import Account, Attempt, Link, Login, SetupLink, StoredCase


@dataclass(frozen=True)
class Restored:
    cases: int
    lacking: list[str]
    """A sentence for each series or file that was lost before the backup was made."""
    changed: list[str]
    """A sentence for each series that has changed in the backup since it was made."""
    sent_to: str | None
    """Where the site sent its results. A restored one is silent."""
    lacks_site_key: bool
    """True if the secrets and the waiting files were left out, for want of their key."""


def restore(
    backup: Path, database: Database, home: Path, key: Key | None, site_keys: Sequence[Path] = ()
) -> Restored:
    """Fill a site that has no accounts or cases, on either kind of database.

    With `key`, all files are encrypted, whatever the backup was. The key that the old site made
    itself is sought in `site_keys`, and in both sites' data folders.

    Raises SiteError if the site is in use, or the file is damaged or needs another key.
    """
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home) as name:
        scratch = Path(name) / "content"
        with _opened(backup, Path(name), key) as zipped:
            lacks_site_key = not _unpack(zipped, scratch, key, [*site_keys, SiteKey(home).path])
        copy = Database(f"sqlite:///{scratch / DATABASE_FILE}")  # migrates an older backup
        with copy.session() as session:
            policy = read_policy(session)
        if key and policy.sealed_for not in (None, key.public):
            raise SiteError(f"{backup}: {NEEDS_KEY}")
        with copy.snapshot() as source, database.writing() as session:
            target = session.connection()
            if count_rows(target, Account) or count_rows(target, StoredCase):
                raise SiteError("This site is in use. Restore into a new data folder and database.")
            if read_policy(session).sealed_for not in (None, key and key.public):
                raise SiteError(f"Nothing was restored into this site. {NEEDS_KEY}")
            changed = _changed_series(ScanCheck(source, scratch / SCANS, key))
            _move_files(scratch, home, key)
            _replace_tables(source, target)
            # A restore is often a trial, which must not write into the hospital's PACS.
            sealed_for = key.public if key else policy.sealed_for
            change_policy(session, OPERATOR, send_to=None, sealed_for=sealed_for)
            cases = count_rows(target, StoredCase)
        copy.engine.dispose()
        listed = scratch / LACKING_FILE
        lacking = json.loads(listed.read_bytes()) if listed.exists() else []
    AuditLog(database).add(OPERATOR, "restored a backup", "the whole site")
    return Restored(cases, lacking, changed, policy.send_to, lacks_site_key)


@contextmanager
def _opened(backup: Path, scratch: Path, key: Key | None) -> Iterator[zipfile.ZipFile]:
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
            yield zipped
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError) as error:
        raise SiteError(f"{backup} is damaged, or is no CandidScan backup.") from error


def _unpack(zipped: zipfile.ZipFile, scratch: Path, key: Key | None, files: list[Path]) -> bool:
    """Unpack all that can be opened. Return False if the old site's own key was not found."""
    names, site_key = zipped.namelist(), None
    if KEY_NOTE_FILE in names:
        note = KeyNote.model_validate_json(zipped.read(KEY_NOTE_FILE))
        site_key = find_key(note.public, [*files, note.path])
        if site_key is None:
            sealed = (SECRETS, SPOOL_FOLDER)
            zipped.extractall(
                scratch, [n for n in names if PurePosixPath(n).parts[0] not in sealed]
            )
            return False
    zipped.extractall(scratch)
    if site_key:
        SiteKey(scratch).replace(site_key)
        for path in (scratch / SECRETS).glob("*/*"):
            secret = site_key.decrypt(path.read_bytes())
            ScanFiles(scratch / SCANS, key).write(path.parent.name, path.stem, secret)
    return True


def _changed_series(check: ScanCheck) -> list[str]:
    """Files that are absent were lost before the backup, which names them itself."""
    changed = []
    for series in check.series:
        names = (name for name in series.files if check.path(series, name).exists())
        if damaged := [name for name in names if not check.whole_file(series, name)]:
            changed.append(str(check.damage(series, damaged)))
    return changed


def _move_files(scratch: Path, home: Path, key: Key | None) -> None:
    if key:
        scans = ScanFiles(scratch / SCANS, key)
        for path in list(scans.plain()):
            scans.encrypt(path)
    if site_key := SiteKey(scratch).read():
        SiteKey(home).replace(site_key)
    for path in Spool(scratch / SPOOL_FOLDER, key).files():
        path.chmod(0o600)
        path.parent.chmod(0o700)
    for folder in (SCANS, MODELS, SPOOL_FOLDER):
        if (scratch / folder).exists():
            (scratch / folder).chmod(0o700)  # a zip keeps no modes, and the copy takes these
            shutil.copytree(
                scratch / folder, home / folder, copy_function=shutil.move, dirs_exist_ok=True
            )


def _replace_tables(source: Connection, target: Connection) -> None:
    for table in reversed(SQLModel.metadata.sorted_tables):
        target.execute(delete(table))
    copy_tables(source, target)
    # These may have been used or ended since. API tokens stay, so that programs go on.
    for spent in (Link, SetupLink, Attempt):
        target.execute(delete(spent))
    target.execute(delete(Login).where(col(Login.token_name).is_(None)))
