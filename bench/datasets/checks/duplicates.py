"""Finding copies among many cases: keypoints vote for candidates, and an overlay decides."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from candidscan.bench.datasets.checks.fingerprints import FEWEST_INLIERS, Fingerprint, similarity
from candidscan.bench.running.jobs import Track, untracked
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import read_table, require_cells
from candidscan.inference.networks.normalize import slices_with_signal

COLUMNS = ("case_a", "case_b", "similarity", "patient_a", "patient_b", "dataset_a", "dataset_b")
# On training patients, strangers stayed under 0.4, and a patient's other slices mostly under 0.8.
COPY_FROM = 0.8
MOST_SLICES = 48
INDEX_DIMENSIONS = 32
NEIGHBOURS = 6
FEWEST_VOTES = 3
CANDIDATES = 6


@dataclass(frozen=True)
class Pair:
    first: Case
    second: Case
    similarity: float

    @property
    def cells(self) -> dict[str, object]:
        first, second = self.first, self.second
        values = (first.case_id, second.case_id, round(self.similarity, 4))
        owners = (first.patient_id, second.patient_id, first.dataset, second.dataset)
        return dict(zip(COLUMNS, values + owners, strict=True))


def find_duplicates(
    cases: Sequence[Case], *, track: Track = untracked
) -> tuple[list[Pair], list[UnreadableError]]:
    """The pairs, most alike first, and what was unreadable. Volumes pair by their best slices."""
    prints: list[Fingerprint] = []
    owners, errors = [], []
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for number, read in enumerate(track(threads.map(_read, cases), "Reading", len(cases))):
            if isinstance(read, UnreadableError):
                errors.append(read)
            else:
                prints += read
                owners += [number] * len(read)
        candidates = _candidates(prints, np.array(owners))
        compared = threads.map(
            lambda pair: similarity(prints[pair[0]], prints[pair[1]]), candidates
        )
        scores = dict(zip(candidates, track(compared, "Comparing", len(candidates)), strict=True))
    best: dict[tuple[int, int], float] = defaultdict(float)
    for (first, second), score in (scores | dict.fromkeys(_identical(prints), 1.0)).items():
        if score >= COPY_FROM and owners[first] != owners[second]:
            best[owners[first], owners[second]] = max(best[owners[first], owners[second]], score)
    pairs = [Pair(cases[first], cases[second], score) for (first, second), score in best.items()]
    return sorted(pairs, key=lambda pair: -pair.similarity), errors


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """The case_ids of each pair in a table that `audit duplicates` wrote."""
    rows = read_table(path, COLUMNS[:2])
    require_cells(rows, *COLUMNS[:2])
    return [(row.text("case_a"), row.text("case_b")) for row in rows]


def _read(case: Case) -> list[Fingerprint] | UnreadableError:
    try:
        voxels = read_one(case.image).voxels
    except UnreadableError as error:
        return error
    usable = slices_with_signal(voxels)
    chosen = np.linspace(0, len(usable) - 1, min(len(usable), MOST_SLICES)).round().astype(int)
    return [found for each in chosen if (found := Fingerprint.of(voxels[usable[each]]))]


def _identical(prints: Sequence[Fingerprint]) -> Iterator[tuple[int, int]]:
    alike = defaultdict(list)
    for number, each in enumerate(prints):
        alike[each.pixel_hash].append(number)
    return (pair for numbers in alike.values() for pair in combinations(numbers, 2))


def _candidates(prints: Sequence[Fingerprint], owners: NDArray[np.int64]) -> list[tuple[int, int]]:
    """For each slice, the slices of other cases in which most of its keypoints find neighbours."""
    usable = [number for number, each in enumerate(prints) if len(each.points) >= FEWEST_INLIERS]
    if len(usable) <= 2 * CANDIDATES:
        return [(a, b) for a, b in combinations(usable, 2) if owners[a] != owners[b]]
    sample = np.vstack([prints[number].unhanded for number in usable[:: 1 + len(usable) // 500]])
    projection = PCA(INDEX_DIMENSIONS, svd_solver="covariance_eigh").fit(sample).components_.T
    keys = np.vstack([prints[number].unhanded @ projection for number in usable])
    counts = [len(prints[number].points) for number in usable]
    slice_of = np.repeat(usable, counts)
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(keys, {"algorithm": 1, "trees": 4})  # a forest of k-d trees
    found = index.knnSearch(keys, NEIGHBOURS, params={"checks": 48})[0].astype(int)
    pairs = set()
    for number, near in zip(usable, np.split(slice_of[found], np.cumsum(counts)[:-1]), strict=True):
        others, votes = np.unique(near[owners[near] != owners[number]], return_counts=True)
        leading = np.argsort(-votes, kind="stable")[:CANDIDATES]
        for other in others[leading][votes[leading] >= FEWEST_VOTES].tolist():
            pairs.add((min(number, other), max(number, other)))
    return sorted(pairs)
