"""A deleted case leaves an anonymous count of its answers, and of what reviewers found."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

TEXTS = (
    *("case_id", "scanner", "model", "verdict", "sequence", "lesion_size"),
    *("plane", "vendor", "file_kind", "gate", "cluster"),
)
FLAGS = ("received", "is_shadow", "auditable", "consent_withdrawn", "other_kind")


def upgrade() -> None:
    op.create_table(
        "deleted_result",
        sa.Column("result_id", sa.String, primary_key=True),
        sa.Column("study", sa.String, nullable=False, index=True),
        sa.Column("audit_draw", sa.Float, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("analysed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("label", sa.String),
        *(sa.Column(name, sa.String, nullable=False) for name in TEXTS),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in FLAGS),
    )
    result = sa.ForeignKey("deleted_result.result_id")
    op.create_table(
        "deleted_review",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("result_id", sa.String, result, nullable=False, index=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("true_label", sa.String),
        sa.Column("status", sa.String),
        sa.Column("of_unmarked_series", sa.Boolean, nullable=False),
    )
