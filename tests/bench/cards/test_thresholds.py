import numpy as np
import pandas as pd
import pytest
from scipy import special

from candidscan.bench.cards.reliability import LESION_SIGNS, fit_lesion_risk
from candidscan.bench.cards.thresholds import chosen_thresholds


def slices(free, tumour, people=20):
    """Tumour-free people with one score for each sequence, and patients with these slices."""
    rows = [(f"free{n}", False, *each) for n in range(people) for each in free.items()]
    rows += [(f"ill{n}", True, "FLAIR", score) for n in range(20) for score in tumour]
    table = pd.DataFrame(rows, columns=["patient_id", "has_tumour", "sequence", "score"])
    return table.assign(series=table.patient_id, patient_has_tumour=table.has_tumour, dataset="one")


TUMOUR = np.linspace(0, 1, 101)
"""A threshold of 0.2 keeps 80% of these slices."""


def test_a_sequence_with_false_marks_gets_a_higher_threshold_that_still_finds_most_slices():
    chosen = chosen_thresholds(slices({"FLAIR": 0.1, "T1": 0.22, "T2": 0.99}, TUMOUR))
    by_sequence = [chosen[f"mark_strongest_from_on_{name}"] for name in ("flair", "t1", "t2")]
    assert (chosen["mark_strongest_from"], by_sequence) == (0.2, [0.2, 0.22, 0.25])


@pytest.mark.parametrize(("free", "doubt", "alone"), [(0.12, 0.12, 0.12), (0.01, 0.08, 0.08)])
def test_a_lower_threshold_spares_the_tumour_free_and_is_no_lower_than_it_needs(free, doubt, alone):
    chosen = chosen_thresholds(slices({"FLAIR": free}, TUMOUR))
    assert (chosen["doubt_from"], chosen["mark_alone_from"]) == (doubt, alone)


def test_too_few_patients_choose_no_threshold():
    assert chosen_thresholds(slices({"FLAIR": 0.5}, TUMOUR, people=9)) == {}
    assert chosen_thresholds(slices({"FLAIR": 0.5}, TUMOUR[:4])) == {}


def test_a_lone_slices_threshold_weighs_a_small_source_as_a_large_one():
    large = slices({"FLAIR": 0.1}, TUMOUR, people=1000)
    small = large[:20].assign(dataset="small", score=[0.6] * 2 + [0.1] * 18)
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
