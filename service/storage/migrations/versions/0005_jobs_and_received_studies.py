"""Jobs, workers and received studies, and the hashes by which a case is found."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    for name in ("reference_hash", "accession_hash"):
        op.add_column("scan_case", sa.Column(name, sa.String))
        op.create_index(f"ix_scan_case_{name}", "scan_case", [name])
    op.create_table(
        "job",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("line", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False, index=True),
        sa.Column("study_id", sa.String, index=True),
        sa.Column("state", sa.String, nullable=False, index=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("finished_at", TIME),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("is_queued", sa.Boolean, nullable=False),
        sa.Column("worker_id", sa.String),
        sa.Column("attempt", sa.String),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("retries", sa.Integer, nullable=False),
        sa.Column("problem", sa.String, nullable=False),
        sa.Column("has_files", sa.Boolean, nullable=False),
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("slices_done", sa.Integer, nullable=False),
        sa.Column("slices", sa.Integer, nullable=False),
        sa.Column("first_analysis_id", sa.String),
    )
    op.create_table(
        "worker",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("seen_at", TIME, nullable=False),
    )
    op.create_table(
        "received_study",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("study_hash", sa.String, unique=True),
        sa.Column("accession_hash", sa.String, index=True),
        sa.Column("reference_hash", sa.String, index=True),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("received_at", TIME, nullable=False, index=True),
        sa.Column("last_image_at", TIME, nullable=False),
        sa.Column("finished_at", TIME),
        sa.Column("delivered_at", TIME),
        sa.Column("outcome", sa.String),
        sa.Column("reasons", sa.JSON, nullable=False),
        sa.Column("case_id", sa.String, index=True),
        sa.Column("finding", sa.Boolean),
        sa.Column("label", sa.String),
        sa.Column("verdict", sa.String),
        sa.Column("model", sa.String),
        sa.Column("scanner", sa.String, nullable=False),
        sa.Column("age_years", sa.Integer),
        sa.Column("sex", sa.String),
    )
    op.create_table(
        "received_series",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "study_id", sa.String, sa.ForeignKey("received_study.id"), nullable=False, index=True
        ),
        sa.Column("series_hash", sa.String, nullable=False),
        sa.Column("image_hashes", sa.JSON, nullable=False),
        sa.Column("frame_hashes", sa.JSON, nullable=False),
    )
