"""One table, arrays and YOLO's text files give the figures that scikit-learn and pycocotools do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

import candidscan
from candidscan.bench.scoring.inputs.memory import memory_file
from tests.command_line import run
from tests.tables import read_csv, save, square, workbook_bytes, write_csv

RNG = np.random.default_rng(0)
NAMES = np.array(["Grade A", "Grade B", "Grade C"])
TRUE = np.arange(60) % 3
SCORES = special.softmax(2 * np.eye(3)[TRUE] + RNG.normal(size=(60, 3)), axis=1)
GIVEN = SCORES.argmax(axis=1)
ILL, RISK = TRUE > 0, 1 - SCORES[:, 0]


def values(evaluation):
    return evaluation.summary.set_index("metric").value


def one_table(columns, *models, **options):
    table = pd.DataFrame(columns)
    return candidscan.evaluate(table, truth_column="y", prediction_column=models, **options)


@pytest.mark.parametrize("name", ["results.csv", "results.tsv", "results.xlsx", "results.md"])
def test_one_table_needs_no_other_file_and_no_case_id(name, tmp_path):
    rows = [["Subject", "Ground Truth", "ResNet"]]
    rows += [[f"s{n // 2}", NAMES[TRUE[n]], NAMES[GIVEN[n]]] for n in range(60)]
    text = "\n".join(map(("\t" if "tsv" in name else ",").join, rows))
    text = f"Here it is:\n```csv\n{text}\n```\nGood luck!\n" if "md" in name else text
    (tmp_path / name).write_bytes(workbook_bytes(rows) if "xlsx" in name else text.encode())
    columns = ("--truth-column", "ground truth", "--prediction-column", "ResNet")
    result = run("evaluate", tmp_path / name, *columns, "--out", tmp_path / "out")
    accuracy = read_csv(tmp_path / "out/summary.csv", "metric")["accuracy"]
    assert (result.exit_code, accuracy["patients"], accuracy["cases"]) == (0, "30", "60")
    assert float(accuracy["value"]) == pytest.approx(metrics.accuracy_score(TRUE, GIVEN), abs=1e-6)
    assert "taken as independent" not in result.stderr


def test_a_patient_id_in_another_letter_case_is_the_same_patient():
    columns = {"y": NAMES[TRUE], "a": NAMES[GIVEN]}
    clean = one_table(columns | {"patient_id": [f"p{n // 2}" for n in range(60)]}, "a")
    typed = one_table(columns | {"patient_id": [f"{'pP'[n % 2]}{n // 2}" for n in range(60)]}, "a")
    assert typed.summary.set_index("metric").patients["accuracy"] == 30
    pd.testing.assert_frame_equal(typed.summary, clean.summary)


@pytest.mark.parametrize("names", [["cat", "dog"], [0, 1], [1, 2], [-1, 1], ["HGG", "LGG"]])
def test_any_two_class_names_are_scored_and_rows_are_said_to_be_independent(names):
    scored = one_table({"y": np.take(names, ILL), "a": np.take(names, GIVEN > 0)}, "a")
    expected = metrics.balanced_accuracy_score(ILL, GIVEN > 0)
    assert values(scored).balanced_accuracy == pytest.approx(expected)
    assert "taken as independent" in " ".join(scored.report.notes)


@pytest.mark.parametrize(
    ("truth", "column", "scores", "options"),
    [
        (ILL * 1, "fold_0", RISK, {}),
        (ILL * 1, "prob_0", 1 - RISK, {}),
        (ILL * 1, "p0", 1 - RISK, {}),
        (ILL * 1, "P(normal)", 1 - RISK, {}),
        (np.where(ILL, "b", "a"), "net", RISK, {"negative": "a"}),
        (np.take(["normal", "glioma", "meningioma"], TRUE), "net", RISK, {"threshold": 0.7}),
    ],
)
def test_a_column_of_scores_is_that_of_a_lesion_unless_it_names_a_class(
    truth, column, scores, options
):
    found = values(one_table({"y": truth, column: scores}, column, **options))
    assert found.finding_auc == pytest.approx(metrics.roc_auc_score(ILL, RISK))
    called = options.get("threshold", 0.5) <= RISK
    assert found.sensitivity == pytest.approx(metrics.recall_score(ILL, called))
    assert ("accuracy" in found) == (len(set(truth)) == 2)


def test_scores_by_class_are_read_alike_from_columns_arrays_and_files(tmp_path):
    columns = {f"prob {name}": SCORES[:, n] for n, name in enumerate(NAMES)}
    np.save(tmp_path / "true.npy", np.eye(3)[TRUE])
    np.save(tmp_path / "scores.npy", SCORES)
    np.savez(tmp_path / "both.npz", y=NAMES[TRUE], net=SCORES)
    for scored in (
        one_table({"y": NAMES[TRUE], "pred": NAMES[GIVEN], **columns}, "pred,prob_*"),
        one_table({"y": NAMES[TRUE], **dict(zip(NAMES + "_vit", SCORES.T, strict=True))}, "*_vit"),
        candidscan.evaluate(list(NAMES[TRUE]), SCORES),
        candidscan.evaluate(tmp_path / "true.npy", tmp_path / "scores.npy", classes=NAMES),
        candidscan.evaluate(tmp_path / "both.npz", truth_column="y", prediction_column="net"),
    ):
        expected = metrics.roc_auc_score(TRUE, SCORES, multi_class="ovr")
        assert values(scored).auc == pytest.approx(expected)
        assert scored.cases.label.tolist() == [name.lower() for name in NAMES[GIVEN]]


@pytest.mark.parametrize(
    ("columns", "model", "words"),
    [
        ({"y": TRUE, "a": GIVEN}, "b", "no column “b”; it has “y”, “a”"),
        ({"y": TRUE, "a": None}, "a", "the column “a” is empty"),
        ({"y": TRUE + 1, "a": GIVEN}, "a", "the model has the classes “0”, “1”, “2”"),
        ({"y": NAMES[TRUE], "a": GIVEN}, "a", "name the numbers in the option classes"),
        ({"y": RISK, "a": GIVEN}, "a", "holds scores, where classes belong"),
        ({"y": np.where(ILL, "b", "a"), "a": RISK}, "a", "class of the low scores"),
        ({"y": TRUE, "prob_1": SCORES[:, 1]}, "prob_1", "scores of all classes as one model"),
        ({"y": ILL, "a": RISK * 9}, "a", "a is '.*', which is not a number from 0 to 1"),
        ({"y": ILL, "a": RISK > 0.5, "c": np.maximum(RISK, 1 - RISK)}, "a,c", "c is not the score"),
        ({"y": TRUE, "a": GIVEN, "b": GIVEN}, "a,b", "give each model on its own"),
        ({"y": TRUE, "a": GIVEN, "subject": TRUE, "mrn": TRUE}, "a", "may each name the patient"),
        (
            {"y": TRUE, "a": GIVEN, "image": np.arange(60) // 2, "model": ["u", "v"] * 30},
            "a",
            "each “image” has a row for each “model”",
        ),
    ],
)
def test_a_table_whose_meaning_is_not_certain_gets_the_cause(columns, model, words):
    with pytest.raises(candidscan.UnreadableError, match=words):
        one_table(columns, model)


@pytest.mark.parametrize("column", ["Patient Name", "patient #", "Study ID", "case"])
def test_rows_that_share_an_id_are_not_independent(column):
    table = {"y": ILL, "a": GIVEN > 0, "id": np.arange(60) // 2, column: np.arange(60) // 3}
    assert one_table(table, "a").report.cohort.patients == 20


def test_one_hot_answers_are_labels_and_no_scores():
    found = values(candidscan.evaluate(NAMES[TRUE], np.eye(3)[GIVEN]))
    assert (found.accuracy, "auc" in found) == (pytest.approx(np.mean(TRUE == GIVEN)), False)


def test_series_in_different_orders_are_not_paired_by_position():
    with pytest.raises(candidscan.OptionError, match="different orders"):
        candidscan.evaluate(pd.Series(TRUE), pd.Series(GIVEN).sort_values())


@pytest.mark.parametrize("axis", [0, -1])
def test_a_masks_channels_are_classes_and_no_slices(axis, tmp_path):
    true, marked = (np.stack([x == 0, x > 0], axis) for x in (square(4, 4, 8), square(4, 8, 8)))
    for folder, mask in (("true", true), ("net", marked)):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", mask)
    for sides, count in (
        ((true, marked), 1),
        ((np.stack([true] * 3), np.stack([0.1 + 0.8 * marked] * 3)), 3),
        ((tmp_path / "true", tmp_path / "net"), 1),
    ):
        assert candidscan.evaluate(*sides).cases.dice.tolist() == [0.5] * count
    with pytest.raises(candidscan.UnreadableError, match="channels is not the background"):
        candidscan.evaluate(true, ~marked)


def test_one_column_is_not_two_models():
    with pytest.raises(candidscan.OptionError, match="names a column twice"):
        one_table({"y": TRUE, "a": GIVEN}, "a", "A")


def test_arrays_of_unequal_length_and_pickles_are_refused(tmp_path):
    with pytest.raises(candidscan.UnreadableError, match=r"shape \(59,\), and truth \(60,\)"):
        candidscan.evaluate(TRUE, GIVEN[1:])
    np.save(tmp_path / "objects.npy", NAMES.astype(object))
    with pytest.raises(candidscan.UnreadableError, match="astype"):
        candidscan.evaluate(tmp_path / "objects.npy", GIVEN)


def test_a_stack_of_masks_is_one_case_or_many_and_a_changed_one_is_scored_again(tmp_path):
    np.save(tmp_path / "true.npy", [square(4, 4, 8)] * 2)
    for left, options, dice in (
        (8, [], ["0.5"]),
        (4, [], ["1.0"]),
        (8, ["--stacked"], ["0.5"] * 2),
    ):
        np.save(tmp_path / "net.npy", [square(4, left, 8)] * 2)
        run("evaluate", tmp_path / "true.npy", tmp_path / "net.npy", "--out", tmp_path, *options)
        assert [row["dice"] for row in read_csv(tmp_path / "cases.csv")] == dice


def test_a_file_in_memory_reaches_a_cluster_worker():
    assert pickle.loads(pickle.dumps(memory_file("a/b.npy", b"mask"))).read_bytes() == b"mask"


# The square at rows 8 to 16 and columns 10 to 20, in a picture of 32 rows and 40 columns.
BOX, POLYGON = "0.375 0.375 0.25 0.25", "0.25 0.25 0.5 0.25 0.5 0.5 0.25 0.5"


def yolo_files(folder, **lines):
    folder.mkdir(parents=True)
    for stem, text in lines.items():
        (folder / f"{stem}.txt").write_text(text)
    return folder


@pytest.fixture
def manifest(tmp_path):
    lesion = np.zeros((32, 40), bool)
    lesion[8:16, 10:20] = True
    ill = {"mask": save(tmp_path / "mask.png", lesion), "label": "glioma"}
    rows = [
        {"case_id": n, "image": save(tmp_path / f"{x}.jpg", lesion)} for n, x in enumerate("abc")
    ]
    return write_csv(
        tmp_path / "m.csv", [rows[0] | ill, rows[1] | ill, rows[2] | {"label": "none"}]
    )


@pytest.mark.parametrize("shape", [BOX, POLYGON])
@pytest.mark.parametrize("confidence", ["", " 0.8"])
def test_yolos_outputs_are_placed_on_the_picture_and_no_file_is_no_detection(
    shape, confidence, manifest, tmp_path
):
    yolo_files(tmp_path / "predict/labels", a=f"0 {shape}{confidence}\n")
    save(tmp_path / "predict/a.jpg", square(0, 0, 3))  # as YOLO draws its boxes on a copy
    scored = candidscan.evaluate(manifest, tmp_path / "predict")
    assert scored.report.problems == []
    assert scored.cases.finding.tolist() == [True, False, False]
    assert scored.cases.found_lesions.tolist() == [1, 0, 0]
    assert scored.cases.dice.fillna(-1).tolist() == ([1, 0, -1] if shape == POLYGON else [-1] * 3)
    assert ("map50" in scored.report.by_case.metrics) == bool(confidence)


def test_yolos_labels_serve_as_the_reference_with_their_class_names(tmp_path):
    labels = yolo_files(tmp_path / "set/labels/val", a=f"1 {BOX}", b=f"0 {BOX}")
    (tmp_path / "set/data.yaml").write_text("names: [glioma, meningioma]")
    for stem in "abc":
        save(tmp_path / f"set/images/val/{stem}.png", square(0, 0, 3))
    lines = {"a": f"1 {BOX} 0.9", "b": f"1 {BOX} 0.8", "c": f"0 {BOX} 0.1"}
    cases = candidscan.evaluate(labels, yolo_files(tmp_path / "net", **lines), threshold=0.25).cases
    assert cases.true_label.tolist() == ["meningioma", "glioma", "none"]
    assert cases.label.tolist() == ["meningioma", "meningioma", "none"]
    assert cases[["found_lesions", "false_lesions"]].to_numpy().tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ({"x": f"0 {BOX}"}, "named after no case's picture"),
        ({"a": "0 15 12 10 8"}, "line 1 is not a class, a box"),
        ({"a": f"0 {BOX} 0.5\n0 {BOX}"}, "some lines have no confidence"),
    ],
)
def test_wrong_yolo_files_get_their_cause(lines, words, manifest, tmp_path):
    with pytest.raises(candidscan.UnreadableError, match=words):
        candidscan.evaluate(manifest, yolo_files(tmp_path / "net", **lines))
