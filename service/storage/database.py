"""Opening the database and bringing its schema up to date."""

import sqlite3
import threading
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, Executable, event
from sqlalchemy.exc import ArgumentError, DatabaseError, DBAPIError, OperationalError
from sqlmodel import Session, create_engine

from candidscan.service.errors import SiteError
from candidscan.service.storage import (  # noqa: F401 (complete the schema)
    product_tables,
    queue_tables,
    review_tables,
)
from candidscan.service.storage.disk import Reserve, is_disk_full

MIGRATIONS = Path(__file__).parent / "migrations"
WRITER_LOCK = 0xCA4D1D
PATIENT = "PRAGMA busy_timeout = 60000"
Unavailable = OperationalError
"""Raised when the database is down, or its disk is full."""


class Database:
    """SQLite or PostgreSQL, migrated on opening. Raises SiteError if that cannot be done."""

    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        file = sqlite_file(url)
        self._reserve = Reserve(file.parent) if file else None
        self._postponed: dict[Hashable, Executable] = {}
        self._postponed_lock = threading.Lock()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        else:
            event.listen(self.engine, "before_cursor_execute", _without_nul, retval=True)
            # Under a stricter default, a writer would not see what was stored while it waited.
            self.engine.update_execution_options(isolation_level="READ COMMITTED")
        try:
            self._migrate()
        except CommandError as error:
            raise SiteError("The database was written by a newer CandidScan. Upgrade.") from error
        except DBAPIError as error:
            place = self.engine.url.set(query={})
            cause = "its disk is full" if self._reserve and self._reserve.is_needed else error.orig
            raise SiteError(f"The database {place} cannot be opened: {cause}") from error

    def _migrate(self) -> None:
        """Upgrade the schema. Other writers are held up only if there is something to do."""
        with self.writing("schema") as session:
            revision, head = _revisions(session.connection())
        if revision != head:
            with self.writing() as session:
                command.upgrade(migration_config(session.connection()), "head")

    def session(self) -> Session:
        """Open a session for reading. Use `writing` for a change."""
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def writing(self, *subjects: str) -> Iterator[Session]:
        """One transaction. Writers take turns across processes, so what one reads stays true.

        With `subjects`, such as IDs, it holds only for what they name: on PostgreSQL, writers of
        other subjects go on beside it, and it sees their commits. Never open one inside another.
        On a full disk it draws on the reserve. Raises `Unavailable` if it cannot be stored.
        """
        lock = "BEGIN IMMEDIATE" if self.is_sqlite else _advisory_locks(subjects)
        self._make_room()
        self._write_postponed()
        try:
            with self.session() as session:
                session.connection().exec_driver_sql(lock)
                yield session
                session.commit()
        except Unavailable as error:
            # SQLite reports a used-up quota as an I/O error.
            if self._reserve and (is_disk_full(error) or "disk I/O error" in str(error.orig)):
                self._reserve.release(whole=True)
            raise

    def write_when_possible(self, key: Hashable, statement: Executable) -> bool:
        """Run a statement now, or keep one for each key until that works. Return if it ran."""
        with self._postponed_lock:
            self._postponed.setdefault(key, statement)
        return self._write_postponed()

    def fill_reserve(self) -> None:
        """Set a little of SQLite's disk aside, so that deleting works once the rest is full."""
        if self._reserve:
            self._reserve.fill()

    def _write_postponed(self) -> bool:
        with self._postponed_lock, suppress(Unavailable):
            if self._postponed:
                with self.engine.begin() as connection:
                    for statement in self._postponed.values():
                        connection.execute(statement)
                self._postponed.clear()
            return True
        return False

    def _make_room(self) -> None:
        if self._reserve and self._reserve.is_needed:
            self._reserve.release()
            # After a checkpoint, the write-ahead log starts over instead of growing.
            with suppress(Unavailable), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads all tables as of one moment, without holding writers up."""
        begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self.engine.connect() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def forget_old_pages(self) -> None:
        """Empty SQLite's write-ahead log, which would keep what was just deleted."""
        if self.is_sqlite:
            with self.engine.connect() as connection:
                # It holds writers up while it waits, so it gives way to a long read.
                connection.exec_driver_sql("PRAGMA busy_timeout = 500")
                with suppress(Unavailable):  # on a full disk; the upkeep tries again
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
                connection.exec_driver_sql(PATIENT)

    def frame(self, query: Executable) -> pd.DataFrame:
        """A query's rows, under its column names."""
        with self.engine.connect() as connection:
            rows = connection.execute(query)
            return pd.DataFrame(rows.all(), columns=list(rows.keys()))

    def size_bytes(self) -> int:
        """What the tables and indexes take on disk."""
        size = (
            "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
            if self.is_sqlite
            else "SELECT pg_database_size(current_database())"
        )
        with self.engine.connect() as connection:
            return int(connection.exec_driver_sql(size).scalar_one())


