"""Each metric under random patient weights, against scikit-learn and pycocotools."""

import json

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics
from sklearn.calibration import calibration_curve

from candidscan.bench.scoring.boxes import LesionBox, match
from candidscan.bench.scoring.evaluation_report.curves import froc
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.scoring.resampling import Resamples

CLASSES = ["a", "b", "none"]


def value(key, cases, weights=None):
    statistic = BY_KEY[key].prepare(cases)
    rows = np.flatnonzero(statistic.counted)
    weights = np.ones(len(cases)) if weights is None else weights
    return statistic(rows, weights[None, rows].astype(float))[0]


@pytest.mark.parametrize("seed", range(3))
def test_type_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, weights = rng.choice(CLASSES, 150, p=(0.6, 0.3, 0.1)), rng.integers(0, 4, 150)
    votes = rng.integers(1, 6, (150, 3)) + 3 * (truth[:, None] == CLASSES)  # with ties
    scores = votes / votes.sum(axis=1, keepdims=True)
    given = np.array(CLASSES)[scores.argmax(axis=1)]
    cases = pd.DataFrame(scores, columns=[f"p_{name}" for name in CLASSES])
    cases = cases.assign(
        true_label=truth, label=given, true_finding=truth != "none", finding=given != "none"
    )
    weighted = {"sample_weight": weights}
    confidence, right = (each.repeat(weights) for each in (scores.max(axis=1), truth == given))
    accuracies, confidences = calibration_curve(right, confidence, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], confidence))
    expected = {
        "accuracy": metrics.accuracy_score(truth, given, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, given, **weighted),
        "auc": metrics.roc_auc_score(truth, scores, multi_class="ovr", **weighted),
        "finding_auc": metrics.roc_auc_score(truth != "none", 1 - scores[:, 2], **weighted),
        "finding_ap": metrics.average_precision_score(
            truth != "none", 1 - scores[:, 2], **weighted
        ),
        "precision": metrics.precision_score(truth != "none", given != "none", **weighted),
        "f1": metrics.f1_score(truth != "none", given != "none", **weighted),
        "macro_f1": metrics.f1_score(truth, given, average="macro", **weighted),
        "brier": metrics.brier_score_loss(truth, scores, **weighted),
        "ece": np.average(abs(accuracies - confidences), weights=sizes[sizes > 0]),
    }
    assert {key: value(key, cases, weights) for key in expected} == pytest.approx(expected)


def test_a_type_answers_an_untyped_reference_but_not_the_other_way_round():
    pairs = [("tumour", "glioma"), ("glioma", "tumour"), ("tumour", "cyst"), ("tumour", "none")]
    cases = pd.DataFrame(pairs, columns=["true_label", "label"])
    assert value("accuracy", cases, np.array([1, 2, 3, 4])) == 0.1


def detection_table(images):
    rows = []
    for truth, found in images:
        hits = match(truth, found, by_label=True)
        detections = [(box.score, hit, box.label) for box, hit in zip(found, hits, strict=True)]
        labels = json.dumps([box.label for box in truth])
        rows.append((len(truth), labels, json.dumps(detections)))
    return pd.DataFrame(rows, columns=["true_lesions", "lesion_labels", "detections"])


def box(x, y, width, height, score=None, label="1"):
    return LesionBox((0, y, x), (1, y + height, x + width), score, label)


def coco_map50(images):
    def annotations(side):
        return [
            {
                "image_id": number,
                "category_id": int(each.label),
                "bbox": [*each.start[:0:-1], *np.subtract(each.stop, each.start)[:0:-1]],
                "area": each.size,
                "iscrowd": 0,
                "score": each.score,
            }
            for number, image in enumerate(images)
            for each in image[side]
        ]

    truth = COCO()
    truth.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": 1}, {"id": 2}],
        "annotations": [each | {"id": n} for n, each in enumerate(annotations(0), start=1)],
    }
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(annotations(1)), "bbox")
    for step in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        step()
    return scoring.stats[1]


@pytest.mark.parametrize("seed", range(3))
def test_map50_matches_pycocotools_also_on_a_resample(seed):
    rng, images = np.random.default_rng(seed), []
    for _ in range(30):
        places = [(rng.uniform(8, 25, 4), rng.choice(["1", "2"])) for _ in range(rng.integers(4))]
        guesses = [*places, *places[:1], (rng.uniform(8, 25, 4), "1")]
        found = [box(*(at + rng.normal(0, 1.8, 4)), rng.random(), kind) for at, kind in guesses]
        images.append(([box(*at, label=kind) for at, kind in places], found))
    table, weights = detection_table(images), rng.integers(0, 3, 30)
    resampled = [image for image, times in zip(images, weights, strict=True) for _ in range(times)]
    assert 0.1 < value("map50", table) == pytest.approx(coco_map50(images))
    assert value("map50", table, weights) == pytest.approx(coco_map50(resampled))


def test_froc_takes_the_lowest_threshold_within_each_allowance():
    lesion, elsewhere = (0, 0, 5, 5), (9, 9, 5, 5)
    sure = ([box(*lesion)], [box(*lesion, 0.9)])
    tied = ([box(*lesion)], [box(*lesion, 0.5), box(*elsewhere, 0.5)])
    missed = ([box(*lesion)], [])
    points = froc(
        detection_table([sure, tied, missed, missed] * 3), Resamples(pd.Series(range(12)))
    )
    assert [point.recall.value for point in points[2:5]] == [0.25, 0.5, 0.5]
