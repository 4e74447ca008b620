"""Opening the database and bringing its schema up to date."""

import sqlite3
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, Engine, event
from sqlmodel import Session, create_engine

MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    def __init__(self, url: str) -> None:
        # Parameters hold users' comments, which must stay out of logged errors.
        self.engine: Engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _configure_sqlite)
        with self.engine.begin() as connection:
            if self.engine.dialect.name == "sqlite":
                # The driver would commit each schema change alone, leaving half a migration.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            command.upgrade(migration_config(connection), "head")

    def session(self) -> Session:
        return Session(self.engine, expire_on_commit=False)


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA journal_mode = WAL")
