"""A received study knows what it still lacks, and a series how long its images are held."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("job", sa.Column("last_image_at", TIME))
    op.add_column(
        "received_study", sa.Column("awaited", sa.JSON, nullable=False, server_default="{}")
    )
    op.add_column("received_series", sa.Column("held_until", TIME))
    op.create_index("ix_received_series_held_until", "received_series", ["held_until"])
