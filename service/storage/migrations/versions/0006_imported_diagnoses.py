"""Diagnoses imported in bulk, the reports made from them, and who has found a received case."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    imported = sa.Column("imported", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("report", imported)
    op.create_table(
        "imported_diagnosis",
        sa.Column("case_id", sa.String, sa.ForeignKey("scan_case.id"), primary_key=True),
        sa.Column("reading", sa.String, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("answer", sa.String),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("imported_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("is_sent", sa.Boolean, nullable=False),
    )
    op.create_table(
        "case_grant",
        sa.Column("case_id", sa.String, sa.ForeignKey("scan_case.id"), primary_key=True),
        sa.Column("account_id", sa.String, primary_key=True),
    )
