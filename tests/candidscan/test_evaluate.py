import json

import nibabel
import numpy as np
import pytest
import surface_distance
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.builders import sample_png
from tests.command_line import run
from tests.tables import blobs, read_csv, save, square, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
LESION = square(4, 6, 10)


def evaluate(folder, cases, predictions, *options):
    tables = write_csv(folder / "m.csv", cases), write_csv(folder / "p.csv", predictions)
    result = run("evaluate", *tables, "--out", folder / "out", *options)
    report = json.loads((folder / "out/report.json").read_text())
    return result, read_csv(folder / "out/cases.csv", "case_id"), report


def lesions(folder, names, **cells):
    file = save(folder / "lesion.png", LESION)
    return [{"case_id": name, "image": file, "mask": file, **cells} for name in names]


def nifti(path, array, affine):
    nibabel.save(nibabel.Nifti1Image(array.astype(np.uint8), affine), path)
    return path.name


def test_every_case_that_cannot_be_scored_is_named_and_counts_as_a_miss(tmp_path):
    cases = lesions(tmp_path, ["good", "missing", "small", "soft", "refused", "=1+1"], pixel_mm=1)
    masks = {
        "good": "lesion.png",
        "small": save(tmp_path / "small.png", LESION[:20]),
        "soft": save(tmp_path / "soft.png", np.arange(32 * 40).reshape(32, 40) % 256),
        "refused": "lesion.png",
        "'=1+1": "lesion.png",
        "stranger": "",
    }
    predictions = [{"case_id": name, "mask": mask} for name, mask in masks.items()]
    predictions[3]["verdict"] = "refused"
    result, table, report = evaluate(tmp_path, cases, predictions)
    assert result.exit_code == 1
    assert [float(row["dice"]) for row in table.values()] == [1, 0, 0, 0, 0, 1]
    causes = {each["case_id"]: each["cause"] for each in report["problems"]}
    assert list(causes) == ["missing", "small", "soft", "stranger"]
    assert "it is 40 × 20 × 1, and the image is 40 × 32 × 1" in causes["small"]
    assert all(f"{name}: " in result.stderr for name in causes)


def test_a_volume_is_scored_in_millimetres_however_its_mask_is_stored(tmp_path):
    truth, marked = blobs(0, (12, 14, 6)), blobs(1, (12, 14, 6))
    affine = np.diag([0.7, 1.2, 4, 1])
    mirrored = affine @ nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [11, 0, 0])
    shifted = affine @ nibabel.affines.from_matvec(np.eye(3), [0, 3, 0])
    file = nifti(tmp_path / "truth.nii.gz", truth, affine)
    stored = {
        "same": (marked, affine),
        "mirrored": (marked[::-1], mirrored),
        "moved": (marked, shifted),
    }
    _, table, _ = evaluate(
        tmp_path,
        [{"case_id": name, "image": file, "mask": file} for name in stored],
        [
            {"case_id": name, "mask": nifti(tmp_path / f"{name}.nii", *stored[name])}
            for name in stored
        ],
        "--nsd-mm=1.5",
    )
    distances = surface_distance.compute_surface_distances(truth, marked, (0.7, 1.2, 4))
    nsd = surface_distance.compute_surface_dice_at_tolerance(distances, 1.5)
    assert [float(table[name]["nsd"]) for name in stored] == pytest.approx([nsd, nsd, 0], abs=1e-4)
    assert "it lies 3.0 voxels away" in table["moved"]["problem"]


def test_a_series_is_also_scored_whole_in_the_order_of_its_slices(tmp_path):
    file, shared = (
        save(tmp_path / "a.png", LESION),
        {"series_id": "s", "pixel_mm": 1, "slice_mm": 5},
    )
    cases = [
        {"case_id": index, "image": file, "slice_index": index, **shared}
        | ({"mask": file} if index < 2 else {"label": "none"})
        for index in (0, 3, 1, 2)
    ]
    predictions = [{"case_id": index, "mask": "" if index == 2 else file} for index in range(4)]
    _, table, _ = evaluate(tmp_path, cases, predictions)
    (series,) = read_csv(tmp_path / "out/series.csv")
    assert [table[name]["dice"] for name in "0123"] == ["1.0", "1.0", "", "0.0"]
    assert [float(series[name]) for name in ("dice", "found_lesions", "false_lesions")] == [
        0.8,
        1,
        1,
    ]
    assert float(series["hd95_mm"]) == 10


