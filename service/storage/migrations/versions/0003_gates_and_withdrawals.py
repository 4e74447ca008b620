"""Each embedding's gate, withdrawn reports, the risk of an error, and what users last chose."""

from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BLOCK = 2000
ANALYSIS = sa.table("analysis", sa.column("id"), sa.column("answer", sa.JSON))
PROFILE = sa.table("profile", sa.column("analysis_id"), sa.column("cluster"), sa.column("gate"))
EMBEDDING = sa.table("embedding", sa.column("analysis_id"), sa.column("gate"))
CLUSTER = sa.table("cluster", sa.column("name"), sa.column("gate"))


def upgrade() -> None:
    _add_columns()
    op.create_table(
        "upload_preference",
        sa.Column("owner_id", sa.String, primary_key=True),
        sa.Column("consent", sa.String, nullable=False),
        sa.Column("read_first", sa.Boolean, nullable=False),
        sa.Column("problems", sa.JSON),
    )
    _name_gates_of_analyses(op.get_bind())
    _name_gates_of_clusters(op.get_bind())


def _add_columns() -> None:
    def flag(name: str) -> sa.Column[Any]:
        return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())

    for table in ("profile", "embedding", "cluster"):
        op.add_column(table, sa.Column("gate", sa.String, nullable=False, server_default=""))
    op.add_column("scan_case", sa.Column("problems", sa.JSON))
    op.add_column("analysis", sa.Column("wanted", sa.JSON))
    op.add_column("profile", sa.Column("error_risk", sa.Float))
    op.add_column("profile", sa.Column("withdrawn_label", sa.String))
    for name in ("other_kind", "consent_withdrawn", "report_withdrawn"):
        op.add_column("profile", flag(name))


def _name_gates_of_analyses(connection: sa.Connection) -> None:
    """The gate is the first model that an answer names."""
    answers = connection.execute(sa.select(ANALYSIS).execution_options(yield_per=BLOCK))
    gates = [{"own": own, "sha256": said["models"][0]["weights_sha256"]} for own, said in answers]
    for table in (PROFILE, EMBEDDING) if gates else ():
        this = table.update().where(table.c.analysis_id == sa.bindparam("own"))
        connection.execute(this.values(gate=sa.bindparam("sha256")), gates)


def _name_gates_of_clusters(connection: sa.Connection) -> None:
    """That of most of its scans. Scans of another gate were put there in error, and leave it."""
    members: dict[str, Counter[str]] = defaultdict(Counter)
    for cluster, gate in connection.execute(sa.select(PROFILE.c.cluster, PROFILE.c.gate)):
        members[cluster][gate] += 1
    for name in connection.scalars(sa.select(CLUSTER.c.name)).all():
        for gate, _ in members[name].most_common(1):
            connection.execute(CLUSTER.update().where(CLUSTER.c.name == name).values(gate=gate))
            strays = (PROFILE.c.cluster == name, PROFILE.c.gate != gate)
            connection.execute(PROFILE.update().where(*strays).values(cluster="unknown"))
