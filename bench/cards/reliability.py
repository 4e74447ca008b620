"""Fitting the error risks and the expected Dice, with whole sources left out in turn."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import StandardScaler

from candidscan.bench.cards.validation import Kind
from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS, Regression, Reliability

Values = NDArray[np.float64]
RISK_SIGNS = (
    *("marked", "score_against", "logit_against", "mirror_gap", "neighbours_agree"),
    *("log_area", "log_slices", "novelty"),
)
DICE_SIGNS = (
    *("soft_dice", "logit_against", "neighbours_agree", "log_area", "log_slices"),
    *("flair", "plain_t1", "novelty"),
)
LESION_SIGNS = ("logit_score", "logit_lasting", "log_area", "log_slices", "behind_strongest")
DOUBTS = ("score_against", "logit_against", "mirror_gap", "novelty", "behind_strongest")
"""More of these must never make an answer look better, whatever a small sample suggests."""
INVERSE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)


def fit_reliability(answers: pd.DataFrame) -> tuple[Reliability, pd.DataFrame] | None:
    """From `validation_answers`. None if they hold too few sources or errors to fit on.

    The table gives each answer the estimates of fits that never saw its source. Scans with and
    without a tumour weigh the same, so the risk is that of a site where half have one.
    """
    answers = answers[answers.kind != Kind.STACK].reset_index(drop=True)
    has_tumour = answers.true_label != Label.NONE
    answers = answers.assign(wrong=(has_tumour != (answers.marked == 1)).astype(int))
    outlined = answers[(answers.marked == 1) & answers.dice.notna()]
    erring = answers[answers.wrong == 1]
    sources = min(erring.dataset.nunique(), outlined.dataset.nunique())
    if sources < 2 or erring.patient_id.nunique() < FEWEST_PATIENTS:
        return None
    weights = _weights(answers)
    weights /= weights.groupby(has_tumour).transform("sum")
    error_risk, risks = _fit(answers, RISK_SIGNS, answers.wrong, weights)
    shortfall, missed = _fit(outlined, DICE_SIGNS, 1 - outlined.dice, _weights(outlined))
    opposite = {name: -weight for name, weight in shortfall.weights.items()}
    expected_dice, dices = Regression(intercept=-shortfall.intercept, weights=opposite), 1 - missed
    kept = ["case_id", "patient_id", "dataset", "kind", "true_label", "wrong", "dice"]
    table = answers[kept].assign(error_risk=risks, expected_dice=dices)
    return Reliability(error_risk=error_risk, expected_dice=expected_dice), table.round(4)


def fit_lesion_risk(regions: pd.DataFrame) -> Regression | None:
    """From the `regions` of `scored_regions`. None if too few patients have a false one."""
    false = regions[regions.is_false] if len(regions) else None
    if false is None or false.patient_id.nunique() < FEWEST_PATIENTS or false.dataset.nunique() < 2:
        return None
    # A patient counts by the square root of their number of regions.
    weights = regions.groupby("patient_id").score.transform("size") ** -0.5
    return _fit(regions, LESION_SIGNS, regions.is_false.astype(int), weights)[0]


def _weights(answers: pd.DataFrame) -> pd.Series:
    """A patient counts by the square root of their number of answers of each kind."""
    return answers.groupby(["patient_id", "kind"]).case_id.transform("size") ** -0.5


def _fit(
    answers: pd.DataFrame, signs: Sequence[str], target: pd.Series, weights: pd.Series
) -> tuple[Regression, pd.Series]:
    """With the penalty that predicts a left-out source best; and those predictions."""
    table, weights = answers[list(signs)], weights / weights.mean()

    def left_out(inverse_penalty: float) -> pd.Series:
        estimates = pd.Series(np.nan, table.index)
        for seen, unseen in LeaveOneGroupOut().split(table, groups=answers.dataset):
            fitted = _regress(
                table.iloc[seen], target.iloc[seen], weights.iloc[seen], inverse_penalty
            )
            estimates.iloc[unseen] = list(
                map(fitted.estimate, table.iloc[unseen].to_dict("records"))
            )
        return estimates

    def loss(estimates: pd.Series) -> float:
        outcomes, shares = _as_outcomes(target, weights)
        return float(log_loss(outcomes, np.tile(estimates, 2), sample_weight=shares))

    trials = {each: left_out(each) for each in INVERSE_PENALTIES}
    best = min(trials, key=lambda each: loss(trials[each]))
    return _regress(table, target, weights, best), trials[best]


def _as_outcomes(target: pd.Series, weights: pd.Series) -> tuple[Values, Values]:
    """A share, such as a Dice, is a success and a failure that split its weight between them."""
    outcomes = np.repeat([1.0, 0.0], len(target))
    return outcomes, np.concatenate([weights * target, weights * (1 - target)])


def _regress(
    table: pd.DataFrame, target: pd.Series, weights: pd.Series, inverse_penalty: float
) -> Regression:
    """`target` is something bad. A doubt that seems to lessen it is left out."""
    scaler, (outcomes, shares) = StandardScaler().fit(table), _as_outcomes(target, weights)
    twice = np.tile(scaler.transform(table), (2, 1))
    fitted = LogisticRegression(C=inverse_penalty).fit(twice, outcomes, sample_weight=shares)
    slopes = fitted.coef_[0] / scaler.scale_
    if backwards := [
        n for n, slope in zip(table, slopes, strict=True) if n in DOUBTS and slope < 0
    ]:
        return _regress(table.drop(columns=backwards), target, weights, inverse_penalty)
    return Regression(
        intercept=round(fitted.intercept_[0] - slopes @ scaler.mean_, 5),
        weights=dict(zip(table, slopes.round(5), strict=True)),
    )
