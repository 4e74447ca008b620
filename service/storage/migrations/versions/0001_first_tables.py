"""Accounts, cases, analyses and reports."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "account",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("password_hash", sa.String, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "login",
        sa.Column("token_hash", sa.String, primary_key=True),
        sa.Column("account_id", sa.String, sa.ForeignKey("account.id"), nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
    )
    op.create_table("setup_link", sa.Column("token_hash", sa.String, primary_key=True))
    op.create_table(
        "card",
        sa.Column("weights_sha256", sa.String, primary_key=True),
        sa.Column("card", sa.JSON, nullable=False),
    )
    op.create_table(
        "scan_case",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("code", sa.String, nullable=False, index=True),
        sa.Column("owner_id", sa.String, nullable=False, index=True),
        sa.Column("upload_id", sa.String, nullable=False, index=True),
        sa.Column("label", sa.String, nullable=False),
        sa.Column("answer_hidden", sa.Boolean, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "analysis",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("case_id", sa.String, sa.ForeignKey("scan_case.id"), nullable=False, index=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("space", sa.Integer),
        sa.Column("scan_id", sa.String, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("sequence", sa.String, nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("answer", sa.JSON, nullable=False),
    )
    op.create_table(
        "report",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "analysis_id", sa.String, sa.ForeignKey("analysis.id"), nullable=False, unique=True
        ),
        sa.Column("reporter_id", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("comment", sa.String, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("decided_by", sa.String, sa.ForeignKey("account.id")),
        sa.Column("decided_at", TIME),
        sqlite_autoincrement=True,
    )
