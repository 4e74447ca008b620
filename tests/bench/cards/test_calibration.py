from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from candidscan.bench.cards.calibration import fit_set_mass, fit_temperature
from candidscan.bench.datasets.splits import read_sources
from candidscan.data.readers.reading import read_one
from candidscan.data.vocabulary import TUMOUR_TYPES, TYPE_OUTPUTS
from candidscan.inference.networks.probability import (
    NAME_FROM,
    OTHER_FROM,
    SET_MASS,
    TEMPERATURE,
    calibrated_fields,
    mass_before,
    type_fields,
)
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import score_lines
from candidscan.models.figures import verdict_error_words


def honest_answers(count, seed):
    """Probabilities, and types that are really drawn from them."""
    rng = np.random.default_rng(seed)
    chances = special.softmax(rng.normal(0, 1.5, (count, 3)), axis=1)
    return chances, rng.multinomial(1, chances).argmax(axis=1), pd.Series(range(count))


def test_the_temperature_undoes_a_known_overconfidence():
    chances, truth, patients = honest_answers(5000, 0)
    too_sure = special.softmax(3 * np.log(chances), axis=1)
    assert fit_temperature(too_sure, truth, patients) == pytest.approx(3, rel=0.06)


def test_a_patient_with_many_slices_does_not_steer_the_temperature():
    chances, truth, patients = honest_answers(50, 1)
    rows = np.r_[np.arange(50), np.zeros(500, int)]
    repeated = fit_temperature(chances[rows], truth[rows], patients[rows])
    assert repeated == pytest.approx(fit_temperature(chances, truth, patients), rel=1e-3)


def test_the_set_covers_new_patients_even_when_the_scores_are_too_sure():
    def too_sure(seed):
        chances, truth, patients = honest_answers(2000, seed)
        return special.softmax(5 * np.log(chances), axis=1), truth, patients

    mass, (scores, truth, _) = fit_set_mass(*too_sure(2)), too_sure(3)
    needed = mass_before(scores)[np.arange(len(truth)), truth]
    assert (needed <= 0.9).mean() < 0.85
    assert (needed <= mass).mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(
    ("scores", "size"), [((0.95, 0.03, 0.02), 1), ((0.6, 0.35, 0.05), 2), ((0.4, 0.35, 0.25), 3)]
)
def test_an_unsure_answer_names_its_rivals(scores, size):
    by_type = dict(zip(TUMOUR_TYPES, scores, strict=True))
    fields = calibrated_fields(by_type, {TEMPERATURE: 1, SET_MASS: 0.9})
    assert fields == {"probability": scores[0], "label_set": TUMOUR_TYPES[:size]}
    assert calibrated_fields(by_type, {}) == {}


def test_only_contrast_t1_in_scope_gets_a_probability(pipeline, corpus):
    stored = pd.read_csv(pipeline.tumour.bundle.cases, index_col="case_id")
    name = stored.query("dataset == 'cheng' and probability > 0.9").error_risk.idxmin()
    scan = read_one(next(c for c in read_sources(corpus, ["cheng"]) if c.case_id == name).image)
    alone = pipeline.analyze(scan).analysis
    assert (alone.verdict, alone.label_set[0]) == ("in_scope", alone.label)
    words = " ".join(score_lines(alone))
    for part in ("If this is one of these three", "Calibrated probability", "Raw score"):
        assert part in words
    stated = next(m for m in pipeline.tumour.card.metrics if m.key == "patients_wrong_in_scope")
    assert f"{stated.value:.1%} on held-out patients" in verdict_error_words(
        pipeline.tumour.card, alone.verdict
    )

    series = pipeline.analyze(replace(scan, voxels=scan.voxels.repeat(3, axis=0)))
    thresholds = pipeline.tumour.card.thresholds
    fields = calibrated_fields(series.type_scores, thresholds, series=True)
    assert series.analysis.probability == fields["probability"]
    treated = pipeline.analyze(scan, Supplied(after_treatment=True)).analysis
    assert (treated.label, treated.probability, treated.label_set) == (alone.label, None, None)
    assert "under caution" in " ".join(score_lines(treated))


@pytest.mark.parametrize(
    ("scores", "contrast", "expected"),
    [
        ((0.3, 0.1, 0.1, 0.5), True, {"label": "tumour", "score": 0.5, "other_kind": True}),
        ((0.1, 0.6, 0.1, 0.2), True, {"label": "meningioma", "score": 0.75}),
        ((0.1, 0.6, 0.1, 0.2), False, {}),
        ((0.9, 0.05, 0.05, 0), False, {"label": "glioma", "score": 0.9}),
        ((0.2, 0.3, 0.5), True, {"label": "pituitary", "score": 0.5}),
    ],
)
def test_a_type_is_named_unless_another_kind_is_likely_or_it_is_unclear(scores, contrast, expected):
    by_type = dict(zip(TYPE_OUTPUTS, scores, strict=False))
    assert type_fields(by_type, {OTHER_FROM: 0.4, NAME_FROM: 0.8}, contrast=contrast) == expected
