"""One series and a whole study are worded by the same code."""

from dataclasses import replace

import numpy as np
import pytest

from candidscan.data.vocabulary import Export, FileKind, Label
from candidscan.inference.analysis import Outline, Verdict
from candidscan.inference.caveats import OTHER_KINDS, caveats
from candidscan.inference.exports.kinds import export
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.pipeline import UNSURE_FINDING
from candidscan.inference.presentation import RISK, Presentation
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import study_headline
from tests.builders import marked_result, noise, plain_scan, sample_scan
from tests.inference.answers import answer
from tests.studies import LEFT_FRONTAL, RIGHT_PARIETAL, answered, ball, head_scan


@pytest.fixture(scope="module")
def series(pipeline):
    def make(sequence, radius_mm=10):
        scan = head_scan(inverted=sequence == "FLAIR")
        mask = ball(scan, LEFT_FRONTAL, radius_mm) | ball(scan, RIGHT_PARIETAL, radius_mm - 2)
        return answered(pipeline, scan, sequence, mask)

    return make


def cells(table, row=0):
    return dict(zip(table.columns, table.rows[row], strict=True))


@pytest.mark.parametrize("sequence", ["T1c", "FLAIR"])
def test_a_series_by_itself_is_the_study_that_fusing_it_gives(series, sequence):
    result = series(sequence)
    alone, fused = study_alone(result), fuse([result], locate=False)
    assert list(Presentation.of(alone).lines()) == list(Presentation.of(fused).lines())
    assert alone.answer.lesions == fused.answer.lesions
    assert np.array_equal(alone.labels_on(0), fused.labels_on(0))


def test_exporting_a_series_registers_nothing(series, pipeline, monkeypatch):
    result = series("T1c")
    monkeypatch.setattr("SimpleITK.ImageRegistrationMethod", None)
    assert all(export(kind, result, pipeline.cards, "") for kind in (Export.PDF, Export.OVERLAY))
    with pytest.raises(TypeError):
        fuse([result])


@pytest.mark.parametrize("outline", [Outline.CORE, Outline.WHOLE, Outline.LESION])
def test_one_series_gives_each_lesions_volume_and_slice_whatever_was_outlined(series, outline):
    analysis = series("T1c").analysis.model_copy(update={"outline": outline})
    table, mark = Presentation.of_series(analysis).lesions, analysis.lesions[1]
    assert cells(table, 1) == {
        "Lesion": "2",
        "Location": "right side",
        "Size": f"{mark.longest_mm:.0f} × {mark.perpendicular_mm:.0f} mm",
        "Volume": f"{mark.volume_ml:.1f} ml",
        "Widest on": f"slice {mark.viewer_slice + 1}",
    }
    assert f"Outlined: {outline}, on T1c." in table.note


def test_two_series_give_the_core_and_the_whole(series):
    t1c, flair = series("T1c"), series("FLAIR", 20)
    words = Presentation.of(fuse([flair, t1c], locate=False))
    core_ml, whole_ml = (each.analysis.lesions[0].volume_ml for each in (t1c, flair))
    assert words.main == [1, 0]
    assert words.lesions.lines[0].startswith("Lesion 1: left side, ")
    assert (
        f"core {core_ml:.1f} ml, whole {whole_ml:.1f} ml, seen on T1c and FLAIR"
        in (words.lesions.lines[0])
    )


def test_a_picture_is_sized_in_pixels_as_a_study_too(pipeline):
    mask = np.pad(np.ones((1, 10, 20), bool), ((0, 0), (20, 20), (20, 20)))
    study = fuse([marked_result(pipeline, plain_scan(noise(*mask.shape)), mask)])
    assert cells(Presentation.of(study).lesions) == {"Lesion": "1", "Size": "box of 20 × 10 px"}


def test_a_study_without_an_answer_gives_each_series_reason(pipeline):
    refused = pipeline.analyze(plain_scan(noise(1, 200, 200)))
    reason = " ".join(refused.analysis.reasons)
    assert Presentation.of(study_alone(refused)).reasons == list(refused.analysis.reasons)
    both = Presentation.of(fuse([refused, replace(refused)]))
    assert both.reasons == [f"file 1: {reason}", f"file 2: {reason}"]


def test_a_study_under_caution_always_says_why(series):
    unsure = {"verdict": Verdict.CAUTION, "reasons": (UNSURE_FINDING,), "error_risk": 0.3}
    results = [series("T1c"), series("FLAIR", 20)]
    results = [replace(each, analysis=each.analysis.model_copy(update=unsure)) for each in results]
    words = Presentation.of(fuse(results, locate=False))
    assert words.verdict is Verdict.CAUTION
    assert words.reasons[0] == f"T1c (file 1): {UNSURE_FINDING}"


