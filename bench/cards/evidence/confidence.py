"""Whether a stated risk or probability comes true, and whether answering less often would help."""

import pandas as pd
from numpy.typing import ArrayLike

from candidscan.bench.cards import outcomes
from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.populations import CHENG, ELSEWHERE, PATIENTS
from candidscan.bench.cards.reliability_measures import with_risk
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import calibration_bin, mean
from candidscan.models.bundle import Bundle
from candidscan.models.tier import Tier

KEPT_SHARES = [0.25, 0.5, 0.75, 1]
DOUBTS = {"error_risk": "surest", "ood_score": "most familiar"}


def confidence_charts(bundle: Bundle) -> dict[str, list[Chart]]:
    """Return nothing for a bundle that has no per-case table, or no error risks in it."""
    cases = pd.read_csv(bundle.cases) if bundle.cases.exists() else pd.DataFrame()
    if not (bundle.card.reliability and {"probability", *DOUBTS} <= set(cases)):
        return {}
    answers = {each.tier: with_risk(each.select(cases)) for each in (PATIENTS, ELSEWHERE)}
    answers = {tier: own for tier, own in answers.items() if len(own)}
    typed = outcomes.typed_rows(CHENG.select(cases)).dropna(subset="probability")
    right = reliability(typed, CHENG.tier, typed.probability, typed.label == typed.true_label)
    return {
        "Is the stated error risk true?": [
            Chart("Wrong findings", reliability(own, tier, own.error_risk, own.wrong_finding))
            for tier, own in answers.items()
        ],
        "Is the type's stated probability true?": [Chart("Right types", right)],
        "Would answering less often help?": [
            Chart(f"Wrong findings among the {words}", risk_by_coverage(own, tier, own[column]))
            for tier, own in answers.items()
            for column, words in DOUBTS.items()
        ],
    }


def reliability(
    cases: pd.DataFrame, tier: Tier, stated: pd.Series, happened: pd.Series
) -> list[Estimate]:
    """Return how often it happened, in each bin of the stated chance."""
    bins = calibration_bin(stated.to_numpy())
    return [
        _share(f"stated as {stated[bins == each].mean():.0%}", tier, cases, happened, bins == each)
        for each in sorted(set(bins))
    ]


def risk_by_coverage(answers: pd.DataFrame, tier: Tier, doubt: pd.Series) -> list[Estimate]:
    """Return the share of wrong findings among the least doubted, as ever more are kept."""
    kept = (doubt <= limit for limit in doubt.quantile(KEPT_SHARES, interpolation="lower").unique())
    return [
        _share(f"keeping {among.mean():.0%}", tier, answers, answers.wrong_finding, among)
        for among in kept
    ]


def _share(
    label: str, tier: Tier, cases: pd.DataFrame, happened: pd.Series, among: ArrayLike
) -> Estimate:
    draws = Resamples(cases.patient_id[among]).draw(mean(happened[among].to_numpy(bool)))
    figure = draws.figure(is_share=True)
    interval = Interval.of(figure.value, figure.low, figure.high)
    return Estimate(label, tier, interval, figure.patients, figure.cases, "answers")
