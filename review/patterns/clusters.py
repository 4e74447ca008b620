"""Scans that look alike, by the gate's embedding. Each gate has clusters of its own."""

import heapq
import math

import numpy as np
from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select, update

from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.embeddings import Vectors, clusters_of, nearest, packed, unpacked
from candidscan.service.storage.review_tables import (
    Cluster,
    Embedding,
    Report,
    SeriesProfile,
    StudyProfile,
)
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import REVIEWABLE, Role

FITTED_ON = 5000
BLOCK = 5000
# A centre outlives its scans, so it must be the mean of several.
SMALLEST_CLUSTER = 10


class Clusters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def grow(self) -> int:
        """Add clusters as studies accumulate. Old ones keep their centre, so names stay true.

        Reports play no part, so testing the clusters against them is fair. Returns how many.
        """
        sizes = select(StudyProfile.gate, func.count(col(StudyProfile.study).distinct()))
        sizes = sizes.group_by(StudyProfile.gate)
        with self._database.session() as session:
            gates = session.exec(sizes).all()
        return sum(self._grow(gate, round(math.sqrt(scans) / 3)) for gate, scans in gates)

    def is_closed(self, name: str, gate: str) -> bool:
        """Return whether a cluster is another gate's, so that no new study can join it."""
        with self._database.session() as session:
            cluster = session.get(Cluster, name)
        return cluster is not None and cluster.gate != gate

    def _grow(self, gate: str, wanted: int) -> int:
        one_each = select(func.min(StudyProfile.analysis_id)).where(StudyProfile.gate == gate)
        is_chosen = col(Embedding.analysis_id).in_(one_each.group_by(StudyProfile.study))
        vectors = select(Embedding.vector).where(is_chosen).order_by(Embedding.analysis_id)
        with self._database.session() as session:
            clusters = clusters_of(session, gate)
            if wanted < max(2, 1.25 * len(clusters)):
                return 0
            drawn = session.exec(vectors.limit(FITTED_ON)).all()
        if len(drawn) < wanted * SMALLEST_CLUSTER:
            return 0
        new = _new_centres(unpacked(list(drawn)), clusters, wanted)
        if not new:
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
        """Return the analysis IDs of the most similar scans, each with its cosine similarity.

        They went through the same gate, and a reviewer may see them. A repeat is listed once.
        """
        reviewer.require(Role.REVIEWER)
        scan, case = col(Embedding.analysis_id), col(StoredCase.id)
        wholly_reported = case.in_(select(Report.case_id).where(~col(Report.series_only)))
        is_shared = col(StoredCase.consent).in_(REVIEWABLE) | wholly_reported
        is_main = scan.in_(select(StudyProfile.analysis_id))
        with self._database.session() as session:
            own = session.get(Embedding, analysis_id)
            if own is None:
                return []
            others = (
                select(scan, Embedding.vector, SeriesProfile.fingerprint)
                .join(SeriesProfile, scan == SeriesProfile.analysis_id)
                .join(StoredAnalysis, scan == StoredAnalysis.id)
                .join(StoredCase)
                .where((is_shared & is_main) | scan.in_(select(Report.analysis_id)))
                .where(Embedding.gate == own.gate)
            )
            found: dict[str, tuple[str, float]] = {}
            for rows in session.exec(others.execution_options(yield_per=BLOCK)).partitions():
                scores = unpacked([row[1] for row in rows]) @ unpacked([own.vector])[0]
                found |= {r[2]: (r[0], s) for r, s in zip(rows, scores.tolist(), strict=True)}
            found.pop(session.get_one(SeriesProfile, analysis_id).fingerprint, None)
        return heapq.nlargest(count, found.values(), key=lambda each: each[1])


def _new_centres(vectors: Vectors, old: list[Cluster], wanted: int) -> list[Vectors]:
    """Return the centres of a fresh k-means that are least like the old ones."""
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
        update(StudyProfile)
        .where(col(StudyProfile.analysis_id) == bindparam("own"))
        .values(cluster=bindparam("to"))
    )
    every = select(Embedding.analysis_id, Embedding.vector, StudyProfile.cluster)
    every = every.join(StudyProfile, col(StudyProfile.analysis_id) == Embedding.analysis_id)
    every = every.where(Embedding.gate == clusters[0].gate)
    moves = []
    for rows in session.exec(every.execution_options(yield_per=BLOCK)).partitions():
        names = nearest(unpacked([row[1] for row in rows]), clusters)
        moves += [
            {"own": row[0], "to": to} for row, to in zip(rows, names, strict=True) if to != row[2]
        ]
    if moves:
        session.connection().execute(move, moves)
