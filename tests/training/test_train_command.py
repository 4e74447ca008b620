"""`train` and the study of the review loop, from command to result, on a few cases and steps."""

import pandas as pd
import pytest

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import DEVELOPMENT_SOURCES, cases_in, read_sources
from candidscan.data.tables.manifest import write_manifest
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import FLOATS_FILE, SHIPPED, TUMOUR, Bundle
from tests.builders import sample_scan
from tests.command_line import run

pytest.importorskip("torch", reason="the train extra is not installed")
PATIENTS = {
    ("cheng", Split.VALIDATION): 14,
    ("cheng", Split.TEST): 10,
    ("teaching", Split.TRAIN): 10,
    ("feltrin", Split.TRAIN): 12,
}


@pytest.fixture(scope="module")
def small_corpus(corpus, tmp_path_factory):
    """A slice for each of a few patients of each source and split, and one short series."""
    folder = tmp_path_factory.mktemp("corpus")
    for name in DEVELOPMENT_SOURCES:
        cases, rows = read_sources(corpus, [name]), []
        for split in Split:
            own = sorted(cases_in(split, cases), key=lambda case: bool(case.mask))
            own = [c for c in own if c.image.suffix != ".gz"] or own
            own = list({c.patient_id: c for c in own}.values())
            count = PATIENTS.get((name, split), 1)
            rows += [c.cells | {"series_id": ""} for c in own[:: max(1, len(own) // count)][:count]]
        if name == "lgg":
            flair = [c for c in cases_in(Split.VALIDATION, cases) if c.text("sequence") == "FLAIR"]
            first = next(number for number, case in enumerate(flair) if case.mask)
            rows += [c.cells | {"case_id": f"s{c.case_id}"} for c in flair[first - 2 : first + 2]]
        if name == "teaching":
            each = {c.text("sequence"): c for c in cases_in(Split.TRAIN, cases)}
            rows += [c.cells | {"case_id": name} for name, c in each.items()]
        write_manifest(folder / name / "manifest.csv", rows)
    return folder


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr("candidscan.training.tumour.finetuning.BATCH", 2)
    monkeypatch.setattr("candidscan.training.tumour.bundle.RANGE_CASES", 12)


def test_train_gives_bundles_that_serve_with_measured_cards(small_corpus, tmp_path, monkeypatch):
    from candidscan.training.gate import bundle, data, sequence

    monkeypatch.setattr(data, "VIEWS", dict.fromkeys(data.VIEWS, 2) | {data.WRONG_UPLOADS: 4})
    monkeypatch.setattr(data, "HEAD_CT_VIEWS", 0)
    monkeypatch.setattr(sequence, "STEPS", 10)
    for module in (data, bundle):
        monkeypatch.setattr(module, "DRAWING_COUNT", 4)
    options = "--corpus", small_corpus, "--work", tmp_path / "work", "--steps", 2
    options = *options, "--start-from", SHIPPED / TUMOUR
    result = run("train", *options, "--out", tmp_path, "--stage", "gate")
    assert result.exit_code == 0, result.stderr
    # A gate that saw so little refuses at random, so the shipped one takes its place.
    (tmp_path / "gate").rename(tmp_path / "new-gate")
    (tmp_path / "gate").mkdir()
    for name in ("model.onnx", "card.json"):
        (tmp_path / "gate" / name).write_bytes((SHIPPED / "gate" / name).read_bytes())
    stages = (f"--stage={name}" for name in ("tumour", "calibration", "cards"))
    result = run("train", *options, "--out", tmp_path, *stages)
    assert result.exit_code == 0, result.stderr
    stale = run("train", *options, "--out", tmp_path, "--stage=tumour", "--seed=99")
    assert (stale.exit_code, "another configuration" in stale.stderr) == (1, True)

    pipeline = Pipeline(tmp_path)
    card, shipped = pipeline.tumour.card, Bundle.open(SHIPPED / TUMOUR).card
    assert card.weights_sha256 != shipped.weights_sha256
    assert (tmp_path / TUMOUR / FLOATS_FILE).exists()
    assert card.training.start_sha256 == shipped.weights_sha256
    assert card.training.configuration["schedule"]["steps"] == card.training.best_step == 2
    assert "type_temperature" in card.thresholds
    assert next(m for m in card.metrics if m.key == "cheng_dice").value > 0.5
    gate = type(pipeline.gate)(Bundle.open(tmp_path / "new-gate"))
    assert sum(gate.assess(sample_scan()).sequence_scores.values()) == pytest.approx(1)


def test_the_loop_study_scores_the_same_unseen_patients_twice(small_corpus, tmp_path):
    options = "--corpus", small_corpus, "--work", tmp_path / "work", "--steps", 2
    result = run("study", "loop", *options, "--out", tmp_path)
    assert result.exit_code == 0, result.stderr
    cases = pd.read_csv(tmp_path / "cases.csv.gz")
    before, after = (list(own.case_id) for _, own in cases.groupby("stage", sort=False))
    assert before == after
    unseen = cases[cases.dataset != "taught"]
    assert set(unseen.patient_id).isdisjoint(pd.read_csv(tmp_path / "work/train.csv").patient_id)
    summary = pd.read_csv(tmp_path / "summary.csv").dropna()
    assert len(summary) > 0
    assert list(summary.after - summary.before) == pytest.approx(list(summary.change), abs=1e-3)
