"""A job is queued as it is written, and can be about a stored case.

Jobs that wait at the upgrade are queued by the first worker that starts.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    with op.batch_alter_table("job") as job:
        job.alter_column("line", new_column_name="queue")
        job.drop_column("is_queued")
        job.add_column(sa.Column("subject", sa.String))
    op.create_index("ix_job_subject", "job", ["subject"])
