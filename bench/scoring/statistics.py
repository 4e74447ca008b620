"""Statistics under many weightings of the cases at once.

A report needs each one on a thousand resamples of hundreds of groups. scikit-learn takes one
weighting a call, which would need hours; the tests hold these to its results and to pycocotools'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.int64]
COCO_RECALLS = np.linspace(0, 1, 101)
CALIBRATION_BINS = 10


class Statistic(Protocol):
    @property
    def counted(self) -> Flags:
        """Which cases enter the statistic."""

    def __call__(self, rows: Rows, weights: Values) -> Values:
        """Compute the statistic for each row of `weights`, which has a column for each of `rows`.

        The result is NaN where it is undefined.
        """


def divide(top: ArrayLike, bottom: ArrayLike) -> Values:
    """Divide, giving NaN where `bottom` is 0."""
    return np.asarray(np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom)))


def mean_of_defined(values: Values) -> Values:
    """Average the values that are not NaN, along the last axis."""
    return divide(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


@dataclass(frozen=True, eq=False)
class FromSums:
    """A function of the totals of some per-case columns."""

    counted: Flags
    columns: Values
    combine: Callable[[Values], Values]
    per_case: Values | None = None
    """The values, where it is their plain mean and they are more than yes or no."""
    is_proportion: bool = False
    """Whether the two columns count each case's hits and trials."""

    def __call__(self, rows: Rows, weights: Values) -> Values:
        return self.combine(weights @ self.columns[rows])


def ratio(top: ArrayLike, bottom: ArrayLike) -> FromSums:
    """One total over another. Cases with NaN on top or nothing below do not count."""
    columns = np.column_stack(np.broadcast_arrays(top, bottom)).astype(float)
    counted = np.isfinite(columns).all(axis=1) & (columns[:, 1] > 0)
    hits, trials = columns[counted].T
    is_proportion = bool(np.all((hits % 1 == 0) & (hits >= 0) & (hits <= trials)))
    return FromSums(
        counted, columns, lambda sums: divide(sums[:, 0], sums[:, 1]), is_proportion=is_proportion
    )


def mean(values: ArrayLike, among: ArrayLike = True) -> FromSums:
    """The mean of one value for each case, over the cases in `among` where it is not NaN."""
    statistic = ratio(values, among)
    is_share = np.asarray(values).dtype == bool
    return replace(statistic, per_case=None if is_share else statistic.columns[:, 0])


def balanced_accuracy(truth: Flags, right: Flags) -> FromSums:
    """The mean recall of the classes present, which are the columns of `truth`; it needs two."""

    def combine(sums: Values) -> Values:
        found, present = np.split(sums, 2, axis=1)
        return np.where(
            (present > 0).sum(axis=1) > 1, mean_of_defined(divide(found, present)), np.nan
        )

    columns = np.hstack([truth & right[:, None], truth]).astype(float)
    return FromSums(np.asarray(truth.any(axis=1)), columns, combine)


def f1_score(truth: Flags, given: Flags, counted: Flags) -> FromSums:
    """The mean F1 of the classes present, which are the columns; it needs two."""

    def combine(sums: Values) -> Values:
        right, true, said = np.split(sums, 3, axis=1)
        each = np.where(true > 0, divide(2 * right, true + said), np.nan)
        return np.where((true > 0).sum(axis=1) > 1, mean_of_defined(each), np.nan)

    return FromSums(counted, np.hstack([truth & given, truth, given]).astype(float), combine)


def binary_f1(truth: Flags, found: Flags, counted: Flags) -> FromSums:
    """The F1 of the positive class. It needs cases of both kinds."""

    def combine(sums: Values) -> Values:
        hits, true, said, negatives = sums.T
        return np.where((true > 0) & (negatives > 0), divide(2 * hits, true + said), np.nan)

    return FromSums(counted, np.column_stack([truth & found, truth, found, ~truth]) * 1.0, combine)


def calibration_bin(confidence: Values) -> Rows:
    """The number of the tenth that each probability lies in."""
    edges = np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]
    return np.asarray(np.searchsorted(edges, np.nan_to_num(confidence)), np.int64)


