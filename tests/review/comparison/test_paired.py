"""Simulated sites whose truth is known, and at which only the served answer prompts reports."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candidscan.review.comparison.paired import Figure, Paired
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.service.vocabulary import Factor

TYPES = np.array(["glioma", "meningioma", "pituitary"])


def answers(rng, truth, missed, false, mistyped):
    """Each chance may be one for each study."""
    luck, guess = rng.random((2, len(truth))), rng.choice(TYPES, len(truth))
    typed = np.where(luck[1] < mistyped, guess, truth)
    if_clear, if_not = (
        np.where(luck[0] < false, guess, "none"),
        np.where(luck[0] < missed, "none", typed),
    )
    return np.where(truth == "none", if_clear, if_not)


def studies_of(truth, said, reported, drawn, patient=None):
    """Rows of `read_studies`. `said` holds each model's answers, with "" for none."""
    study = np.arange(len(truth))
    shared = {
        "study": study,
        "patient": study if patient is None else patient,
        "reported": reported,
        "drawn": drawn,
        "audited": drawn & ~reported,
        "true_label": pd.Series(truth, dtype=object).where(reported | drawn),
        "auditable": True,
        "consent_withdrawn": False,
    }
    rows = [pd.DataFrame(shared | {"model": name, "answer": own}) for name, own in said.items()]
    return pd.concat(rows, ignore_index=True).query("answer != ''")


def all_read(truth, patient=None, **said):
    everyone = np.ones(len(truth), bool)
    return studies_of(np.array(truth), said, ~everyone, everyone, patient)


def true_figures(truth, said):
    marked, has_tumour = said != "none", truth != "none"
    return np.array(
        [(said != truth).mean(), marked[has_tumour].mean(), 1 - marked[~has_tumour].mean()]
    )


def test_a_shadow_that_answers_some_studies_is_estimated_without_bias_and_so_is_its_difference():
    rng, count, runs = np.random.default_rng(0), 1500, 60
    truth = np.where(rng.random(count) < 0.45, rng.choice(TYPES, count), "none")
    hard = rng.random(count) < 0.25
    served = answers(rng, truth, np.where(hard, 0.5, 0.05), np.where(hard, 0.3, 0.03), 0.2)
    shadow = answers(rng, truth, np.where(hard, 0.3, 0.02), np.where(hard, 0.5, 0.2), 0.1)
    fits = rng.random(count) < np.where(hard, 0.4, 0.8)
    said = {"served": served, "shadow": np.where(fits, shadow, "")}
    wanted = true_figures(truth[fits], shadow[fits])
    wanted = np.r_[wanted, wanted - true_figures(truth[fits], served[fits])]
    noticed = np.where(served == truth, 0.02, np.where(served == "none", 0.9, 0.2))
    found, unweighted = [], []
    for _ in range(runs):
        studies = studies_of(truth, said, rng.random(count) < noticed, rng.random(count) < 0.25)
        own = Field(studies[studies.model == "shadow"]).by(Factor.MODEL, draws=400)["shadow"]
        paired = Paired.of(studies, "shadow", "served", draws=400).figures
        figures = (own.error, own.sensitivity, own.specificity, *list(paired.values())[:3])
        found.append([(each.low, each.value, each.high) for each in figures])
        read = studies.dropna(subset="true_label")
        wrong = (read.answer != read.true_label)[read.study.map(fits.__getitem__)]
        unweighted.append(wrong.groupby(read.model).mean().diff().iloc[-1])
    low, value, high = np.transpose(found, (2, 0, 1))
    assert (abs(value.mean(axis=0) - wanted) < 3 * stats.sem(value)).all()
    assert ((low <= wanted) & (wanted <= high)).mean(axis=0).min() >= 0.93
    assert np.mean(unweighted) < wanted[3] - 0.1  # the reviewed studies alone flatter the shadow


