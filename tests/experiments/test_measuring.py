"""Each experiment from its command to its summary, on a few cases."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import BRAIN_SOURCES, EXTERNAL_SOURCES, cases_in, read_sources
from candidscan.bench.stored_results import BLANKED, INTACT, SHAPE, TYPE
from candidscan.data.tables.manifest import write_manifest
from candidscan.data.vocabulary import TUMOUR_TYPES
from candidscan.experiments.datasets import duplicates
from candidscan.experiments.datasets.duplicates import CHANGES
from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from tests.builders import sample_png
from tests.command_line import run
from tests.tables import save, square, write_csv

# Plans nothing and trains nothing, then outlines what is bright.
NNUNET = """
import json, os, pathlib, sys
if "plan" in sys.argv[0]:
    folder = pathlib.Path(os.environ["nnUNet_preprocessed"], "Dataset501_Study")
    folder.mkdir(parents=True)
    (folder / "nnUNetPlans.json").write_text(json.dumps({"configurations": {"2d": {}}}))
if "predict" in sys.argv[0]:
    import nibabel
    images, out = (pathlib.Path(sys.argv[sys.argv.index(flag) + 1]) for flag in ("-i", "-o"))
    out.mkdir(exist_ok=True)
    for path in images.iterdir():
        image = nibabel.load(path)
        mask = nibabel.Nifti1Image((image.get_fdata() > 150).astype("u1"), image.affine)
        nibabel.save(mask, out / path.name.replace("_0000", ""))
"""


@pytest.fixture(scope="module")
def small_corpus(corpus, tmp_path_factory):
    """One picture for each of a few patients of each source and split."""
    folder = tmp_path_factory.mktemp("corpus")
    for name in {*BRAIN_SOURCES, *EXTERNAL_SOURCES, *duplicates.ORIGINALS, "teaching", "reposted"}:
        cases = read_sources(corpus, [name])
        cases = list({c.patient_id: c for c in sorted(cases, key=lambda c: bool(c.mask))}.values())
        kinds = TUMOUR_TYPES if name == "cheng" else [None]
        kept = [
            case
            for split in Split
            for kind in kinds
            for case in [c for c in cases_in(split, cases) if kind in (None, c.label)][:1]
        ]
        if name == "brats-africa":  # its volumes are slow, so a picture stands in
            cases = read_sources(corpus, ["web"])[-1:]
        rows = [case.cells | {"series_id": ""} for case in kept or cases[:1]]
        rows = [row | {"case_id": f"{name}-{n}"} for n, row in enumerate(rows)]
        write_manifest(folder / name / "manifest.csv", rows)
    return folder


def experiment(name, out, *arguments):
    result = run("study", name, *arguments, "--out", out)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(out / "summary.csv") if name != "subgroups" else None


def patients_in(split, corpus, sources):
    return {case.patient_id for case in cases_in(split, read_sources(corpus, sources))}


def test_shortcuts_are_scored_on_test_patients_with_and_without_the_lesion(small_corpus, tmp_path):
    summary = experiment("shortcuts", tmp_path, "--corpus", small_corpus)
    cases = pd.read_csv(tmp_path / "cases.csv.gz")
    assert set(cases.patient_id) == patients_in(Split.TEST, small_corpus, BRAIN_SOURCES)
    typed = summary[summary.measure == TYPE].set_index("given").cases
    assert typed[[INTACT, BLANKED, SHAPE]].tolist() == [3, 3, 3]


def test_each_teaching_image_gets_one_answer(small_corpus, tmp_path):
    summary = experiment("diseases", tmp_path, "--corpus", small_corpus)
    answers = summary.drop(columns=["diagnosis", "patients", "images", "marked_in_scope"])
    assert answers.sum(axis=1).tolist() == summary.images.tolist()
    scored = set(pd.read_csv(tmp_path / "cases.csv.gz").patient_id)
    assert scored
    assert scored.isdisjoint(patients_in(Split.TRAIN, small_corpus, ["teaching"]))


def test_planted_copies_are_found(small_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "PLANTED_EACH", 1)
    monkeypatch.setattr(duplicates, "CHANGES", {n: CHANGES[n] for n in ("resized", "flipped")})
    counts = experiment("duplicates", tmp_path, "--corpus", small_corpus).set_index("measure")[
        "count"
    ]
    assert (counts["copies found: resized"], counts["copies found: flipped"]) == (1, 1)
    assert counts["pairs across patient IDs"] == 0


def test_subgroups_keep_the_tiers_apart_and_speak_for_the_weights_in_use(small_corpus, tmp_path):
    out = tmp_path / "results/subgroups"
    experiment("subgroups", out, "--corpus", small_corpus, "--work", tmp_path / "work")
    evidence = Evidence(tuple(Bundle.open(SHIPPED / name) for name in (TUMOUR, GATE)), out.parent)
    own, other = (pd.read_csv(out / tier / "cases.csv.gz") for tier in ("development", "external"))
    assert set(own.patient_id) == patients_in(Split.TEST, small_corpus, BRAIN_SOURCES)
    assert set(other.group_dataset) <= set(EXTERNAL_SOURCES)
    groups = evidence.table("subgroups", "development/subgroups.csv").query("metric == 'dice'")
    assert groups.set_index("group").cases[["all cases", "dataset: cheng"]].tolist() == [
        (own.true_px > 0).sum(),
        3,
    ]


def test_nnunets_masks_come_back_onto_the_test_cases(tmp_path):
    for command in ("plan_and_preprocess", "train", "predict"):
        (program := tmp_path / f"nnUNetv2_{command}").write_text(f"#!{sys.executable}{NNUNET}")
        program.chmod(0o755)
    masks = {number: square(2 + number, 4, 10) for number in range(12)}
    rows = [
        {"case_id": f"c{n}", "image": save(tmp_path / f"i{n}.png", 80 + 150 * mask)}
        | {"mask": save(tmp_path / f"m{n}.png", mask)}
        for n, mask in masks.items()
    ]
    options = "--programs", tmp_path, "--work", tmp_path / "work"
    with (tmp_path / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        patch.setattr("candidscan.experiments.retraining.nnunet.sys", SimpleNamespace(stderr=log))
        experiment("nnunet", tmp_path / "out", write_csv(tmp_path / "m.csv", rows), *options)
    assert pd.read_csv(tmp_path / "out/cases.csv.gz").dice.tolist() == [1] * 4


def test_scale_times_both_commands(tmp_path):
    (tmp_path / "a.png").write_bytes(sample_png())
    manifest = write_csv(tmp_path / "m.csv", [{"case_id": "a", "image": "a.png", "label": "none"}])
    summary = experiment("scale", tmp_path, manifest, "--cases=2")
    assert summary[["command", "cases"]].to_numpy().tolist() == [["predict", 2], ["evaluate", 2]]
    assert (summary.peak_mb > 0).all()
