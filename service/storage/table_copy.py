"""Copying all tables from one database into another of either kind, for backups."""

from sqlalchemy import Connection, func, insert, select, text
from sqlmodel import SQLModel

NUMBERED = ("report", "event")
BLOCK = 2000


def count_rows(connection: Connection, table: type[SQLModel]) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()


def copy_tables(source: Connection, target: Connection) -> None:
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
