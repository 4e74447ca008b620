"""The parts of a paper: its tables, gallery, methods, checklists and LaTeX."""

import shutil
import subprocess

import cv2
import numpy as np
import pandas as pd
import pypdf
import pytest
from sklearn import metrics

import candidscan
from candidscan.bench.scoring.evaluation_report.gallery import (
    MODEL_COLOUR,
    REFERENCE_COLOUR,
    SIDE_PX,
)
from tests.tables import save, square

RNG = np.random.default_rng(0)
CLASSES = np.array(["glioma", "meningioma", "none"])
TABLE = pd.DataFrame(
    {
        "patient": np.arange(90) // 2,
        "age": np.repeat(RNG.integers(20, 80, 45), 2),
        "sex": np.repeat(RNG.choice(["F", "M"], 45), 2),
        "truth": np.repeat(CLASSES, 30),
    }
)
TABLE["a"], TABLE["b"] = (
    TABLE.truth.mask(RNG.random(90) < x, RNG.choice(CLASSES, 90)) for x in (0.3, 0.6)
)
AWKWARD = r"[1] 50%_& \input{x} #$^~ Århus 模型"


def of_labels(table=TABLE, models=("a", "b")):
    return candidscan.evaluate(table, truth_column="truth", prediction_column=models)


@pytest.fixture(scope="module")
def labels():
    return of_labels()


@pytest.fixture(scope="module")
def outlines():
    """The model's square lies further to the right in each case, and is missing in the last."""
    truth = {f"case_{n}": square(8, 4, 12, (32, 32)) for n in range(12)}
    marked = {f"case_{n}": square(8, 4 + n, 12 * (n < 11), (32, 32)) for n in range(12)}
    return candidscan.compare(truth, marked, truth, names=[AWKWARD, "b"], pixel_mm=1)


def test_each_class_has_the_figures_of_scikit_learn(labels):
    for (model, name), row in labels.classes.set_index(["model", "class"]).iterrows():
        true, given = (
            TABLE[x] != "none" if name == "any lesion" else TABLE[x] == name
            for x in ("truth", model)
        )
        (npv, ppv), (specificity, sensitivity), *_ = metrics.precision_recall_fscore_support(
            true, given
        )
        assert [row.sensitivity, row.specificity, row.ppv, row.npv] == pytest.approx(
            [sensitivity, specificity, ppv, npv]
        )
        assert [row.tn, row.fp, row.fn, row.tp] == [*metrics.confusion_matrix(true, given).flat]
    assert len(labels.classes) == 2 * 4


def test_the_cohort_counts_patients_apart_from_cases(labels):
    cohort, patients = labels.cohort.set_index("level"), TABLE.drop_duplicates("patient")
    women = (patients.sex == "F").sum()
    assert cohort.loc["female", ["patients", "cases"]].tolist() == [women, 2 * women]
    assert cohort.loc["glioma", ["patients", "cases"]].tolist() == [15, 30]
    assert labels.report.cohort.age.median == patients.age.median()
    assert set(cohort.characteristic) == {"reference", "age", "sex"}


def test_a_median_stands_beside_each_models_mean(outlines):
    dice = [1 - n / 12 for n in range(11)] + [0]
    rows = outlines.models.query("metric == 'dice'")[["value", "median"]].to_numpy()
    assert rows.ravel() == pytest.approx([np.mean(dice), np.median(dice), 1, 1], abs=1e-6)
    assert f"median {np.median(dice):.3f}" in outlines.main_result


def test_the_gallery_opens_with_the_worst_case_and_draws_both_outlines_in_place(outlines):
    assert outlines.worst.case_id.tolist() == [f"case_{n}" for n in (*range(10, 0, -1), 11)]
    assert outlines.worst.error.iloc[[0, -1]].tolist() == ["Dice 0.17", "Missed"]
    sheet = cv2.imdecode(np.frombuffer(outlines.files()["worst.png"], np.uint8), cv2.IMREAD_COLOR)
    for colour, left in ((REFERENCE_COLOUR, 4), (MODEL_COLOUR, 14)):
        columns = (
            np.argwhere((sheet[:SIDE_PX, :SIDE_PX] == colour).all(axis=2))[:, 1] * 32 / SIDE_PX
        )
        assert [columns.min(), columns.max()] == pytest.approx([left, left + 12], abs=0.5)
    assert "worst.png" not in outlines.without_pictures().files()


