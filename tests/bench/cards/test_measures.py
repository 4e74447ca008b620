import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from candidscan.bench.cards.measures import (
    DICE_BY_SIZE,
    SENSITIVITY,
    SLICE_DICE,
    TYPE_ACCURACY,
    VOLUME_ERROR,
)
from candidscan.bench.cards.measuring import card_metrics, figure_of
from candidscan.bench.cards.populations import CHENG
from candidscan.bench.datasets.splits import (
    HASHED_SOURCES,
    SPLITS_FILE,
    assign_patients,
    read_sources,
)
from candidscan.bench.scoring.evaluation_report.contents import summarize
from candidscan.bench.scoring.overlap import dice, overlap_counts, overlap_scores
from candidscan.models.figures import value_words


def test_dice_agrees_with_simpleitk():
    truth, marked = np.random.default_rng(0).random((2, 4, 9, 9)) < 0.4
    reference = sitk.LabelOverlapMeasuresImageFilter()
    reference.Execute(*(sitk.GetImageFromArray(mask.astype(np.uint8)) for mask in (truth, marked)))
    counts = pd.DataFrame([overlap_counts(truth, marked)])
    assert dice(counts)[0] == pytest.approx(reference.GetDiceCoefficient())


def test_no_answer_scores_zero_and_two_empty_masks_have_no_dice():
    tumour = np.ones((1, 2, 2), bool)
    scores = dice(pd.DataFrame([overlap_counts(tumour, None), overlap_counts(~tumour, ~tumour)]))
    assert scores[0] == 0
    assert np.isnan(scores[1])


def patient_mean(values, patients):
    labels = np.where(values, "glioma", "none")
    cases = pd.DataFrame({"patient_id": patients, "label": labels, "true_label": "glioma"})
    return figure_of(SENSITIVITY, cases)


def test_repeating_a_patients_slices_does_not_narrow_the_interval():
    values, patients = pd.Series([1] * 70 + [0] * 30), pd.Series(range(100))
    once = patient_mean(values, patients)
    repeated = patient_mean(values.repeat(20), patients.repeat(20))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert once.high - once.low == pytest.approx(2 * 1.96 * (0.7 * 0.3 / 100) ** 0.5, abs=0.015)


def test_a_perfect_score_still_has_an_interval():
    estimate = patient_mean(pd.Series([1] * 40), pd.Series(range(20)).repeat(2))
    assert (estimate.low, estimate.high) == (pytest.approx(0.025 ** (1 / 20)), 1)


def cheng_figures(labels):
    rows = [
        {"patient_id": n, "upload": n, "label": label, "overlap_px": 10 * (label == "glioma")}
        for n, label in enumerate(labels)
    ]
    cases = pd.DataFrame(rows).assign(
        dataset="cheng", true_sequence="T1c", true_label="glioma", true_px=10, marked_px=10
    )
    metrics = card_metrics({CHENG: (TYPE_ACCURACY, SLICE_DICE)}, cases)
    return {metric.key: metric for metric in metrics}


def test_refused_missed_and_untyped_tumours_count_as_wrong():
    figures = cheng_figures(["glioma"] * 6 + [None, "none", "tumour", "pituitary"])
    assert figures["cheng_type_accuracy"].value == figures["cheng_dice"].value == 0.6


def test_dice_by_size_goes_by_each_uploads_largest_lesion_and_sums_its_slices():
    first = {"lesion_mm_and_touched": "[[5, false], [20, true]]", "overlap_px": 10}
    rows = [{"upload": n, **row} for n in range(10) for row in (first, {"overlap_px": 0})]
    rows.append({"upload": 10, "lesion_mm_and_touched": "[[40, true]]", "overlap_px": 10})
    cases = pd.DataFrame(rows).assign(true_px=10, marked_px=10, label="tumour", true_label="tumour")
    figures = [figure_of(each, cases.assign(patient_id=cases.upload)) for each in DICE_BY_SIZE]
    assert [(each.cases, each.value) for each in figures] == [(0, None), (10, 0.5), (1, None)]


def test_nine_patients_are_too_few_to_tell():
    figure = cheng_figures(["glioma"] * 9)["cheng_dice"]
    assert (figure.patients, figure.value, figure.low) == (9, None, None)


def test_a_share_is_rounded_once():
    """14 of 17 is 82.353%, which four decimals and then one would make 82.3%."""
    figure = cheng_figures(["glioma"] * 14 + ["none"] * 3)["cheng_type_accuracy"]
    assert value_words(figure) == "82.4%"


def test_a_model_that_refuses_every_case_scores_zero():
    cases = pd.DataFrame({"patient_id": range(10), "label": None, "true_label": "glioma"})
    for measure in (SENSITIVITY, TYPE_ACCURACY):
        assert figure_of(measure, cases.assign(verdict="refused")).value == 0


@pytest.mark.parametrize(
    ("last_px", "words"), [(130, "21.0%"), (5000, "median 20.0%, mean 508.0%")]
)
def test_a_card_and_a_report_give_one_volume_error_with_its_median_if_dominated(last_px, words):
    cases = pd.DataFrame({"patient_id": range(10), "marked_px": [80, 120] * 4 + [80, last_px]})
    cases = cases.assign(true_px=100, overlap_px=80, dataset="cheng", group_dataset="cheng")
    stored = cases.assign(
        upload=range(10), upload_slices=5, label="tumour", true_label="glioma", true_sequence="T1c"
    )
    (on_card,) = card_metrics({CHENG: (VOLUME_ERROR,)}, stored)
    reported = summarize(cases.assign(**overlap_scores(cases))).metrics["volume_error"].overall
    assert value_words(on_card) == words
    assert reported.model_dump().items() <= on_card.model_dump().items()


def test_the_committed_split_is_the_hashed_one(corpus):
    committed = pd.read_csv(SPLITS_FILE)
    assert committed.patient_id.is_unique
    assert dict(committed.to_numpy().tolist()) == assign_patients(
        read_sources(corpus, HASHED_SOURCES)
    )
