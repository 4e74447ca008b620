from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.predict import predict
from candidscan.bench.running.uploads import group_rows
from candidscan.data.readers.reading import read_one
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Outline
from candidscan.inference.marking import Cutoffs, mark
from candidscan.inference.networks.candidates import SliceAnswer, gather
from candidscan.inference.networks.normalize import Frame
from candidscan.inference.pipeline import UNSURE_FINDING, Pipeline
from candidscan.inference.reliability import CAUTION_FROM
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import headline, risk_words
from candidscan.models.card import Regression, Reliability
from tests.builders import noise, only_scan, picture_bytes, plain_scan, sample_scan


@pytest.fixture(scope="module")
def unmarked(pipeline):
    return pipeline.analyze(sample_scan()).analysis


def test_every_row_of_a_series_has_a_risk_and_every_marked_one_an_expected_dice(pipeline, corpus):
    flair = [case for case in read_sources(corpus, ["lgg"]) if case.text("sequence") == "FLAIR"]
    rows = list(predict(pipeline, min(group_rows(cases_in(Split.VALIDATION, flair)), key=len)))
    assert {row.finding for row in rows} == {True, False}
    assert all(0 < row.error_risk < 1 for row in rows)
    assert [row.expected_dice is not None for row in rows] == [row.finding for row in rows]
    assert len({row.error_risk for row in rows}) > 3


@pytest.mark.parametrize(("intercept", "verdict"), [(-5, False), (0, True), (None, False)])
def test_caution_follows_the_risk(pipeline, intercept, verdict):
    card, fixed = pipeline.tumour.card, Regression(intercept=intercept or 0, weights={})
    fitted = (
        None if intercept is None else card.reliability.model_copy(update={"error_risk": fixed})
    )
    model = object.__new__(type(pipeline.tumour))
    vars(model).update(vars(pipeline.tumour), card=card.model_copy(update={"reliability": fitted}))
    other = object.__new__(Pipeline)
    vars(other).update(vars(pipeline), _base=model)
    analysis = other.analyze(sample_scan()).analysis
    assert (UNSURE_FINDING in analysis.reasons) == verdict
    assert ((analysis.error_risk or 0) >= CAUTION_FROM) == verdict
    assert (analysis.error_risk is None) == (intercept is None)
    assert analysis.verdict == "caution" or not verdict


@pytest.mark.parametrize(
    ("risk", "words"),
    [
        (0.004, "Fewer than 1 in 50"),
        (0.047, "About 1 in 20"),
        (0.21, "About 1 in 5"),
        (0.5, "About 1 in 2"),
        (0.72, "About 7 in 10"),
        (0.99, "About 9 in 10"),
    ],
)
def test_a_risk_is_said_as_a_round_count(risk, words):
    assert risk_words(risk, None).startswith(f"{words} findings")
    assert "half of all scans have a tumour" in risk_words(risk, None)


def test_another_kind_is_said_in_the_headline(unmarked):
    other = unmarked.model_copy(update={"label": "tumour", "other_kind": True})
    assert "a tumour of another kind is likely" in headline(other)


def test_a_scale_that_no_head_has_gives_no_size(pipeline, tumour_zip):
    picture = only_scan({"a.png": picture_bytes(read_one(tumour_zip).voxels[18].astype("u2"))})
    analysis = pipeline.analyze(picture, Supplied(pixel_mm=5)).analysis
    assert (analysis.verdict, analysis.lesions[0].longest_mm) == ("caution", None)
    assert not any("under 10 mm" in caveat for caveat in analysis.caveats)


def gathered(scores, *, slab):
    """A square outlined on every slice whose score is not 0."""

    def read_slice(_scan, index):
        outline = np.zeros((16, 16), "f4")
        outline[4:9, 4:9] = scores[index] > 0
        frame = Frame(0, 0, 16, 16, (16, 16))
        return SliceAnswer(frame, outline, outline * scores[index], np.ones(4, "f4") / 4)

    return gather(plain_scan(noise(len(scores), 16, 16)), read_slice, None, slab=slab)


def test_on_thin_slices_a_flicker_scores_low_and_a_lesion_of_four_keeps_its_score():
    scores = [0, 0, 0.8, 0, 0, 0, 0, 0.9, 0.9, 0.9, 0.9, 0, 0, 0]
    assert gathered(scores, slab=4).scores[1:] == pytest.approx([0.2, 0.9])
    thick = gathered(scores, slab=1)
    assert thick.scores[1:] == pytest.approx([0.8, 0.9])
    assert thick.lasting_scores[1:] == pytest.approx([0.4, 0.9])
    assert thick.areas_px[1:].tolist() == [25, 25]


LIMITS = {"mark_from": 0.9, "mark_alone_from": 0.5, "mark_strongest_from": 0.7}
LIMITS |= {"mark_strongest_from_on_t1": 0.85, "doubt_from": 0.58, "doubt_alone_from": 0.3}


@pytest.mark.parametrize(
    ("sequence", "slices", "scores", "kept"),
    [
        ("FLAIR", 1, (0.55, 0.6, 0.4), [1, 2]),
        ("FLAIR", 9, (0.55, 0.6), []),
        ("FLAIR", 9, (0.75, 0.8), [2]),
        ("T1", 9, (0.75, 0.8), []),
        ("FLAIR", 9, (0.95, 0.8, 0.9), [1, 3]),
    ],
)
def test_a_series_strongest_region_needs_less_than_its_others(sequence, slices, scores, kept):
    found = replace(gathered([0] * slices, slab=1), scores=np.array([0, *scores]))
    assert found.kept(Cutoffs.of(LIMITS, found, Sequence(sequence)).mark) == kept


@pytest.mark.parametrize(("first", "finding"), [(0.95, True), (0.65, False)])
def test_a_doubtful_mark_has_a_risk_and_counts_towards_nothing(unmarked, first, finding):
    found = gathered([first, first, 0, 0.6, 0, 0.4], slab=1)
    by_score = Regression(intercept=0, weights={"logit_score": -1})
    sure = Regression(intercept=-9, weights={})
    reliability = Reliability(error_risk=sure, expected_dice=sure, lesion_risk=by_score)
    model = Mock(card=Mock(thresholds=LIMITS, reliability=reliability))
    model.outline_on.return_value, model.types_on.return_value = Outline.WHOLE, ()
    scan, checked = (
        plain_scan(noise(6, 16, 16), (10, 10, 10)),
        unmarked.model_copy(update={"sequence": Sequence.FLAIR}),
    )
    result = mark(model, found, scan, checked, novelty=0, sized=True)
    analysis = result.analysis
    assert (analysis.finding, analysis.volume_ml, result.mask.sum()) == (
        finding,
        *[50 * finding] * 2,
    )
    assert len(analysis.lesions) == finding
    assert analysis.error_risk == (0.05 if finding else 0.0001)
    assert [each.error_risk for each in analysis.marks] == pytest.approx([1 - first, 0.4])
