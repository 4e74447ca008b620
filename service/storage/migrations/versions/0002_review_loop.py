"""Roles, consent, triage, blind reads and statistics. Earlier cases stay private."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)


def _needed(name: str, kind: Any = sa.String, *more: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, nullable=False, **options)


def _key(name: str, *more: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.String, *more, primary_key=True)


def upgrade() -> None:
    _add_columns()
    _add_tables_of_people()
    _add_tables_of_scans()


def _add_columns() -> None:
    added: dict[str, list[sa.Column[Any]]] = {
        "account": [
            _needed("active", sa.Boolean, server_default=sa.true()),
            sa.Column("identity", sa.String),
        ],
        "login": [sa.Column("created_at", TIME), sa.Column("token_name", sa.String)],
        "scan_case": [
            _needed("consent", server_default="private"),
            _needed("arriving", sa.Boolean, server_default=sa.false()),
        ],
        "report": [
            *(sa.Column(name, sa.String) for name in ("stated_label", "basis", "assignee_id")),
            *(sa.Column(name, sa.String) for name in ("true_label", "proposed")),
            sa.Column("marks", sa.JSON),
            _needed("priority", server_default="normal"),
            _needed("unread", sa.Boolean, server_default=sa.true()),
            _needed("reply", server_default=""),
            _needed("independent", sa.Boolean, server_default=sa.false()),
            _needed("version", sa.Integer, server_default="0"),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    op.create_index("ix_account_identity", "account", ["identity"], unique=True)
    op.execute("UPDATE report SET unread = false WHERE status <> 'open'")


def _add_tables_of_people() -> None:
    op.create_table(
        "link",
        _key("token_hash"),
        sa.Column("role", sa.String),
        sa.Column("account_id", sa.String, sa.ForeignKey("account.id")),
        _needed("expires_at", TIME),
    )
    op.create_table(
        "attempt",
        _key("id"),
        _needed("name_hash", index=True),
        _needed("address_hash", index=True),
        _needed("at", TIME),
    )
    op.create_table(
        "event",
        sa.Column("id", sa.Integer, primary_key=True),
        _needed("at", TIME),
        _needed("actor_id", index=True),
        *map(_needed, ("actor", "action", "subject")),
        sa.Column("analysis_id", sa.String, index=True),
    )
    op.create_table("setting", _key("name"), _needed("value", sa.JSON))


def _add_tables_of_scans() -> None:
    op.create_table(
        "read",
        _key("id"),
        _needed("analysis_id", sa.String, sa.ForeignKey("analysis.id")),
        _needed("purpose"),
        _needed("reader_id", sa.String, sa.ForeignKey("account.id")),
        sa.Column("label", sa.String),
        _needed("created_at", TIME),
        sa.UniqueConstraint("analysis_id", "purpose"),
    )
    op.create_table(
        "profile",
        _key("analysis_id", sa.ForeignKey("analysis.id")),
        *(_needed(name, index=True) for name in ("case_id", "owner_id", "fingerprint")),
        _needed("created_at", TIME),
        _needed("week", sa.Integer),
        *map(_needed, ("sequence", "plane", "vendor", "file_kind", "lesion_size", "verdict")),
        *map(_needed, ("model", "cluster", "ood_band")),
        *(sa.Column(name, sa.String) for name in ("label", "set_part")),
        _needed("lot", sa.Float),
        *(_needed(name, sa.Boolean) for name in ("auditable", "counted", "leads_case", "agreed")),
    )
    op.create_table(
        "embedding",
        _key("analysis_id", sa.ForeignKey("analysis.id")),
        _needed("vector", sa.LargeBinary),
    )
    op.create_table("cluster", _key("name"), _needed("centre", sa.LargeBinary))
    op.create_table("pattern", _key("factor"), _key("value"), _needed("name"), _needed("caveat"))
    op.create_table("set_member", _key("scan_id"), _key("folder"), _needed("withdrawn", sa.Boolean))
    op.create_table("leftover", _key("scan_id"), _needed("due_at", TIME))
