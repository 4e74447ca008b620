"""Reports, reads, confirmations and diagnoses belong to a study, and setting changes are fields.

No earlier case has a result yet. When it is given one, `profiles.enter_result` fills `result_id`.
"""

import ast
import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

TIME = sa.DateTime(timezone=True)
TARGETS = {"case_id": "scan_case", "result_id": "result", "analysis_id": "analysis"}
EVENT = sa.table("event", sa.column("at", TIME), sa.column("action"), sa.column("subject"))


def _needed(name: str, kind: Any = sa.String, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _about_a_study() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.String, primary_key=True),
        *(
            sa.Column(
                name, sa.String, sa.ForeignKey(f"{to}.id"), nullable=name != "case_id", index=True
            )
            for name, to in TARGETS.items()
        ),
    ]


def upgrade() -> None:
    _move_reports_and_reads(op.get_bind())
    _move_diagnoses()
    _split_profiles()
    _store_setting_changes(op.get_bind())


def _move_reports_and_reads(connection: sa.Connection) -> None:
    op.add_column("report", sa.Column("lesion", sa.Integer))
    op.add_column("report", _needed("series_only", sa.Boolean, server_default=sa.true()))
    op.add_column("read", sa.Column("report_id", sa.Integer))
    op.create_index("ix_read_report_id", "read", ["report_id"])
    op.execute(
        "UPDATE read SET report_id = (SELECT id FROM report WHERE analysis_id = read.analysis_id) "
        "WHERE purpose <> 'audit'"
    )
    _attach_to_study("read")
    if connection.dialect.name != "sqlite":
        _attach_to_study("report")
        return
    # SQLite copies the table to alter it, and would forget the numbers of deleted reports.
    last = connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'report'"))
    _attach_to_study("report", sqlite_autoincrement=True)
    op.execute("DELETE FROM sqlite_sequence WHERE name = 'report'")
    op.execute(f"INSERT INTO sqlite_sequence VALUES ('report', {last or 0})")


def _attach_to_study(table: str, **options: Any) -> None:
    for name in ("case_id", "result_id"):
        op.add_column(table, sa.Column(name, sa.String))
    op.execute(
        f"UPDATE {table} SET case_id = "
        f"(SELECT case_id FROM analysis WHERE id = {table}.analysis_id)"
    )
    with op.batch_alter_table(table, table_kwargs=options) as batch:
        batch.drop_constraint(f"uq_{table}_analysis_id", type_="unique")
        batch.alter_column("analysis_id", nullable=True)
        batch.alter_column("case_id", nullable=False)
        for name in ("case_id", "result_id"):
            batch.create_foreign_key(f"fk_{table}_{name}", TARGETS[name], [name], ["id"])
        for name in TARGETS:
            batch.create_index(f"ix_{table}_{name}", [name])


def _move_diagnoses() -> None:
    with op.batch_alter_table("imported_diagnosis") as batch:
        batch.drop_column("answer")
        batch.drop_column("model")
        batch.add_column(sa.Column("result_id", sa.String))
        batch.create_foreign_key("fk_imported_diagnosis_result_id", "result", ["result_id"], ["id"])
        batch.create_index("ix_imported_diagnosis_result_id", ["result_id"])


def _split_profiles() -> None:
    """Each series had a draw of its own. A case takes the lowest, so a drawn one stays drawn."""
    op.create_table(
        "series_profile",
        sa.Column("analysis_id", sa.String, sa.ForeignKey("analysis.id"), primary_key=True),
        _needed("fingerprint", index=True),
        _needed("vendor"),
        sa.Column("finding", sa.Boolean),
        _needed("auditable", sa.Boolean),
        sa.Column("earlier_draw", sa.Float),
        sa.Column("set_part", sa.String),
    )
    op.create_table(
        "study_profile",
        sa.Column("result_id", sa.String, sa.ForeignKey("result.id"), primary_key=True),
        *(_needed(name, index=True) for name in ("case_id", "fingerprint", "study", "analysis_id")),
        _needed("audit_draw", sa.Float),
        *(_needed(name, sa.Boolean) for name in ("auditable", "other_kind")),
        _needed("analysed_at", TIME),
        *map(_needed, ("sequence", "lesion_size", "plane", "vendor", "file_kind")),
        *map(_needed, ("gate", "cluster", "ood_band")),
    )
    op.create_table("confirmation", *_about_a_study())
    op.create_table(
        "withdrawn_report",
        *_about_a_study(),
        sa.Column("true_label", sa.String),
        _needed("series_only", sa.Boolean),
    )
    op.execute(
        "INSERT INTO series_profile "
        "SELECT analysis_id, fingerprint, vendor, label <> 'none', auditable, "
        "min(CASE WHEN label IS NOT NULL THEN lot END) OVER (PARTITION BY case_id), set_part "
        "FROM profile"
    )
    about = "SELECT analysis_id, case_id, NULL, analysis_id"
    op.execute(f"INSERT INTO confirmation {about} FROM profile WHERE agreed")
    op.execute(
        f"INSERT INTO withdrawn_report {about}, withdrawn_label, true FROM profile "
        "WHERE report_withdrawn"
    )
    op.drop_table("profile")


def _store_setting_changes(connection: sa.Connection) -> None:
    """The audit log spelled each as "name: before to after"."""
    table = op.create_table(
        "setting_change",
        sa.Column("id", sa.String, primary_key=True),
        _needed("at", TIME),
        _needed("name"),
        *(_needed(name, sa.JSON) for name in ("before", "after")),
    )
    changes = []
    logged = sa.select(EVENT.c.at, EVENT.c.subject).where(EVENT.c.action == "changed a setting")
    for at, subject in connection.execute(logged):
        name, _, values = subject.partition(": ")
        before, _, after = values.partition(" to ")
        change = {"at": at, "name": name, "before": _value(before), "after": _value(after)}
        changes.append(change | {"id": uuid.uuid4().hex})
    op.bulk_insert(table, changes)


def _value(spelled: str) -> object:
    try:
        return ast.literal_eval(spelled)
    except (ValueError, SyntaxError):
        return spelled
