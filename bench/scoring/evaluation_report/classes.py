"""Each class against all the others: sensitivity, specificity and the predictive values."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from candidscan.bench.scoring.outcomes import Types, numbers
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.bench.scoring.statistics import Flags, mean
from candidscan.data.tables.table import column_name
from candidscan.data.vocabulary import Label

ANY_LESION = "any lesion"
CLASS_MEASURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}


class ClassResult(BaseModel, frozen=True):
    """A case without an answer is in none of the four counts.

    It counts against sensitivity or specificity, and is no part of a predictive value.
    """

    name: str
    cases: int
    """Those of this class in the reference."""
    tp: int
    fp: int
    fn: int
    tn: int
    sensitivity: Figure
    specificity: Figure
    ppv: Figure
    npv: Figure


def class_results(cases: pd.DataFrame, resamples: Resamples, *, typed: bool) -> list[ClassResult]:
    """Return a result for each class of the reference, and for a lesion of any class."""
    types, results = Types.of(cases), []
    if typed and types.labelled.any() and len(types.names) > 1:
        spelled = {column_name(label): label for label in cases.true_label.dropna()}
        answered = cases.label.notna().to_numpy()
        for name, truth, given in zip(types.names, types.truth.T, types.given.T, strict=True):
            denied = answered & ~given
            results.append(_result(spelled[name], types.labelled, truth, given, denied, resamples))
    true, found = numbers(cases, "true_finding"), numbers(cases, "finding")
    is_repeated = len(results) == 2 and Label.NONE in types.names
    if {0, 1} <= set(true) and np.isfinite(found).any() and not is_repeated:
        known = np.isfinite(true)
        results.append(_result(ANY_LESION, known, true == 1, found == 1, found == 0, resamples))
    return results


def _result(
    name: str, known: Flags, truth: Flags, given: Flags, denied: Flags, resamples: Resamples
) -> ClassResult:
    def share(hits: Flags, among: Flags) -> Figure:
        return resamples.draw(mean(hits, among & known)).figure(is_share=True)

    def count(flags: Flags) -> int:
        return int(np.count_nonzero(flags & known))

    return ClassResult(
        name=name,
        cases=count(truth),
        tp=count(truth & given),
        fp=count(~truth & given),
        fn=count(truth & denied),
        tn=count(~truth & denied),
        sensitivity=share(given, truth),
        specificity=share(denied, ~truth),
        ppv=share(truth, given),
        npv=share(~truth, denied),
    )