def test_a_classifiers_worst_cases_show_their_pictures(tmp_path):
    image = tmp_path / save(tmp_path / "a.png", square(4, 4, 8))
    scored = of_labels(TABLE.assign(image=image), "a")
    assert (
        scored.cases.set_index("case_id")
        .query("label != true_label")
        .index.isin(scored.worst.case_id)
        .sum()
        == len(scored.worst)
        > 0
    )
    assert "data:image/jpeg" in scored.html()
    assert "reference is blue" not in scored.html()


def test_the_methods_hold_only_what_was_run(labels, outlines):
    alone = of_labels(
        TABLE.drop(columns=["patient", "age", "sex"]).assign(a=[None, *TABLE.a[1:]]), "a"
    )
    for words, runs in {
        "90 cases from 45 patients": [labels],
        "bootstrap resamples of patients": [labels],
        "swaps the two models' answers by patient": [labels, outlines],
        "Benjamini-Hochberg": [labels, outlines],
        f"one family of {len(labels.comparisons)} tests": [labels],
        "Subgroups were formed by age and sex": [labels],
        "Dice coefficient, normalized surface Dice at 2 mm": [outlines],
        "taken as independent": [outlines, alone],
        "For 1 case, a gave no answer": [alone],
        "McNemar's exact test": [outlines],
        "ROC curve": [],
    }.items():
        assert [each for each in (labels, outlines, alone) if words in each.methods] == runs, words


def test_the_checklists_leave_open_what_a_run_cannot_know(labels):
    items = labels.checklists.set_index(["guideline", "item"])
    assert items.groupby("guideline").size().to_dict() == {"CLAIM 2024": 44, "TRIPOD+AI": 52}
    assert ((items.state == "open") == (items.answer == "")).all()
    claim = items.loc["CLAIM 2024"]
    assert claim.index[claim.state == "answered"].tolist() == ["28", "29", "37", "38"]
    assert claim.answer["37"] == labels.main_result
    assert items.state["TRIPOD+AI", "23b"] == "open"  # no site is named
    assert "answered" not in set(of_labels(TABLE[::10], "a").checklists.state)


def test_saving_removes_no_file_from_a_folder_that_held_no_report(labels, tmp_path):
    (tmp_path / "roc.pdf").write_text("mine")
    labels.save(tmp_path)
    assert (tmp_path / "roc.pdf").read_text() == "mine"


@pytest.mark.parametrize("kind", ["outlines", "scores"])
def test_the_latex_compiles_and_names_stay_text(kind, outlines, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    scored = outlines
    if kind == "scores":
        table = TABLE.assign(site=["*A|B<", AWKWARD, "-1--2"] * 30, a=np.linspace(0.9, 0.1, 90))
        scored = candidscan.evaluate(
            table, truth_column="truth", prediction_column="a", names=AWKWARD
        )
    scored.save(tmp_path)
    tables = [path.name for path in tmp_path.glob("*.tex") if path.name != "report.tex"]
    assert {"cohort.tex", "summary.tex", "checklists.tex"} < set(tables)
    inputs = "".join(f"\\input{{{name}}}\n\n" for name in tables)
    document = (tmp_path / "report.tex").read_text("utf-8")
    (tmp_path / "all.tex").write_text(
        document.replace(r"\end{document}", inputs + r"\end{document}"), "utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    text = "".join(pypdf.PdfReader(tmp_path / "all.pdf").pages[0].extract_text().split())
    assert all(each in text for each in ("[1]50%", "\\input{x}#$", "U+6A21", "Methods"))
