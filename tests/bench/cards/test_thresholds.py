import numpy as np
import pandas as pd
import pytest
from scipy import special

from candidscan.bench.cards.reliability import LESION_SIGNS, fit_lesion_risk
from candidscan.bench.cards.thresholds import chosen_thresholds


def slices(free, tumour):
    """Twenty people with each score, each with one series, by sequence."""
    rows = [
        {"patient_id": f"{has}{n}", "series": f"{has}{n}{sequence}", "sequence": sequence}
        | {"dataset": "one", "score": score, "has_tumour": has, "patient_has_tumour": has}
        for has, scores in ((False, free), (True, tumour))
        for sequence, score in scores.items()
        for n in range(20)
    ]
    return pd.DataFrame(rows)


def test_a_threshold_lies_half_way_between_false_marks_and_tumours():
    chosen = chosen_thresholds(slices({"FLAIR": 0.5}, {"FLAIR": 0.9}))
    assert (chosen["mark_strongest_from"], chosen["doubt_from"]) == (0.75, 0.5)


def test_a_threshold_keeps_the_sensitivity_where_none_also_spares_the_tumour_free():
    assert chosen_thresholds(slices({"FLAIR": 0.95}, {"FLAIR": 0.8}))["mark_strongest_from"] == 0.8


def test_too_few_patients_choose_no_threshold():
    assert chosen_thresholds(slices({"FLAIR": 0.5}, {"FLAIR": 0.9})[11:]) == {}


def test_a_lone_slices_threshold_weighs_a_small_source_as_a_large_one():
    table = slices({"FLAIR": 0.1}, {"FLAIR": 0.9})
    large = pd.concat([table] * 50)
    small = table[:20].assign(dataset="small", score=[0.6] * 2 + [0.1] * 18)
    assert chosen_thresholds(pd.concat([large, small]))["mark_alone_from"] == 0.6


def test_the_fit_recovers_a_known_law_of_false_lesions():
    rng, count = np.random.default_rng(0), 1500
    regions = pd.DataFrame(rng.normal(size=(count, len(LESION_SIGNS))), columns=LESION_SIGNS)
    regions = regions.assign(
        is_false=rng.random(count) < special.expit(-2 * regions.logit_score),
        patient_id=range(count),
        dataset=np.arange(count) % 3,
        score=0.5,
    )
    assert fit_lesion_risk(regions).weights["logit_score"] == pytest.approx(-2, abs=0.35)
    assert fit_lesion_risk(regions[:12]) is None
