"""Fitting a bundle's thresholds, reliability and type probabilities, on validation patients."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize

from candidscan.bench.cards.regions import scored_regions
from candidscan.bench.cards.reliability import fit_lesion_risk, fit_reliability
from candidscan.bench.cards.thresholds import chosen_thresholds
from candidscan.bench.cards.validation import (
    TYPE_PREFIX,
    Kind,
    validation_answers,
    validation_cases,
)
from candidscan.bench.running.jobs import Track
from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence
from candidscan.inference.networks import probability
from candidscan.inference.networks.probability import COVERAGE, Scores, mass_before, tempered
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.reliability import CAUTION_FROM
from candidscan.models.bundle import VALIDATION_FILE, Bundle, write_card
from candidscan.models.card import FEWEST_PATIENTS, Regression

Types = NDArray[np.int64]
TEMPERATURES = (0.05, 20.0)
FITTED_ON = {
    (probability.TEMPERATURE, probability.SET_MASS): (Kind.SLICE,),
    (probability.SERIES_TEMPERATURE, probability.SERIES_SET_MASS): (Kind.SERIES, Kind.STACK),
}


def calibrate(bundles: Path, corpus: Path, track: Track) -> None:
    """Write the thresholds and the fits onto the tumour model's card.

    Raises `UnreadableError` on too few patients.
    """
    cases, pipeline = validation_cases(corpus), Pipeline(bundles)
    scored, bundle = scored_regions(pipeline, cases, track), pipeline.tumour.bundle
    thresholds = bundle.card.thresholds | chosen_thresholds(scored.slices)
    write_card(bundle.folder, bundle.card.model_copy(update={"thresholds": thresholds}))

    pipeline = Pipeline(bundles)
    answers = validation_answers(pipeline, cases, track)
    _calibrate_on(pipeline.tumour.bundle, answers, fit_lesion_risk(scored.regions), str(corpus))


def _calibrate_on(
    bundle: Bundle, answers: pd.DataFrame, lesion_risk: Regression | None, source: str
) -> None:
    thresholds = dict(bundle.card.thresholds)
    reliability, table = fit_reliability(answers) or (None, None)
    other = answers.get(TYPE_PREFIX + Label.TUMOUR, 0)
    # These are the answers that would get a probability.
    typed = answers[
        (answers.marked == 1)
        & answers.passes_input_check
        & answers.true_label.isin(TUMOUR_TYPES)
        & (answers.sequence == Sequence.T1C)
        & (other < thresholds[probability.OTHER_FROM])
    ]
    if reliability:
        reliability = reliability.model_copy(update={"lesion_risk": lesion_risk})
        typed = typed[typed.apply(reliability.error_risk.estimate, axis=1) < CAUTION_FROM]
    for names, kinds in FITTED_ON.items():
        own = typed[typed.kind.isin(kinds)]
        if own.patient_id.nunique() >= FEWEST_PATIENTS:
            thresholds |= dict(zip(names, _temperature_and_mass(own), strict=True))
    if probability.TEMPERATURE not in thresholds:
        raise UnreadableError(source, "too few validation patients got a type to calibrate on")
    if table is not None:
        table.to_csv(
            bundle.folder / VALIDATION_FILE, index=False, compression={"method": "gzip", "mtime": 0}
        )
    fitted = {"thresholds": thresholds, "reliability": reliability}
    write_card(bundle.folder, bundle.card.model_copy(update=fitted))


def _temperature_and_mass(typed: pd.DataFrame) -> tuple[float, float]:
    scores = typed[[TYPE_PREFIX + label for label in TUMOUR_TYPES]].to_numpy()
    truth = np.array([TUMOUR_TYPES.index(label) for label in typed.true_label])
    temperature = fit_temperature(scores, truth, typed.patient_id)
    mass = fit_set_mass(tempered(scores, temperature), truth, typed.patient_id)
    return round(temperature, 3), round(mass, 4)


def fit_temperature(scores: Scores, truth: Types, patients: pd.Series) -> float:
    """The targets are softened by the number of patients, as Platt (1999) does by that of cases.

    A few dozen patients who were all typed right are no ground for certainty. As under Jeffreys'
    prior, half a patient is added on each side of right and wrong.
    """
    count, kinds = patients.nunique(), scores.shape[1]
    targets = np.where(np.eye(kinds)[truth], count + 0.5, 0.5 / (kinds - 1)) / (count + 1)
    weights = _patient_weights(patients)

    def loss(temperature: float) -> float:
        return float(
            -weights @ (targets * np.log(tempered(scores, temperature).clip(1e-300))).sum(axis=1)
        )

    return float(optimize.minimize_scalar(loss, bounds=TEMPERATURES, method="bounded").x)


def fit_set_mass(probabilities: Scores, truth: Types, patients: pd.Series) -> float:
    """Hierarchical conformal prediction (Lee, Barber and Willett, 2023): patients are the units.

    It is never less than the coverage, so that an unsure answer always names its rivals.
    """
    needed = mass_before(probabilities)[np.arange(len(truth)), truth]
    weights = [*_patient_weights(patients), 1]  # the last one stands for the next patient
    quantile = np.quantile([*needed, 1], COVERAGE, weights=weights, method="inverted_cdf")
    return max(float(quantile), COVERAGE)


def _patient_weights(patients: pd.Series) -> Scores:
    return np.asarray(1 / patients.map(patients.value_counts()), float)
