import json
import os
import pickle
import subprocess
import sys

import nbformat
import nibabel
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from PIL import Image

import candidscan
from candidscan.data.sample import sample_pixels
from tests.builders import sample_png
from tests.command_line import run
from tests.tables import save, square, texture

ROOT = candidscan.APP_FOLDER


def python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment).returncode


def test_the_import_loads_no_library_and_changes_nothing_global(tmp_path):
    code = """
import logging, os, sys, warnings
def state():
    loaded = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
    return [*sys.path], [*warnings.filters], {**os.environ}, loaded | {"candidscan"}
before = state()
import candidscan
assert state() == before
"""
    assert python(code, tmp_path) == 0


def test_a_users_own_packages_and_pydicoms_voice_stay_theirs(tmp_path):
    for name in ("data", "models"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("MINE = True")
    code = """
import logging, warnings
import data
from candidscan import *
import models
assert data.MINE and models.MINE
assert not logging.getLogger("pydicom").disabled and logging.getLogger("pydicom").propagate
assert not any("dicom" in str(each) for each in warnings.filters)
"""
    assert python(code, tmp_path) == 0


def test_a_result_has_the_fields_of_the_command_for_a_file_and_its_array(tmp_path):
    (path := tmp_path / "slice.png").write_bytes(sample_png())
    line = json.loads(run("analyze", path, "--json", "--sequence=t1", "--pixel-mm=0.9").stdout)
    (result,) = candidscan.analyze(str(path), sequence="t1", pixel_mm=0.9)
    assert {name: getattr(result, name) for name in line} == line == result.to_dict()
    assert result.spacing_mm.between_rows == 0.9
    assert pickle.loads(pickle.dumps(result)) == result
    assert pd.DataFrame([result]).verdict.tolist() == [line["verdict"]]
    (of_array,) = candidscan.analyze(np.array(Image.open(path)), sequence="T1", pixel_mm=0.9)
    assert of_array == line | {"source": "array"}


def test_a_volume_with_its_affine_is_outlined_on_its_own_grid_as_its_file_is(corpus, tmp_path):
    image = nibabel.load(next((corpus / "brats-africa/images").glob("*00012*FLAIR.nii.gz")))
    nibabel.save(image := image.slicer[:, 10:, 18:21], path := tmp_path / "part.nii")
    (result,) = candidscan.analyze(image.get_fdata(), affine=image.affine, sequence="FLAIR")
    line = run(
        "analyze", path, "--json", "--sequence=FLAIR", "--export=mask", "--out", tmp_path / "o"
    )
    line = json.loads(line.stdout)
    assert result.volume_ml == line["volume_ml"] > 0
    assert result.lesions[0].side == line["lesions"][0]["side"]
    assert np.array_equal(result.mask_array, nibabel.load(line["mask"]).get_fdata() > 0)


def test_an_unreadable_file_can_be_skipped_with_a_warning(tmp_path):
    (tmp_path / "bad.png").write_bytes(b"no picture")
    Image.fromarray(sample_pixels()).save(tmp_path / "good.png")
    with pytest.warns(UserWarning, match="bad.png"):
        assert len(candidscan.analyze(tmp_path, skip_unreadable=True)) == 1


FRAME, MASK = pd.DataFrame({"case_id": ["a"], "label": ["glioma"]}), square(4, 4, 8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: candidscan.analyze("absent.png"), "absent.png"),
        (lambda: candidscan.analyze(np.zeros(5)), r"shape \(5,\)"),
        (lambda: candidscan.analyze(None), "not NoneType"),
        (lambda: candidscan.analyze(MASK * np.nan), "not finite"),
        (lambda: candidscan.analyze(MASK, sequence="T9"), "sequence: "),
        (lambda: candidscan.analyze(MASK, pixel_mm=-1), "pixel_mm: "),
        (lambda: candidscan.analyze(MASK, affine=np.zeros((4, 4))), "invertible"),
        (lambda: candidscan.evaluate("absent.csv", FRAME), "absent.csv"),
        (lambda: candidscan.evaluate(FRAME, FRAME[["label"]]), "case_id"),
        (lambda: candidscan.evaluate(FRAME, FRAME, tolerance=1), "no option tolerance"),
        (lambda: candidscan.evaluate(FRAME, FRAME, pixel_mm=-1), "pixel_mm must be"),
        (lambda: candidscan.find_duplicates(FRAME), "has no image"),
        (lambda: candidscan.find_duplicates("absent.png"), "absent.png"),
    ],
)
def test_every_error_has_the_one_base_class_and_names_its_cause(call, words):
    with pytest.raises(candidscan.CandidScanError, match=words):
        call()


def test_masks_score_the_same_as_arrays_folders_and_dataframes(tmp_path):
    sides = {"truth": square(4, 4, 8), "predicted": square(4, 8, 8)}
    for name, mask in sides.items():
        save(tmp_path / name / "a.png", mask)
    frames = [pd.DataFrame({"case_id": ["a"], "mask": [tmp_path / n / "a.png"]}) for n in sides]
    for given in (sides.values(), [str(tmp_path / name) for name in sides], frames):
        result = candidscan.evaluate(*given)
        assert result.cases.dice.tolist() == [0.5]
    result.save(tmp_path / "report")
    assert pd.read_csv(tmp_path / "report/cases.csv").dice.tolist() == [0.5]


def test_label_volumes_are_scored_by_region_in_their_spacing():
    truth = np.zeros((8, 20, 20), int)
    truth[2, 5:15, 5:15] = 2
    found = np.roll(truth, 2, axis=0)
    result = candidscan.evaluate(
        {"a": truth}, {"a": found}, regions={"edema": [2]}, pixel_mm=1, slice_mm=3
    )
    assert result.cases[["case_id", "dice_edema", "hd95_mm"]].to_numpy().tolist() == [["a", 0, 6]]


def test_a_comparison_gives_the_paired_difference():
    truth = [square(4, 4, 8)] * 12
    summary = candidscan.compare(truth, truth, [square(4, 8, 8)] * 12).summary
    assert summary.set_index("metric").difference["dice"] == 0.5


def test_copies_are_found_among_arrays_files_and_manifests(tmp_path):
    scans = {"a": texture(0), "b": texture(1), "c": texture(0)[:, ::-1]}
    files = [tmp_path / save(tmp_path / f"{name}.png", each) for name, each in scans.items()]
    manifest = pd.DataFrame({"case_id": list(scans), "image": files})
    for source, pair in ((scans, "ac"), (manifest, "ac"), (tmp_path, map(str, files[::2]))):
        pairs = candidscan.find_duplicates(source)
        assert pairs[["case_a", "case_b"]].to_numpy().tolist() == [list(pair)]


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / "report/report.html").is_file()
