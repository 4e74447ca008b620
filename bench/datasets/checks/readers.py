"""Several readers' outlines and labels of one case: how far they agree, and their consensus."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from candidscan.bench.choices import Consensus
from candidscan.data.readers.masks import read_mask
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import READER_PREFIX, Case
from candidscan.data.vocabulary import Label

Mask = NDArray[np.bool_]
LABEL_PREFIX = "label_by_"
STAPLE_ROUNDS = 200
STAPLE_TOLERANCE = 1e-9


def reader_names(case: Case) -> list[str]:
    prefixes = (READER_PREFIX, LABEL_PREFIX)
    names = (
        name.removeprefix(each)
        for name in case.row.cells
        for each in prefixes
        if name.startswith(each)
    )
    return list(dict.fromkeys(names))


def reader_labels(case: Case) -> dict[str, str]:
    labels = {name: case.row.word(LABEL_PREFIX + name) for name in reader_names(case)}
    return {name: label for name, label in labels.items() if label}


def reader_masks(case: Case, scan: Scan) -> dict[str, Mask]:
    """Return each reader's outline, by the reader's name.

    A reader with neither a mask nor the label `none` has not outlined the case.
    """
    masks = {}
    for name in reader_names(case):
        if path := case.row.file(READER_PREFIX + name):
            masks[name] = read_mask(path, scan)
        elif READER_PREFIX + name in case.row.cells and reader_labels(case).get(name) == Label.NONE:
            masks[name] = np.zeros(scan.voxels.shape, bool)
    return masks


def pairwise_dice(masks: Mapping[str, Mask]) -> dict[tuple[str, str], float]:
    """Return the Dice of each pair of readers.

    Two readers who both outlined nothing have no Dice.
    """
    return {
        (first, second): float(2 * np.count_nonzero(masks[first] & masks[second]) / total)
        for first, second in combinations(masks, 2)
        if (total := np.count_nonzero(masks[first]) + np.count_nonzero(masks[second]))
    }


def majority_label(labels: Mapping[str, str]) -> str | None:
    """The label of more than half of the readers."""
    leading = Counter(labels.values()).most_common(1)
    return next((label for label, votes in leading if 2 * votes > len(labels)), None)


def consensus_mask(votes: Mask, method: Consensus) -> Mask:
    """Combine the readers' outlines into one.

    `votes` has a first axis of readers. A majority is more than half.
    """
    match method:
        case Consensus.UNION:
            return np.asarray(votes.any(axis=0))
        case Consensus.INTERSECTION:
            return np.asarray(votes.all(axis=0))
        case Consensus.MAJORITY:
            return np.asarray(2 * votes.sum(axis=0) > len(votes))
        case Consensus.STAPLE:
            return staple(votes) > 0.5


def staple(votes: Mask) -> NDArray[np.float64]:
    """Each voxel's probability of being lesion, by Warfield, Zou and Wells (IEEE TMI 23, 2004).

    It estimates each reader's sensitivity and specificity in turn with the truth.
    """
    if not votes.any() or votes.all():
        return np.asarray(votes.mean(axis=0))
    codes = sum(each.ravel().astype(np.int64) << bit for bit, each in enumerate(votes))
    kinds, kind_of, voxels = np.unique(codes, return_inverse=True, return_counts=True)
    marked = (kinds[:, None] >> np.arange(len(votes))) & 1
    prior, lesion = votes.mean(), marked.mean(axis=1)
    for _ in range(STAPLE_ROUNDS):
        inside, outside = voxels * lesion, voxels * (1 - lesion)
        sensitivity, false_rate = inside @ marked / inside.sum(), outside @ marked / outside.sum()
        if_lesion = prior * np.where(marked, sensitivity, 1 - sensitivity).prod(axis=1)
        if_not = (1 - prior) * np.where(marked, false_rate, 1 - false_rate).prod(axis=1)
        before, lesion = lesion, if_lesion / (if_lesion + if_not)
        if np.abs(lesion - before).max() < STAPLE_TOLERANCE:
            break
    return np.asarray(lesion[kind_of].reshape(votes.shape[1:]))