def _advisory_locks(subjects: tuple[str, ...]) -> str:
    """Every writer takes them in the same order, so that no two wait for each other."""
    site = f"pg_advisory_xact_lock{'_shared' if subjects else ''}({WRITER_LOCK})"
    numbers = sorted({zlib.crc32(subject.encode()) >> 1 for subject in subjects})
    own = (f"pg_advisory_xact_lock({WRITER_LOCK}, {number})" for number in numbers)
    return "; ".join(f"SELECT {lock}" for lock in (site, *own))


def _engine(url: str) -> Engine:
    try:
        # Parameters hold users' comments, which must stay out of logged errors.
        return create_engine(url, hide_parameters=True, pool_pre_ping=True, pool_timeout=120)
    except (ArgumentError, ImportError) as error:
        raise SiteError("CANDIDSCAN_DATABASE_URL is no SQLite or PostgreSQL URL.") from error


def sqlite_file(url: str) -> Path | None:
    """Return an SQLite database's file, or None for another kind of database."""
    place = _engine(url).url
    return Path(place.database) if place.get_backend_name() == "sqlite" and place.database else None


def is_database_fault(error: BaseException) -> bool:
    """Whether the database is down, full, read-only or damaged, rather than wrongly asked."""
    return isinstance(error, Unavailable) or type(error) is DatabaseError


@contextmanager
def inspecting(url: str) -> Iterator[Connection | None]:
    """Connect without creating or migrating; None if it has no tables. Raises SiteError."""
    engine, file = _engine(url), sqlite_file(url)
    if file and not file.exists():
        yield None
        return
    try:
        with engine.connect() as connection:
            is_made = MigrationContext.configure(connection).get_current_revision()
            yield connection if is_made else None
    except DBAPIError as error:
        raise SiteError(f"{engine.url.set(query={})} cannot be opened: {error.orig}") from error
    finally:
        engine.dispose()


def describe_database(url: str) -> str:
    """Name a database and its revision, without the password. Raises SiteError if unusable."""
    place = _engine(url).url.set(query={})
    with inspecting(url) as connection:
        if connection is None:
            return f"{place} will be made at the first start"
        revision, head = _revisions(connection)
        check = "PRAGMA quick_check" if sqlite_file(url) else "SELECT 'ok'"
        state = connection.exec_driver_sql(check).scalar()
    if state != "ok" or (revision or "") > (head or ""):
        raise SiteError(f"{place} is damaged, or was written by a newer CandidScan.")
    return f"{place}, revision {revision}" + ("" if revision == head else f", to become {head}")


def _revisions(connection: Connection) -> tuple[str | None, str | None]:
    """Return the database's revision and this release's."""
    scripts = ScriptDirectory.from_config(migration_config(connection))
    return MigrationContext.configure(connection).get_current_revision(), scripts.get_current_head()


def migration_config(connection: Connection) -> Config:
    """Alembic's configuration, for migrating through this connection."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute(PATIENT)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA journal_mode = WAL")


def _without_nul(_c: object, _u: object, sql: str, values: Any, *_: object) -> tuple[str, Any]:
    """PostgreSQL cannot hold NUL in text, and any typed text or link may have one."""
    if isinstance(values, dict):
        values = {k: v.replace("\0", "") if isinstance(v, str) else v for k, v in values.items()}
    return sql, values
