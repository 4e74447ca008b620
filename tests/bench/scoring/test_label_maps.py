"""Folders of label maps, scored by region and by label."""

import nibabel
import numpy as np
import pytest

from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.data.errors import OptionError, UnreadableError


def tumour(core=1, oedema=2, enhancing=4):
    labels = np.zeros((20, 20, 8), np.uint8)
    labels[2:6, 4:12, 2:6], labels[6:14, 4:12, 2:6], labels[14:16, 4:12, 2:6] = (
        core,
        oedema,
        enhancing,
    )
    return labels


def folder(path, **maps):
    path.mkdir()
    for name, labels in maps.items():
        nibabel.save(nibabel.Nifti1Image(labels, np.diag([1, 1, 2, 1])), path / f"{name}.nii.gz")
    return path


def score(tmp_path, truth, predicted, *regions):
    folders = folder(tmp_path / "truth", **truth), folder(tmp_path / "predicted", **predicted)
    return evaluate(*folders, Options(regions=regions))


def test_wrong_classes_score_zero_by_label_and_the_report_opens_with_the_merging(tmp_path):
    scored = score(tmp_path, {"a": tumour()}, {"a": tumour(2, 4, 1)})
    (case,) = scored.cases.itertuples()
    assert (case.dice, case.dice_label_1, case.dice_label_2, case.dice_label_4) == (1, 0, 0, 0)
    assert scored.report.reading[0].startswith("The masks have several labels: the reference masks")


def test_brats_regions_take_3_or_4_as_enhancing(tmp_path):
    truth = {"same": tumour(), "no_rim": tumour(), "false_rim": tumour(enhancing=0)}
    predicted = {"same": tumour(enhancing=3), "no_rim": tumour(enhancing=2), "false_rim": tumour()}
    scored = score(tmp_path, truth, predicted, "brats", "oedema=2")
    cases = scored.cases.set_index("case_id")
    dice = cases[["dice_whole", "dice_core", "dice_enhancing", "dice_oedema"]]
    assert dice.loc["same"].tolist() == [1, 1, 1, 1]
    assert dice.loc["no_rim"].tolist() == pytest.approx([1, 0.8, 0, 16 / 18])
    assert cases.loc["no_rim", ["lesion_dice_core", "lesion_hd95_mm_core"]].tolist() == [0.5, 187]
    assert (cases.hd95_mm_core["same"], np.isnan(cases.hd95_mm_enhancing["no_rim"])) == (0, True)
    assert "dice_label_4" not in cases
    counted = scored.summary.set_index("metric").cases
    assert (counted.dice_enhancing, counted.false_alarms_enhancing) == (2, 1)


def test_beside_3_label_4_is_a_cavity_in_every_case_and_no_tumour(tmp_path):
    truth = {"both": tumour(3), "cavity": tumour(2), "resected": tumour(0, 0)}
    scored = score(tmp_path, truth, truth | {"both": tumour(3, enhancing=0)}, "brats", "cavity=4")
    cases = scored.cases.set_index("case_id")
    assert cases.loc["both", ["dice", "dice_whole", "dice_core", "dice_enhancing"]].eq(1).all()
    assert cases.dice_cavity.tolist() == [0, 1, 1]
    assert cases.loc["cavity", ["dice_core", "dice_enhancing"]].isna().all()
    assert cases.true_finding.tolist() == [True, True, False]
    assert (scored.report.regions["enhancing"], scored.report.problems) == ([3], [])
    assert "4 is the resection cavity" in " ".join(scored.report.reading)


def test_a_predicted_cavity_is_not_enhancing_either(tmp_path):
    scored = score(tmp_path, {"a": tumour(3, enhancing=0)}, {"a": tumour(3)}, "brats")
    assert scored.cases.dice_enhancing[0] == 1


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        ({"a": tumour(), "b": tumour(enhancing=3)}, {"a": tumour(), "b": tumour()}),
        ({"a": tumour()}, {"a": tumour(3)}),
    ],
)
def test_a_set_in_which_4_may_be_either_is_refused(truth, predicted, tmp_path):
    with pytest.raises(UnreadableError, match="hold both 3 and 4"):
        score(tmp_path, truth, predicted, "brats")


def test_a_label_that_brats_lacks_gets_no_brats_score(tmp_path):
    scored = score(tmp_path, {"a": tumour(5)}, {"a": tumour()}, "brats")
    assert "holds the label 5" in scored.report.problems[0].cause
    assert scored.cases.dice_core.isna().all()


def test_binary_masks_get_no_scores_by_label_and_no_region_that_they_lack(tmp_path):
    scored = score(tmp_path, {"a": tumour(1, 1, 1)}, {"a": tumour(255, 255, 255)})
    assert (scored.cases.dice[0], scored.report.regions) == (1, {})
    assert scored.cases.filter(like="_label_").empty
    with pytest.raises(UnreadableError, match=r"they hold \[1, 255\]"):
        evaluate(tmp_path / "truth", tmp_path / "predicted", Options(regions=("core=2,4",)))


@pytest.mark.parametrize("texts", [["core"], ["core=0,1"], ["a b=1"], ["brats", "core=1"]])
def test_a_wrong_region_is_refused(texts):
    with pytest.raises(OptionError, match="region"):
        Options(regions=tuple(texts))


def test_files_are_paired_by_name_and_an_unpaired_one_is_named(tmp_path):
    truth = {"a_seg": tumour(), "b": tumour(), "clear": tumour(0, 0, 0)}
    scored = score(tmp_path, truth, {"a_pred": tumour(), "c": tumour(), "clear": tumour(0, 0, 0)})
    assert scored.cases.dice.fillna(-1).tolist() == [1, 0, -1]
    assert [problem.case_id for problem in scored.report.problems] == ["b", "c"]
