"""Results and comparisons. Workers build the result of each earlier case, from its files."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "result",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("case_id", sa.String, sa.ForeignKey("scan_case.id"), nullable=False, index=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("cause", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("models", sa.JSON, nullable=False),
        sa.Column("analysis_ids", sa.JSON, nullable=False),
        sa.Column("finding", sa.Boolean),
        sa.Column("label", sa.String),
        sa.Column("verdict", sa.String, nullable=False),
        sa.Column("headline", sa.String, nullable=False),
        sa.Column("error_risk", sa.Float),
        sa.Column("answer_json", sa.JSON, nullable=False),
        sa.Column("registrations", sa.JSON, nullable=False),
        sa.Column("outlined", sa.JSON, nullable=False),
        sa.Column("lacks_series", sa.Boolean, nullable=False),
    )
    is_served = sa.text("status = 'served'")
    op.create_index(
        "ix_result_served",
        "result",
        ["case_id"],
        unique=True,
        sqlite_where=is_served,
        postgresql_where=is_served,
    )
    op.create_table(
        "comparison",
        sa.Column("earlier_id", sa.String, sa.ForeignKey("analysis.id"), primary_key=True),
        sa.Column("later_id", sa.String, sa.ForeignKey("analysis.id"), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("outcome", sa.JSON, nullable=False),
    )
