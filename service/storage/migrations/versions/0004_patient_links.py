"""The link from a case to a patient's pseudonym. Earlier cases have none."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "patient_link",
        sa.Column("case_id", sa.String, sa.ForeignKey("scan_case.id"), primary_key=True),
        sa.Column("patient", sa.String, nullable=False),
        sa.Column("shifted_date", sa.Date),
    )
