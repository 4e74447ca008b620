"""Outside products, their software versions, and the objects that they sent."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "product",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("manufacturer", sa.String, nullable=False),
        sa.Column("device_model", sa.String, nullable=False),
        sa.Column("lesion_names", sa.JSON, nullable=False),
        sa.Column("registered_at", TIME, nullable=False),
        sa.Column("removed_at", TIME),
    )
    op.create_table(
        "product_version",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("product", sa.String, sa.ForeignKey("product.name"), nullable=False),
        sa.Column("first_seen_at", TIME, nullable=False),
    )
    op.create_table(
        "product_object",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("product", sa.String, sa.ForeignKey("product.name"), nullable=False),
        sa.Column("study_hash", sa.String, index=True),
        sa.Column("study_id", sa.String, index=True),
        sa.Column("series_hash", sa.String, nullable=False),
        sa.Column("instance_hash", sa.String, nullable=False),
        sa.Column("sender_id", sa.String),
        sa.Column("arrived_at", TIME, nullable=False),
        sa.Column("waits_until", TIME, index=True),
        sa.Column("problem", sa.String, nullable=False),
        sa.Column("statement", sa.JSON),
        sa.Column("scan_id", sa.String),
    )