def test_what_the_predictions_lack_is_left_out_and_named(tmp_path):
    cases = [
        {"case_id": n, "image": "unread.png", "label": ("A", "None")[n % 2]} for n in range(20)
    ]
    labels = ["a", "none"] * 9 + ["", "cyst"]
    result, _, report = evaluate(
        tmp_path, cases, [{"Case ID": n, "Label": label} for n, label in enumerate(labels)]
    )
    level = report["by_case"]
    assert result.exit_code == 0
    assert {key: each["overall"]["value"] for key, each in level["metrics"].items()} == {
        **dict.fromkeys(("sensitivity", "specificity", "accuracy", "balanced_accuracy"), 0.9),
        **dict.fromkeys(("precision", "f1"), 0.9),
        "npv": None,
        "macro_f1": pytest.approx(18 / 19),
        "accuracy_where_typed": None,
    }
    assert level["confusion"]["counts"] == [[9, 0, 0, 1], [0, 9, 1, 0]]
    assert {"dice", "map50", "auc", "ece"} < set(level["left_out"])
    assert "Left out, as the report explains: Dice;" in result.stderr
    assert any("count as wrong: cyst" in note for note in report["notes"])


def test_only_case_id_is_required(tmp_path):
    result, _, report = evaluate(tmp_path, lesions(tmp_path, "ab"), [{"case_id": n} for n in "ab"])
    assert (result.exit_code, report["by_case"]["metrics"]) == (0, {})


def test_boxes_in_an_uncertain_region_are_forgiven(tmp_path):
    doubted = save(tmp_path / "doubted.png", square(20, 20, 10))
    boxes = [
        {"box": {"first_row": 4, "last_row": 13, "first_col": 6, "last_col": 15}, "score": 0.9},
        {"bbox": [22, 22, 5, 5], "score": 0.8},
        {"bbox": [30, 0, 5, 5], "score": 0.7},
    ]
    cases = lesions(tmp_path, "a", uncertain=doubted) + lesions(tmp_path, "b")
    predictions = [{"case_id": name, "lesions": json.dumps(boxes)} for name in "ab"]
    _, table, _ = evaluate(tmp_path, cases, predictions)
    counts = [
        [float(row[name]) for name in ("found_lesions", "false_lesions")] for row in table.values()
    ]
    assert counts == [[1, 1], [1, 2]]


def test_names_stay_text_in_the_report_and_it_asks_no_host(tmp_path):
    name = "<img src=http://example.invalid/x> $x$"
    cases = lesions(tmp_path, range(10), grade=name) + lesions(tmp_path, ["<script>"], grade="low")
    evaluate(tmp_path, cases, [{"case_id": n, "mask": ""} for n in range(10)], "--by", "Grade")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "grade: &lt;img src=http" in page
    assert "<script" not in page
    assert "<img src=http" not in page


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"case_id": "b"}, "no case_id is in the manifest: it has 'b', the manifest 'a'"),
        ({"case_id": "a", "p_x": 85}, "line 2: p_x is '85', which is not a number from 0 to 1"),
        ({"case_id": "a", "finding": "maybe"}, "which is not true or false"),
        ({"case_id": "a", "lesions": "[[1, 2]]"}, "which is not a JSON list such as"),
    ],
)
def test_a_wrong_table_gets_its_cause(row, message, tmp_path):
    tables = (
        write_csv(tmp_path / "m.csv", lesions(tmp_path, "a")),
        write_csv(tmp_path / "p.csv", [row]),
    )
    result = run("evaluate", *tables, "--out", tmp_path / "out")
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_a_changed_mask_is_scored_again(tmp_path):
    predictions = [{"case_id": "a", "mask": save(tmp_path / "p.png", LESION)}]
    cases = lesions(tmp_path, "a")
    evaluate(tmp_path, cases, predictions)
    save(tmp_path / "p.png", ~LESION)
    assert evaluate(tmp_path, cases, predictions)[1]["a"]["dice"] == "0.0"