def calibration_error(confidence: Values, right: Flags) -> FromSums:
    """ECE: |accuracy - confidence| in ten equal bins, weighted by size (Naeini et al., 2015)."""
    gaps = np.eye(CALIBRATION_BINS)[calibration_bin(confidence)] * (right - confidence)[:, None]
    return FromSums(
        np.isfinite(confidence),
        np.column_stack([gaps, np.ones(len(gaps))]),
        lambda sums: divide(np.abs(sums[:, :-1]).sum(axis=1), sums[:, -1]),
    )


@dataclass(frozen=True, eq=False)
class Auc:
    """Each column's class against the rest, averaged over the classes present. Ties count half."""

    counted: Flags
    truth: Flags
    scores: Values

    def __call__(self, rows: Rows, weights: Values) -> Values:
        areas = []
        for truth, scores in zip(self.truth[rows].T, self.scores[rows].T, strict=True):
            order = np.flatnonzero(~truth)[np.argsort(scores[~truth])]
            below = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
            beaten = sum(
                below[:, np.searchsorted(scores[order], scores[truth], side)] / 2
                for side in ("left", "right")
            )
            positives = weights[:, truth]
            pairs = positives.sum(axis=1) * below[:, -1]
            areas.append(divide((positives * beaten).sum(axis=1), pairs))
        return mean_of_defined(np.column_stack(areas))


@dataclass(frozen=True, eq=False)
class PrecisionArea:
    """Average precision of one score: the precision at each threshold, by the recall it adds."""

    counted: Flags
    truth: Flags
    scores: Values

    def __call__(self, rows: Rows, weights: Values) -> Values:
        order = np.argsort(-self.scores[rows])
        thresholds = np.diff(self.scores[rows][order], append=-np.inf) != 0
        ranked = weights[:, order]
        hits = (ranked * self.truth[rows][order]).cumsum(axis=1)[:, thresholds]
        kept = ranked.cumsum(axis=1)[:, thresholds]
        area = (np.diff(hits, prepend=0) * hits / np.maximum(kept, 1)).sum(axis=1)
        return np.where(kept[:, -1] > hits[:, -1], divide(area, hits[:, -1]), np.nan)


@dataclass(frozen=True, eq=False)
class Detections:
    """Every found box, in the order of falling score."""

    case: Rows
    hit: Flags
    kind: Rows
    score: Values


@dataclass(frozen=True, eq=False)
class AveragePrecision:
    """As COCO: the best precision at or past each of 101 recalls, averaged over lesion classes."""

    counted: Flags
    lesions: Values
    """The true ones, by case and class."""
    detections: Detections

    def __call__(self, rows: Rows, weights: Values) -> Values:
        found, by_class = self.detections, []
        inside = np.isin(found.case, rows)
        for kind, totals in enumerate((weights @ self.lesions[rows]).T):
            own = inside & (found.kind == kind)
            each = weights[:, np.searchsorted(rows, found.case[own])]
            hits = (each * found.hit[own]).cumsum(axis=1)
            precision = hits / np.maximum(each.cumsum(axis=1), 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            recall = hits / np.maximum(totals, 1)[:, None]
            reached = np.diff(np.searchsorted(COCO_RECALLS, recall, "right"), prepend=0)
            area = (envelope * reached).sum(axis=1) / len(COCO_RECALLS)
            by_class.append(np.where(totals > 0, area, np.nan))
        return mean_of_defined(np.column_stack(by_class))


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """One point of an FROC curve: the recall at the lowest threshold within the allowance."""

    counted: Flags
    lesions: Values
    detections: Detections
    false_positives_per_scan: float

    def __call__(self, rows: Rows, weights: Values) -> Values:
        found = self.detections
        own = np.isin(found.case, rows)
        each, hit = weights[:, np.searchsorted(rows, found.case[own])], found.hit[own]
        allowed = self.false_positives_per_scan * weights.sum(axis=1, keepdims=True)
        # No threshold can part boxes with equal scores.
        can_stop = np.diff(found.score[own], append=-np.inf) != 0
        usable = ((each * ~hit).cumsum(axis=1) <= allowed) & can_stop
        hits = np.max((each * hit).cumsum(axis=1), axis=1, where=usable, initial=0)
        return divide(hits, weights @ self.lesions[rows])
