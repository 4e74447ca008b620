import csv
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from candidscan.data.tables.manifest import read_manifest
from tests.builders import dicom_files, noise, picture_bytes, sample_png, zip_bytes
from tests.command_line import json_lines, run


def predict(folder, text):
    (folder / "manifest.csv").write_text(text)
    result = run("predict", folder / "manifest.csv", "--out", folder / "out")
    return result, list(csv.DictReader((folder / "out/predictions.csv").read_text().splitlines()))


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "sample.png").write_bytes(sample_png())
    return tmp_path / "sample.png"


@pytest.mark.parametrize(
    "command",
    [
        *("serve", "inspect", "analyze", "predict", "evaluate", "extract", "train", "benchmark"),
        *("import", "split", "audit", "study", "review", "accounts", "finetune", "doctor"),
        *("backup", "restore", "key", "encrypt"),
    ],
)
def test_every_command_has_help_and_exits_2_on_a_wrong_call(command):
    assert f"{command} [OPTIONS]" in run(command, "--help").stdout
    assert run(command, "--no-such-option").exit_code == 2


def test_inspect_describes_the_sources_own_grid(tmp_path):
    volume = noise(3, 4, 6)
    turned = {"orientation": (0, 1, 0, 1, 0, 0), "spacing": (0.5, 2), "SeriesDescription": "Name"}
    (tmp_path / "a.zip").write_bytes(zip_bytes(dicom_files(volume, **turned)))
    (line,) = json_lines(run("inspect", tmp_path / "a.zip", "--json"))
    sizes = [line[key] for key in ("description", "plane", "slices", "rows", "cols", "volumes")]
    assert sizes == ["Name", "axial", 3, 4, 6, 1]
    assert line["spacing_mm"] == {"between_rows": 0.5, "between_cols": 2, "between_slices": 5}
    assert line["mean"] == pytest.approx(volume.mean(), abs=1e-4)


def test_analyze_goes_on_past_a_bad_file_and_exits_1(sample, tmp_path):
    result = run("analyze", tmp_path / "gone.png", sample, "--json", "--out", tmp_path / "o")
    (first,) = json_lines(result)
    assert result.exit_code == 1
    assert "gone.png: cannot be opened" in result.stderr
    assert (first["finding"], first["probability"], first["label_set"]) == (False, None, None)
    assert Image.open(first["mask"]).size == (256, 256)


def test_a_refusal_is_a_result(tmp_path):
    (tmp_path / "noise.png").write_bytes(picture_bytes(noise(200, 200)))
    result = run("analyze", tmp_path / "noise.png")
    assert (result.exit_code, "Refused" in result.stdout) == (0, True)


def test_the_sequence_can_be_typed_in_any_case(sample):
    assert (
        json_lines(run("analyze", sample, "--json", "--sequence", "flair"))[0]["sequence"]
        == "FLAIR"
    )


def test_a_volumes_mask_holds_the_reported_volume(tumour_zip, tmp_path):
    (line,) = json_lines(run("analyze", tumour_zip, "--json", "--out", tmp_path))
    mask = sitk.ReadImage(line["mask"])
    assert mask.GetSize() == (260, 320, 24)
    in_mask_ml = sitk.GetArrayFromImage(mask).sum() * np.prod(mask.GetSpacing()) / 1000
    assert line["volume_ml"] == pytest.approx(in_mask_ml, abs=0.01)


def test_predict_writes_one_row_for_each_row_in_order(sample, tmp_path):
    rows = "s1,sample.png,s,1\n=1+1,gone.png,,\ns0,sample.png,s,0\nx,sample.png,t,\ny,sample.png,t,"
    result, table = predict(tmp_path, f"case_id,image,series_id,slice_index\n{rows}")
    assert result.exit_code == 1
    assert [row["case_id"] for row in table] == ["s1", "'=1+1", "s0", "x", "y"]
    assert [row["finding"] for row in table] == ["false", "", "false", "", ""]
    assert "needs a slice_index" in table[3]["error"]


def test_predict_answers_each_slice_of_a_series_whatever_the_labels_say(corpus, tmp_path):
    cases = read_manifest(corpus / "lgg/manifest.csv")
    series = [case for case in cases if case.text("series_id") == "TCGA_CS_4941-FLAIR"][::-1]
    rows = "\n".join(f"{c.case_id},{c.image},s,{c.slice_index},none,DWI" for c in series)
    _, table = predict(tmp_path, f"case_id,image,series_id,slice_index,label,sequence\n{rows}")
    assert {
        (row["sequence"], row["finding"], row["label"], bool(row["mask"])) for row in table
    } == {
        ("FLAIR", "true", "tumour", True),
        ("FLAIR", "false", "none", False),
    }
    case, row = max(
        ((case, row) for case, row in zip(series, table, strict=True) if case.mask),
        key=lambda pair: np.count_nonzero(Image.open(pair[0].mask)),
    )
    truth, marked = (
        np.asarray(Image.open(p)) > 0 for p in (case.mask, tmp_path / "out" / row["mask"])
    )
    assert (truth & marked).sum() > 0.6 * (truth | marked).sum()


def test_the_benchmark_runs_the_models_on_every_slice(monkeypatch):
    monkeypatch.setattr("candidscan.experiments.benchmark.speed.STUDY_SLICES", (5,))
    lines = json_lines(run("benchmark", "--repeats", 1, "--json"))
    counts = [(line["slices"], line["outlined_slices"]) for line in lines]
    assert counts == [(1, 1), (25, 25), (20, 20)]


def test_the_app_never_imports_torch():
    code = (
        "import sys, candidscan.cli, candidscan.analyzing, candidscan.pages.server;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_version_is_that_of_the_package():
    result = run("--version")
    assert (result.exit_code, result.stdout) == (0, f"candidscan {version('candidscan')}\n")