def test_our_own_predictions_give_every_metric(corpus, tmp_path):
    cheng = read_csv(corpus / "cheng/manifest.csv")
    (tmp_path / "clear.png").write_bytes(sample_png())
    cases = [
        row | {name: corpus / "cheng" / row[name] for name in ("image", "mask")}
        for row in (cheng[0], next(row for row in cheng if row["label"] == "glioma"))
    ]
    manifest = write_csv(
        tmp_path / "m.csv", [*cases, {"case_id": "c", "image": "clear.png", "label": "none"}]
    )
    run("predict", manifest, "--out", tmp_path)
    result = run("evaluate", manifest, tmp_path / "predictions.csv", "--out", tmp_path)
    assert result.exit_code == 0
    assert json.loads((tmp_path / "report.json").read_text())["by_case"]["left_out"] == {}
    assert read_csv(tmp_path / "cases.csv")[0]["found_lesions"] == "1"
    for row in read_csv(tmp_path / "predictions.csv"):
        assert sum(float(row[n] or 0) for n in row if n.startswith("p_")) == pytest.approx(
            1, abs=1e-4
        )


def test_a_segmenters_unused_columns_do_not_turn_its_empty_masks_into_no_answer(tmp_path):
    cases = lesions(tmp_path, "a", mask="", label="none")
    _, table, _ = evaluate(tmp_path, cases, [{"case_id": "a", "mask": "", "label": ""}])
    assert table["a"]["finding"] == "false"


def test_a_report_opens_with_its_reading_and_comes_with_tables_and_figures(tmp_path):
    rng, name = np.random.default_rng(0), "a_&_b%"
    ill = np.arange(40) < 20
    cases = [{"case_id": n, "label": (name, "frei")[n // 20], "site": n % 2} for n in range(40)]
    new, old = (expit(gain * (ill - 0.5) + rng.normal(size=40)) for gain in (4, 0))
    other = write_csv(tmp_path / "old.csv", [{"case_id": n, "p_1": p} for n, p in enumerate(old)])
    predictions = [{"case_id": n, "p_frei": 1 - p} for n, p in enumerate(new)]
    result, _, report = evaluate(
        tmp_path, cases, predictions, "--negative=frei", "--against", other
    )
    out, areas = tmp_path / "out", [roc_auc_score(ill, each) for each in (new, old)]
    assert result.output.index("no tumour: “frei”") < result.output.index("Sensitivity")
    assert f"  AUC, lesion or none       {areas[0] - areas[1]:+.3f} (+" in result.stdout
    page = (out / "report.html").read_text("utf-8")
    assert page.index("no tumour: “frei”") < page.index("<table")
    row = read_csv(out / "summary.csv", "metric")["finding_auc"]
    assert [float(row[column]) for column in ("value", "against")] == pytest.approx(areas)
    (curve,) = report["by_case"]["curves"]
    assert np.trapezoid(curve["sensitivity"], curve["false_positive_rate"]) == pytest.approx(
        areas[0]
    )
    assert f"AUC {areas[0]:.3f}" in (out / "roc.svg").read_text("utf-8")
    assert f"AUC, lesion or none & 40 & {areas[0]:.3f} (" in (out / "summary.tex").read_text()
    assert r"a\_\&\_b\%" in (out / "confusion.tex").read_text()

    evaluate(tmp_path, cases, [{"case_id": n, "finding": 1} for n in range(40)], "--negative=frei")
    assert not list(out.glob("*.svg"))


@pytest.mark.parametrize(
    ("rules", "dice", "smallest"), [("meningioma", 1 / 2, 50), ("metastasis", 1 / 3, 2)]
)
def test_the_rules_for_metastases_count_a_small_lesion_and_every_false_part(
    rules, dice, smallest, tmp_path
):
    truth = np.zeros((30, 30, 30))
    truth[2:12, 2:12, 2:12] = 1
    marked = truth.copy()
    truth[18:21, 18:21, 18:21] = truth[2, 25, 25] = marked[27, 27, 27] = 1
    tables = (
        [{"case_id": "a", "mask": nifti(tmp_path / name, labels, np.eye(4))}]
        for name, labels in (("true.nii", truth), ("marked.nii", marked))
    )
    _, table, report = evaluate(tmp_path, *tables, "--lesion-rules", rules)
    assert float(table["a"]["lesion_dice"]) == pytest.approx(dice, abs=1e-6)
    assert report["lesion_dilation"] == 1
    assert f"up to {smallest} mm³" in (tmp_path / "out/report.html").read_text("utf-8")
