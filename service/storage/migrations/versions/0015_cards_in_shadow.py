"""A stored card says whether its model has only ever run in shadow."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    column = sa.Column("only_in_shadow", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("card", column)
