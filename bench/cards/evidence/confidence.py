"""Whether the error risk foretells an error: reliability, and risk against coverage."""

import pandas as pd

from candidscan.bench.cards import outcomes
from candidscan.bench.cards.populations import CHENG, ELSEWHERE, PATIENTS
from candidscan.bench.cards.reliability_measures import with_risk
from candidscan.bench.scoring.statistics import calibration_bin
from candidscan.models.bundle import Bundle
from candidscan.models.card import FEWEST_PATIENTS

BASIS = "error risk"
TIERS = {"development": PATIENTS, "external": ELSEWHERE}


def card_cases(bundle: Bundle) -> pd.DataFrame | None:
    """Return the bundle's per-case table, or None if it has none or that holds no error risks."""
    cases = pd.read_csv(bundle.cases) if bundle.cases.exists() else pd.DataFrame()
    return (
        cases
        if bundle.card.reliability and {"error_risk", "probability", "ood_score"} <= set(cases)
        else None
    )


def _answers(cases: pd.DataFrame) -> pd.DataFrame:
    rows = with_risk(cases)
    return rows.assign(value=~rows.wrong_finding)


def reliability(cases: pd.DataFrame) -> pd.DataFrame:
    """For each curve and bin: the mean stated value, and the share that was right."""
    curves = {
        f"finding, by {BASIS}, {tier}": _answers(population.select(cases)).eval(
            "stated = 1 - error_risk"
        )
        for tier, population in TIERS.items()
    }
    calibrated = outcomes.typed_rows(CHENG.select(cases)).dropna(subset="probability")
    calibrated = calibrated.assign(value=calibrated.label == calibrated.true_label)
    curves["probability of the type, development"] = calibrated.eval("stated = probability")
    answers = pd.concat(own.assign(curve=name) for name, own in curves.items())
    bins = answers.groupby(["curve", calibration_bin(answers.stated.to_numpy())]).agg(
        stated=("stated", "mean"),
        right=("value", "mean"),
        cases=("value", "size"),
        patients=("patient_id", "nunique"),
    )
    return bins[bins.patients >= FEWEST_PATIENTS].reset_index("curve").reset_index(drop=True)


def risk_and_coverage(cases: pd.DataFrame) -> pd.DataFrame:
    """The share of wrong findings among the most trusted ones, as ever more are let in."""
    curves = []
    for tier, population in TIERS.items():
        answers = _answers(population.select(cases))
        for basis, doubt in ((BASIS, answers.error_risk), ("input check", answers.ood_score)):
            ranked = answers.assign(doubt=doubt).sort_values("doubt", ignore_index=True)
            kept = ranked.index + 1
            points = ranked.assign(
                coverage=kept / len(ranked),
                risk=(~ranked.value).cumsum() / kept,
                patients=(~ranked.patient_id.duplicated()).cumsum(),
            ).drop_duplicates("doubt", keep="last")
            curves.append(points.assign(curve=f"by {basis}, {tier}"))
    points = pd.concat(curves)[["curve", "coverage", "risk", "patients"]]
    return points[points.patients >= FEWEST_PATIENTS]
