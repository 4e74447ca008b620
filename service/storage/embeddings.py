"""The gate's embeddings as they are stored, and the nearest cluster to each."""

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session, select

from candidscan.service.storage.review_tables import Cluster
from candidscan.service.vocabulary import UNKNOWN

Vectors = NDArray[np.float32]
STORED_AS = "<f2"


def packed(vector: Vectors) -> bytes:
    """Return an embedding as it is stored."""
    return vector.astype(STORED_AS).tobytes()


def unpacked(vectors: list[bytes]) -> Vectors:
    """Return stored embeddings as the rows of one array."""
    return np.frombuffer(b"".join(vectors), STORED_AS).reshape(len(vectors), -1).astype(np.float32)


def clusters_of(session: Session, gate: str) -> list[Cluster]:
    """Return the clusters of the gate with this weights hash."""
    return list(session.exec(select(Cluster).where(Cluster.gate == gate)))


def nearest(vectors: Vectors, clusters: list[Cluster]) -> list[str]:
    """Return the name of the nearest cluster to each row."""
    centres = unpacked([cluster.centre for cluster in clusters])
    return [clusters[index].name for index in (vectors @ centres.T).argmax(axis=1)]


def cluster_of(session: Session, vector: Vectors, gate: str) -> str:
    """Return the name of the gate's nearest cluster, or `UNKNOWN` if it has none yet."""
    clusters = clusters_of(session, gate)
    return nearest(vector[None], clusters)[0] if clusters else UNKNOWN
