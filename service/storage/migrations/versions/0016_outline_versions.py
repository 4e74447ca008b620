"""A series keeps each corrected outline with its author. A report's loops become its first."""

import uuid
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"
TIME = sa.DateTime(timezone=True)
REPORTS = """
    SELECT report.id AS report_id, report.case_id, analysis_id, scan_id, reporter_id AS author_id,
        coalesce(account.name, '') AS author, report.created_at, marks
    FROM report JOIN analysis ON analysis.id = analysis_id
    LEFT JOIN account ON account.id = reporter_id ORDER BY report.id
"""


def upgrade() -> None:
    case, analysis = sa.ForeignKey("scan_case.id"), sa.ForeignKey("analysis.id")
    table = op.create_table(
        "outline_version",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("case_id", sa.String, case, nullable=False, index=True),
        sa.Column("analysis_id", sa.String, analysis, nullable=False, index=True),
        sa.Column("scan_id", sa.String, nullable=False, index=True),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("number", "based_on")),
        *(sa.Column(n, sa.String, nullable=False) for n in ("author_id", "author", "source")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("by_reviewer", "withdrawn")),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("report_id", sa.Integer),
    )
    alike = {"based_on": 0, "source": "loops", "by_reviewer": False, "withdrawn": False}
    numbers: Counter[str] = Counter()
    reports = op.get_bind().execute(sa.text(REPORTS).columns(created_at=TIME, marks=sa.JSON))
    for row in map(dict, reports.mappings().all()):
        if (row.pop("marks") or {}).get("loops"):
            numbers[row["scan_id"]] += 1
            own = {"id": uuid.uuid4().hex, "number": numbers[row["scan_id"]]}
            op.execute(table.insert().values(row | own | alike))
