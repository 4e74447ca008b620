"""A study's job knows its series, and the images that the site could not store."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("job", sa.Column("series_hashes", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("job", sa.Column("lacking", sa.JSON, nullable=False, server_default="{}"))