def test_loose_pictures_are_counted_since_they_may_be_of_different_people():
    labels = ("glioma", "none", "meningioma")
    pictures = [answer(None, "T1c", label, file_kind=FileKind.PICTURE) for label in labels]
    assert (
        study_headline(pictures, [0, 1, 2], pictures[0]) == "A lesion is marked on 2 of 3 pictures"
    )
    assert study_headline(pictures, [0], pictures[0]) == "Tumour; if one of three types, glioma"


def test_a_refused_series_is_named_beside_the_answer_of_the_others(series, pipeline):
    ct = pipeline.analyze(replace(head_scan(), modality="CT"))
    said = " ".join(Presentation.of(fuse([series("T1c"), ct], locate=False)).lines())
    assert "Refused, and left out of this answer: file 2." in said
    assert "a CT scan, not an MRI" in said


def test_a_lesion_is_cut_off_if_only_its_abnormality_is(series, pipeline):
    scan = head_scan(inverted=True)
    mask = ball(scan, LEFT_FRONTAL, 20)
    mask[:, *np.argwhere(mask).mean(axis=0).astype(int)[1:]] = True
    study = fuse([series("T1c"), answered(pipeline, scan, "FLAIR", mask)], locate=False)
    sizes = [cells(Presentation.of(study).lesions, row)["Size"] for row in (0, 1)]
    assert [each.endswith(", cut off") for each in sizes] == [True, False]


@pytest.mark.parametrize(
    ("given", "age_years", "whom"),
    [
        ({"child": True}, None, "children"),
        ({}, 9, "children"),
        ({"after_treatment": True}, None, "scans from after treatment"),
        ({"sequence": "T2"}, None, "scans that may be read as the wrong sequence"),
    ],
)
def test_no_risk_is_stated_where_none_was_measured(pipeline, given, age_years, whom):
    scan = sample_scan()
    usual = pipeline.analyze(scan).analysis
    assert "like this one was wrong" in Presentation.of_series(usual).reliability[0]
    analysis = pipeline.analyze(replace(scan, age_years=age_years), Supplied(**given)).analysis
    assert (analysis.error_risk, analysis.expected_dice) == (None, None)
    said = f"How often the model is wrong has not been measured on {whom}."
    assert Presentation.of_series(analysis).reliability == [said]


def test_a_studys_caveats_go_from_the_scan_to_the_general_and_fit_its_type(series):
    def noted(result, label, **fields):
        analysis = result.analysis.model_copy(update={"label": label, **fields})
        return replace(result, analysis=analysis.model_copy(update={"caveats": caveats(analysis)}))

    t1c = series("T1c")
    facts = replace(t1c.analysis.facts, warnings=("Two slices were doubled.",))
    study = fuse([noted(t1c, Label.GLIOMA, facts=facts), noted(series("FLAIR"), Label.TUMOUR)])
    notes = Presentation.of(study).caveats
    assert notes[-2:] == ["T1c: Two slices were doubled.", OTHER_KINDS]
    assert not any("No type" in note for note in notes)


@pytest.mark.parametrize(
    ("risks", "is_listed"), [([0.05], False), ([0.102], False), ([0.2], True), ([0.05, 0.05], True)]
)
def test_a_lone_lesions_risk_is_listed_only_if_above_the_findings(series, risks, is_listed):
    analysis = series("T1c").analysis
    marks = tuple(analysis.lesions[0].model_copy(update={"error_risk": risk}) for risk in risks)
    words = Presentation.of_series(
        analysis.model_copy(update={"lesions": marks, "error_risk": 0.1})
    )
    assert words.trust.startswith("About 1 in 10 findings")
    assert (RISK in words.lesions.columns) == is_listed


@pytest.mark.parametrize(
    ("finding", "wrong"), [(True, "About 1 in 2 "), (False, "Fewer than 1 in 50")]
)
def test_a_risk_is_worded_at_a_sites_own_share_of_tumours(series, finding, wrong):
    """Of 1,000 scans with a tumour and 1,000 without, 10 in 100 such answers are wrong.

    With 9,000 without, a mark is wrong 90 times to 90, and no mark 10 times to 810.
    """
    analysis = series("T1c").analysis
    marks = tuple(each.model_copy(update={"error_risk": 0.1}) for each in analysis.lesions)
    fields = {"finding": finding, "error_risk": 0.1, "lesions": marks if finding else ()}
    words = replace(Presentation.of_series(analysis.model_copy(update=fields)), prevalence=0.1)
    assert words.trust.startswith(wrong)
    assert "10% of scans have a tumour, as at this site" in words.trust
    assert [row[-1] for row in words.lesions.rows] == ["about 1 in 2"] * 2 * finding
