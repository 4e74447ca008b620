"""Tables as people really write them give the right figure, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.bench.scoring.inputs.labels import with_certain_labels
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import read_manifest
from tests.tables import save, square, write_csv

ILL = np.arange(24) < 12
CALLED = ILL ^ (np.arange(24) % 6 == 0)
RIGHT = pytest.approx(10 / 12)
SCORE = np.where(CALLED, 0.9, 0.1)
TYPES = np.repeat(["glioma", "meningioma", "pituitary"], 8)
FOUR = np.repeat(["glioma", "meningioma", "pituitary", "none"], 6)


def words(flags, yes="glioma", no="none"):
    return np.where(flags, yes, no)


def score(truth, answers, **options):
    tables = (pd.DataFrame({"case_id": range(24)} | each) for each in (truth, answers))
    scored = evaluate(*tables, Options(**options))
    return scored.summary.set_index("metric").value, " ".join(scored.report.reading)


@pytest.mark.parametrize(
    "answers",
    [
        {"p_glioma": SCORE},
        {"p_none": 1 - SCORE},
        {"p_tumor": SCORE},
        {"P No Tumor": 1 - SCORE},
        {"prob_glioma": SCORE},
        {"glioma_score": SCORE},
        {"p_1": SCORE, "p_0": 1 - SCORE},
        {"p_glioma": np.where(CALLED, SCORE, None), "p_none": np.where(CALLED, None, 1 - SCORE)},
    ],
    ids=lambda answers: " ".join(answers),
)
def test_one_score_is_enough_for_two_classes(answers):
    values, reading = score({"label": words(ILL)}, answers)
    assert all(values[key] == RIGHT for key in ("sensitivity", "specificity", "accuracy", "auc"))
    assert values.brier == pytest.approx(2 * (20 * 0.1**2 + 4 * 0.9**2) / 24)
    assert " scores “" in reading


@pytest.mark.parametrize("labels", [TYPES, FOUR])
def test_any_one_class_may_be_left_out(labels):
    for absent in set(labels):
        scores = {f"p_{n}": np.where(labels == n, 0.85, 0.05) for n in set(labels) - {absent}}
        values, reading = score({"label": labels}, scores)
        assert (values.accuracy, values.auc) == (1, 1)
        assert f"The score of “{absent}” is 1 minus the others" in reading


def test_one_types_score_is_not_taken_for_that_of_any_lesion():
    values, _ = score({"label": FOUR}, {"label": FOUR, "p_glioma": (FOUR == "glioma") * 0.9})
    assert "finding_auc" not in values


@pytest.mark.parametrize(
    ("reference", "predicted", "negative"),
    [
        (("1", "0"), ("1", "0"), ()),
        (("1.0", "0.0"), ("yes", "No"), ()),
        (("glioma", "notumor"), ("glioma_tumor", "no_tumor"), ()),
        (("Tumor", "Normal"), ("TRUE", "FALSE"), ()),
        (("glioma", "healthy"), ("1", "0"), ()),
        (("positive", "negative"), ("glioma", "none"), ()),
        (("krank", "gesund"), ("krank", "gesund"), ("Gesund",)),
        (("0", "1"), ("0", "1"), ("1",)),
    ],
)
def test_the_usual_words_for_no_tumour_are_known(reference, predicted, negative):
    truth, answers = {"label": words(ILL, *reference)}, {"label": words(CALLED, *predicted)}
    values, reading = score(truth, answers, negative=negative)
    assert all(values[key] == RIGHT for key in ("sensitivity", "specificity", "accuracy", "f1"))
    assert f"“{reference[1].lower()}”" in reading.partition("as a lesion")[0]


def test_classes_that_need_not_be_lesions_get_no_sensitivity_until_that_is_said():
    labels = {"label": np.tile(list("abc"), 8)}
    values, reading = score(labels, labels)
    assert (values.accuracy, "sensitivity" in values, "--negative" in reading) == (1, False, True)
    assert score(labels, labels, negative=("none",))[0].sensitivity == 1


@pytest.mark.parametrize("mark", ["#N/A", "NA", "nan"])
def test_a_missing_value_is_no_class_finding_or_patient(mark):
    first = np.arange(24) < 2
    truth = {"label": np.where(first, mark, words(ILL)), "patient_id": mark}
    values, reading = score(truth, {"label": words(ILL)})
    assert (values.sensitivity, values.accuracy) == (1, 1)
    assert "for want of a reference label or outline: 2 cases" in reading
    values, reading = score({"label": words(ILL)}, {"label": np.where(first, mark, words(ILL))})
    assert (values.sensitivity, "No answer was given for 2 cases" in reading) == (RIGHT, True)


@pytest.mark.parametrize(
    ("truth", "answers", "message"),
    [
        ({"label": words(ILL, no="sain")}, {"label": words(ILL, no="sain")}, "“sain” may be one"),
        ({"label": words(ILL, "tumor", "kein Tumor")}, {"finding": ILL}, "“kein tumor” may be"),
        ({"label": np.arange(24) % 4}, {"label": np.arange(24) % 4}, "“0”, “1”, “2”, “3” may be"),
        ({"label": words(ILL)}, {"label": words(ILL, no="ok")}, "names the class 'ok'"),
        ({"label": words(ILL)}, {"label": words(ILL, "gliomas")}, "spell them alike"),
        ({"label": words(ILL, no="meningioma")}, {"label": ILL * 1}, "names the class '0'"),
        ({"label": words(ILL)}, {"label": SCORE}, "names the class '0.1'"),
        ({"label": FOUR}, {"p_glioma": SCORE}, "add “p_meningioma”, “p_none”, “p_pituitary”"),
        ({"label": FOUR}, {f"p_{n}": 0.6 for n in set(TYPES)}, "add up to 1.80; add “p_none”"),
        ({"label": TYPES}, {f"p_{n}": 0.1 for n in set(TYPES)}, "add up to 0.30"),
        ({"label": words(ILL)}, {"p_class1": SCORE}, "the column p_class1 scores no class"),
        ({"label": words(ILL)}, {"label": words(ILL), "glioma": SCORE}, "name it p_glioma"),
        ({"label": words(ILL)}, {"guess": words(ILL)}, "“guess” cannot be scored"),
        ({"label": words(ILL)}, {"probability": SCORE}, "“probability” cannot be scored"),
        ({"label": words(ILL)}, {"label": words(CALLED), "probability": SCORE}, "name it p_tumour"),
        ({"diagnosis": words(ILL)}, {"label": words(ILL)}, "it has “case_id”, “diagnosis”"),
        ({"label": words(ILL), "seg": "a.png"}, {"mask": "a.png"}, "the column seg names files"),
        ({"mask": "a.png"}, {"label": "none", "mask_path": "a.png"}, "mask_path names files"),
        ({"mask": "a.png"}, {"label": "none", "boxes": "[]"}, "boxes seems to hold boxes"),
        ({"label": "a.nii.gz"}, {"mask": "a.nii.gz"}, "must be named mask"),
    ],
)
def test_what_is_not_certain_is_an_error_that_names_it(truth, answers, message):
    with pytest.raises(UnreadableError, match=message):
        score(truth, answers)


def test_a_negative_label_that_no_table_has_is_a_typo():
    with pytest.raises(UnreadableError, match="no label is 'sane'"):
        score({"label": words(ILL, no="sain")}, {"finding": ILL}, negative=("sane",))


def test_masks_against_labels_alone_give_findings_and_no_lesion_precision(tmp_path):
    mask = tmp_path / save(tmp_path / "a.png", square(4, 4, 8))
    values, reading = score({"label": words(ILL)}, {"mask": np.where(CALLED, str(mask), "")})
    assert (values.sensitivity, values.specificity) == (RIGHT, RIGHT)
    assert "lesion_precision" not in values
    assert "for want of an outline: 12 cases" in reading


def test_where_masks_state_the_findings_an_unknown_label_is_no_obstacle(tmp_path):
    mask = str(tmp_path / save(tmp_path / "a.png", square(4, 4, 8)))
    truth = {"label": words(ILL, "left", "right"), "mask": mask}
    assert score(truth, {"label": "tumour", "mask": mask})[0].dice == 1


def test_our_own_measurements_know_the_same_words(tmp_path):
    def labels(*typed):
        rows = [{"case_id": n, "image": "a.png", "label": each} for n, each in enumerate(typed)]
        cases = with_certain_labels(read_manifest(write_csv(tmp_path / "m.csv", rows)))
        return [case.label for case in cases]

    assert labels("0", "1") == labels("No Tumor", "yes") == ["none", "tumour"]
    with pytest.raises(UnreadableError, match="“sain” may mean"):
        labels("glioma", "sain")


def test_boxes_need_no_image_and_a_class_that_the_reference_lacks_does_not_hide_a_hit():
    boxes = '[{{"bbox": [2, 2, 9, 9], "score": 0.9, "label": "{}"}}]'.format
    values, reading = score({"lesions": boxes("glioma")}, {"lesions": boxes("lesion")})
    assert (values.lesion_precision, values.lesion_f1, values.map50) == (1, 1, 1)
    assert "The boxes' labels are not used" in reading


@pytest.mark.parametrize(
    "answers",
    [
        {"prediction": words(CALLED)},
        {"label": words(ILL), "prediction": words(CALLED)},
        {"Label": words(ILL, "Glioma", "No tumor"), "Predicted Class": words(CALLED)},
        {"label": ILL * 1, "y_pred": CALLED * 1},
        {"label": words(ILL), "predLabel": words(CALLED), "pred": CALLED},
        {"finding": ILL, "predicted_finding": CALLED},
        {"label": words(CALLED), "true_label": words(ILL)},
        {"label": words(CALLED), "error": ["none"] * 23 + ["slow"]},
        {"label": words(CALLED), "diagnosis": words(ILL), "contrast": SCORE > 2},
    ],
    ids=" ".join,
)
def test_the_models_column_is_scored_and_not_a_copy_of_the_reference(answers):
    values, _ = score({"label": words(ILL)}, answers)
    assert (values.sensitivity, values.specificity) == (RIGHT, RIGHT)
    assert values.get("accuracy", 10 / 12) == RIGHT


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        ({"resnet": words(CALLED)}, "“label”, “resnet” may each be the model's answer"),
        ({"resnet": CALLED * 1}, "“label”, “resnet” may each"),
        ({"prediction": SCORE}, "“label”, “prediction” may each"),
        ({"prediction": np.arange(24) % 4}, "“label”, “prediction” may each"),
        ({"resnet": words(CALLED, "G", "H")}, "“label”, “resnet” may each"),
        ({"target_pred": words(CALLED)}, "“label”, “target_pred” may each"),
        ({"probs": [[each, 1 - each] for each in SCORE]}, "“label”, “probs” may each"),
        ({"score": SCORE}, "“label”, “score” may each"),
        ({"probability": SCORE}, "“label”, “probability” may each"),
        ({"pred": words(CALLED), "output": words(~ILL)}, "“pred”, “output” may each"),
        ({"p_glioma": SCORE}, "repeats the reference in every case, while the highest scores"),
        ({"finding": CALLED}, "line 2 contradicts itself"),
        ({"lesions": np.where(CALLED, '[{"bbox": [1, 1, 4, 4]}]', "[]")}, "outlines differ"),
    ],
)
def test_where_names_do_not_tell_the_answer_from_the_copy_it_asks(beside, message):
    with pytest.raises(UnreadableError, match=message):
        score({"label": words(ILL)}, {"label": words(ILL)} | beside)


def test_one_table_can_be_both_sides_unless_its_label_may_be_the_answer():
    table = {"label": words(ILL), "prediction": words(CALLED)}
    values, reading = score(table, table)
    assert (values.accuracy, "read from the column “prediction”" in reading) == (RIGHT, True)
    table = {"label": words(CALLED), "Ground Truth": words(ILL)}
    with pytest.raises(UnreadableError, match="“label”, “ground_truth” differ"):
        score(table, table)


def test_a_perfect_column_is_scored_and_pointed_out():
    table = pd.DataFrame({"case_id": range(24), "label": words(ILL)})
    assert "repeats the reference in every case" in " ".join(evaluate(table, table).report.notes)


def test_a_copy_of_the_reference_mask_is_not_taken_for_the_models(tmp_path):
    true, half = (
        str(tmp_path / save(tmp_path / f"{top}.png", square(top, 4, 8))) for top in (4, 8)
    )
    assert score({"mask": true}, {"mask": true, "Pred Mask": half})[0].dice == 0.5
    assert score({"mask": true}, {"mask": half, "gt_mask": true})[0].dice == 0.5
    with pytest.raises(UnreadableError, match="“mask”, “unet” may each"):
        score({"mask": true}, {"mask": true, "unet": half})


@pytest.mark.parametrize(
    ("truth", "answers"),
    [
        ({"label": words(ILL)}, {"label": "none", "finding": ILL}),
        ({"label": words(ILL)}, {"label": "Glioma", "finding": "no"}),
        ({"label": "No tumour", "finding": "Yes"}, {"label": words(ILL)}),
    ],
)
def test_a_finding_that_contradicts_its_label_is_refused(truth, answers):
    with pytest.raises(UnreadableError, match="line 2 contradicts itself"):
        score(truth, answers)


def test_a_label_from_scores_keeps_to_the_stated_finding():
    values, _ = score({"label": words(ILL)}, {"finding": CALLED, "p_glioma": SCORE / 2})
    assert (values.sensitivity, values.accuracy) == (RIGHT, RIGHT)


def test_a_reference_that_contradicts_its_outline_is_named_and_left_out(tmp_path):
    full, empty = (
        str(tmp_path / save(tmp_path / f"{side}.png", square(4, 4, side))) for side in (8, 0)
    )
    rows = [
        ("sound", "glioma", full, ""),
        ("clear", "none", empty, ""),
        ("marked", "Normal", full, ""),
        ("boxed", "none", "", '[{"bbox": [1, 1, 4, 4]}]'),
        ("unboxed", "", full, "[]"),
        ("empty", "glioma", empty, ""),
    ]
    truth = pd.DataFrame(rows, columns=["case_id", "label", "mask", "lesions"])
    scored = evaluate(truth, truth[["case_id"]].assign(label="glioma", mask=full))
    assert [each.case_id for each in scored.report.problems] == list(truth.case_id[2:])
    counted = scored.summary.set_index("metric").cases
    assert counted[["sensitivity", "specificity", "accuracy", "dice"]].tolist() == [1, 1, 2, 1]
    assert "contradicts itself: 4 cases" in " ".join(scored.report.reading)

    outlined = evaluate(truth, truth[["case_id"]].assign(mask=full))
    assert outlined.cases.true_finding.tolist()[-1] is False
    assert "beside an empty outline counts as no lesion: 1 case" in " ".join(outlined.report.notes)


@pytest.mark.parametrize(
    "cells",
    [{"age": -1}, {"Age": "999 years"}, {"field_strength": 999}, {"slice_thickness_mm": 999}],
)
def test_a_code_for_unknown_is_no_subgroup(cells):
    with pytest.raises(UnreadableError, match="leave an unknown one blank"):
        score({"label": words(ILL)} | cells, {"label": words(CALLED)})


def with_label(label, lesion="glioma"):
    return {"label": [*words(ILL, lesion)[:-2], label, label]}


@pytest.mark.parametrize("label", ["No tumor seen", "no evidence of tumour", "Tumor not detected"])
def test_a_phrase_for_no_tumour_is_read_as_none(label):
    values, _ = score(with_label(label), {"label": words(CALLED)})
    assert (values.sensitivity, values.specificity, values.accuracy) == (RIGHT, RIGHT, RIGHT)


@pytest.mark.parametrize("lesion", ["glioma", "oval"])
@pytest.mark.parametrize(
    "label",
    [
        *("exclude", "EXCLUDED (motion)", "skip", "unclear", "glioma?", "-1", "tumour ruled out"),
        *("nnoe", "non", "nome", "nonee", "nromal", "helthy", "no tumr", "nothing", "kein Tumor"),
    ],
)
def test_a_label_that_may_be_no_lesion_never_counts_as_one(label, lesion):
    with pytest.raises(UnreadableError, match="line 24: label is"):
        score(with_label(label, lesion), {"label": words(CALLED, lesion)})


@pytest.mark.parametrize("label", ["gesund", "gliomma"])
def test_a_stray_word_among_diagnoses_is_asked_about(label):
    with pytest.raises(UnreadableError, match="line 24: label is"):
        score(with_label(label), {"label": words(CALLED)})


def test_naming_one_negative_label_does_not_make_lesions_of_the_doubtful_ones():
    truth = {"label": [*words(ILL, no="sain")[:-1], "not seen"]}
    with pytest.raises(UnreadableError, match="label is 'not seen'"):
        score(truth, {"finding": CALLED}, negative=("sain",))


@pytest.mark.parametrize(
    ("label", "lesion", "negative"),
    [
        *((each, "glioma", ()) for each in ("non-Hodgkin lymphoma", "DNET", "toxoplasmosis")),
        *((each, "oval", ()) for each in ("bone", "lymph node", "abnormal", "grade 2")),
        ("Rathke", "glioma", ("none",)),
        ("clear cell carcinoma", "glioma", ()),
        ("normal pressure hydrocephalus", "glioma", ()),
    ],
)
def test_other_diagnoses_stay_lesions(label, lesion, negative):
    values, _ = score(with_label(label, lesion), {"finding": CALLED}, negative=negative)
    assert values.sensitivity == pytest.approx(10 / 14)


@pytest.mark.parametrize(
    ("true", "given", "message"),
    [
        ("{:02}", "{}", "it has '0', the manifest '00'"),
        ("{}", "{:02}", "it has '00', the manifest '0'"),
        ("Case-{:02}", "case_{}", "written otherwise than in the manifest in 24 rows"),
        ("{}", "{:x}", "6 of its 24 case_ids are not in the manifest"),
    ],
)
def test_ids_that_were_rewritten_are_no_misses(true, given, message):
    ids = [[each.format(number) for number in range(24)] for each in (true, given)]
    with pytest.raises(UnreadableError, match=message):
        score({"case_id": ids[0], "label": words(ILL)}, {"case_id": ids[1], "finding": CALLED})
