"""What a run asked of PostgreSQL, by the server's own counters."""

from dataclasses import dataclass, fields
from typing import Self

import psycopg

SETTINGS = {"shared_preload_libraries": "pg_stat_statements"}
_LOCKS = "(SELECT coalesce(sum({}), 0) FROM pg_stat_statements WHERE query LIKE 'SELECT {}')"
_COUNTERS = {
    "transactions": "xact_commit + xact_rollback",
    "statements": "(SELECT sum(calls) FROM pg_stat_statements)",
    "narrow_locks": _LOCKS.format("calls", "pg_advisory_xact_lock_shared($1)"),
    "site_locks": _LOCKS.format("calls", "pg_advisory_xact_lock($1)"),
    "lock_wait_ms": _LOCKS.format("total_exec_time", "pg_advisory_xact_lock%"),
    "deadlocks": "deadlocks",
    "wal_bytes": "pg_current_wal_lsn() - '0/0'",
    "database_bytes": "pg_database_size(datid)",
}


@dataclass(frozen=True)
class DatabaseLoad:
    transactions: float
    """With reads, and with all polling, the benchmark's own included."""
    statements: float
    narrow_locks: float
    """Writing transactions that named their subjects."""
    site_locks: float
    """Those that kept every other writer out."""
    lock_wait_ms: float
    deadlocks: float
    wal_bytes: float
    database_bytes: float

    @classmethod
    def read(cls, url: str) -> Self:
        """So far, on a server that runs with `SETTINGS`."""
        counters = ", ".join(_COUNTERS[field.name] for field in fields(cls))
        query = f"SELECT {counters} FROM pg_stat_database WHERE datname = current_database()"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
            return cls(*map(float, connection.execute(query.encode()).fetchall()[0]))

    def since(self, earlier: Self) -> Self:
        return type(self)(**{name: now - vars(earlier)[name] for name, now in vars(self).items()})