def test_with_every_study_read_the_interval_is_that_of_scipys_paired_bootstrap():
    rng = np.random.default_rng(1)
    truth = rng.choice([*TYPES, "none"], 1000)
    one, other = answers(rng, truth, 0.2, 0.1, 0.1), answers(rng, truth, 0.05, 0.2, 0.1)
    found = Paired.of(all_read(truth, a=one, b=other), "a", "b").figures[Figure.ERROR]
    gaps = (one != truth) * 1.0 - (other != truth)
    ends = stats.bootstrap([gaps], np.mean, n_resamples=3000, rng=0).confidence_interval
    assert (found.first, found.value) == pytest.approx(((one != truth).mean(), gaps.mean()))
    assert (found.low, found.high) == pytest.approx(tuple(ends), abs=0.004)


def test_the_interval_resamples_patients_and_nine_are_too_few():
    truth, one = ["glioma"] * 120, ["glioma"] * 90 + ["none"] * 30

    def error(patients):
        studies = all_read(truth, np.arange(120) * patients // 120, a=one, b=truth)
        return Paired.of(studies, "a", "b").figures[Figure.ERROR]

    alone, followed = error(120), error(12)
    assert (alone.value, followed.value, error(9)) == (0.25, 0.25, None)
    assert followed.high - followed.low > 2.5 * (alone.high - alone.low)


def test_two_models_that_never_differed_are_not_certain_to_be_equal():
    truth = ["glioma", "none"] * 10
    found = Paired.of(all_read(truth, a=truth, b=truth), "a", "b").figures[Figure.ERROR]
    assert found.low < -0.01 < found.value == 0 < 0.01 < found.high


def test_it_is_too_few_to_tell_while_no_disagreement_was_read():
    truth, drawn = np.array(["glioma", "none"] * 50), np.arange(100) < 90
    said = {"a": truth, "b": np.where(drawn, truth, "none")}
    paired = Paired.of(studies_of(truth, said, drawn & False, drawn), "a", "b")
    assert (paired.audited, set(paired.figures.values())) == (90, {None})


def test_undecided_reports_may_favour_either_model():
    truth, reported = np.array(["glioma", "none"] * 500), np.arange(1000) < 200
    said = {"a": truth, "b": np.where(reported, "none", truth)}
    studies = studies_of(truth, said, reported, ~reported)
    studies.loc[studies.study.between(4, 199), "true_label"] = None
    found = Paired.of(studies, "a", "b").figures[Figure.ERROR]
    assert (found.low, found.high) == pytest.approx((-0.12, 0.115), abs=0.01)


def test_a_model_that_names_no_type_gains_nothing_by_that():
    truth = ["glioma", "none"] * 10
    studies = all_read(truth, typed=["pituitary", "none"] * 10, plain=["tumour", "none"] * 10)
    paired = Paired.of(studies, "typed", "plain")
    assert (paired.has_types, paired.figures[Figure.ERROR].first) == (False, 0)


def test_a_classifier_without_none_is_wrong_on_clear_studies_and_can_be_right_on_tumours():
    truth = ["glioma", "none"] * 10
    studies = all_read(truth, three=["glioma"] * 20, ours=["pituitary", "none"] * 10)
    figures = Paired.of(studies, "three", "ours").figures
    assert [(each.first, each.second) for each in figures.values()] == [
        (0.5, 0.5),
        (1, 1),
        (0, 1),
        (0, 1),
    ]


def test_on_twenty_studies_the_interval_covers_a_difference_near_the_end_of_the_scale():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        truth = np.where(rng.random(20) < 0.9, "glioma", "none")
        studies = all_read(truth, blind=["none"] * 20, good=answers(rng, truth, 0.05, 0.05, 0))
        found = Paired.of(studies, "blind", "good", draws=400).figures[Figure.ERROR]
        covered.append(found.low <= 0.9 - 0.05 <= found.high)
    assert np.mean(covered) >= 0.93
