"""Scans that look alike, by the gate's embedding. Each gate has clusters of its own."""

import math

import numpy as np
from sqlalchemy import bindparam
from sqlmodel import Session, col, func, or_, select, update

from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.embeddings import Vectors, clusters_of, nearest, packed, unpacked
from candidscan.service.storage.review_tables import Cluster, Embedding, Profile, Report
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import REVIEWABLE, Role

FITTED_ON = 5000
BLOCK = 5000
# A centre outlives its scans, so it must be the mean of several.
SMALLEST_CLUSTER = 10


class Clusters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def grow(self) -> int:
        """Add clusters as uploads accumulate. Old ones keep their centre, so names stay true.

        Reports play no part, so testing the clusters against them is fair. Returns how many.
        """
        sizes = select(Profile.gate, func.count()).where(Profile.counted).group_by(Profile.gate)
        with self._database.session() as session:
            gates = session.exec(sizes).all()
        return sum(self._grow(gate, round(math.sqrt(scans) / 3)) for gate, scans in gates)

    def is_closed(self, name: str, gate: str) -> bool:
        """Whether a cluster is another gate's, so that no upload through this one can join it."""
        with self._database.session() as session:
            cluster = session.get(Cluster, name)
        return cluster is not None and cluster.gate != gate

    def _grow(self, gate: str, wanted: int) -> int:
        counted = select(Embedding.vector).join(Profile, _SAME)
        counted = counted.where(Profile.counted, Embedding.gate == gate)
        with self._database.session() as session:
            clusters = clusters_of(session, gate)
            if wanted < max(2, 1.25 * len(clusters)):
                return 0
            drawn = session.exec(counted.order_by(col(Profile.lot)).limit(FITTED_ON)).all()
        if len(drawn) < wanted * SMALLEST_CLUSTER:
            return 0
        if not (new := _new_centres(unpacked(list(drawn)), clusters, wanted)):
            return 0
        with self._database.writing() as session:
            if len(clusters_of(session, gate)) != len(clusters):
                return 0  # another process got there first
            # Numbers run on across gates, so that no name or caveat passes to another cluster.
            taken = session.exec(select(func.count()).select_from(Cluster)).one()
            for number, centre in enumerate(new, start=taken + 1):
                clusters.append(Cluster(name=f"look {number}", centre=packed(centre), gate=gate))
                session.add(clusters[-1])
            _assign(session, clusters)
        return len(new)

    def similar(self, reviewer: User, analysis_id: str, count: int) -> list[tuple[str, float]]:
        """Among the same gate's scans that a reviewer may see: IDs, and cosine similarity."""
        reviewer.require(Role.REVIEWER)
        reported = col(Profile.analysis_id).in_(select(Report.analysis_id))
        with self._database.session() as session:
            if (own := session.get(Embedding, analysis_id)) is None:
                return []
            others = (
                select(Embedding.analysis_id, Embedding.vector)
                .join(Profile, _SAME)
                .join(StoredCase, col(StoredCase.id) == Profile.case_id)
                .where(
                    or_(col(StoredCase.consent).in_(REVIEWABLE) & col(Profile.counted), reported)
                )
                .where(Embedding.gate == own.gate)
                .where(Profile.fingerprint != session.get_one(Profile, analysis_id).fingerprint)
            )
            best: list[tuple[str, float]] = []
            for rows in session.exec(others.execution_options(yield_per=BLOCK)).partitions():
                scores = unpacked([row[1] for row in rows]) @ unpacked([own.vector])[0]
                best += [(rows[i][0], float(scores[i])) for i in np.argsort(-scores)[:count]]
        return sorted(best, key=lambda found: -found[1])[:count]


_SAME = col(Profile.analysis_id) == Embedding.analysis_id


def _new_centres(vectors: Vectors, old: list[Cluster], wanted: int) -> list[Vectors]:
    """Of a fresh k-means, the centres least like the old ones."""
    from sklearn.cluster import KMeans  # slow to import, and rarely needed

    fitted = KMeans(wanted, n_init=3, random_state=0).fit(vectors)
    centres = fitted.cluster_centers_[
        np.bincount(fitted.labels_, minlength=wanted) >= SMALLEST_CLUSTER
    ]
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    if old:
        centres = centres[np.argsort((centres @ unpacked([c.centre for c in old]).T).max(axis=1))]
    return list(centres[: max(len(centres) - len(old), 0)])


def _assign(session: Session, clusters: list[Cluster]) -> None:
    move = (
        update(Profile)
        .where(col(Profile.analysis_id) == bindparam("own"))
        .values(cluster=bindparam("to"))
    )
    every = select(Embedding.analysis_id, Embedding.vector, Profile.cluster).join(Profile, _SAME)
    every = every.where(Embedding.gate == clusters[0].gate)
    moves = []
    for rows in session.exec(every.execution_options(yield_per=BLOCK)).partitions():
        names = nearest(unpacked([row[1] for row in rows]), clusters)
        moves += [
            {"own": row[0], "to": to} for row, to in zip(rows, names, strict=True) if to != row[2]
        ]
    if moves:
        session.connection().execute(move, moves)
