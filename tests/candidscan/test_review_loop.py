import numpy as np
import pytest

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import (
    DEVELOPMENT_SOURCES,
    EXTERNAL_SOURCES,
    cases_in,
    read_sources,
)
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import read_manifest, write_manifest
from candidscan.data.tables.table import read_table
from candidscan.data.vocabulary import Label, labels_conflict
from candidscan.experiments.simulation.replay import simulated_account
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.review.reports.subjects import Loop, Marks
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.intake.receiving import Intake
from candidscan.service.vocabulary import Consent, ReportKind, ReportStatus, Role
from candidscan.settings import Settings
from tests.builders import add_sample, with_result
from tests.command_line import json_lines, run


def one_a_patient(cases, count):
    return list({case.patient_id: case for case in cases}.values())[:count]


def test_a_replay_counts_errors_as_predict_does_and_depends_on_its_seed_alone(corpus, tmp_path):
    cases = read_sources(corpus, ["web"])[::8]
    write_manifest(manifest := tmp_path / "m.csv", [case.cells for case in cases])
    run("predict", manifest, "--out", tmp_path)
    labels = {
        r.text("case_id"): r.text("label")
        for r in read_table(tmp_path / "predictions.csv", ["case_id"])
    }
    wrong = [labels_conflict(labels[c.case_id], c.label) for c in cases if labels[c.case_id]]

    runs = json_lines(run("review", "replay", manifest, "--seeds", 5, "--json"))
    assert json_lines(run("review", "replay", manifest, "--seed", 3, "--json")) == [runs[3]]
    assert len({each["high"] for each in runs}) > 1
    for each in runs:
        assert each["true_error"] == pytest.approx(np.mean(wrong))
        assert each["low"] <= each["estimate"] <= each["high"]
        assert 0 < each["audited"] <= len(cases) / 3
    assert not (Settings().data_folder / "scans").exists()


def small_corpus(corpus, folder):
    for name in (*DEVELOPMENT_SOURCES, *EXTERNAL_SOURCES):
        cases = read_sources(corpus, [name])
        if name == "cheng":
            chosen = [c for split in Split for c in one_a_patient(cases_in(split, cases), 14)]
        else:
            chosen = cases[:1] if name in EXTERNAL_SOURCES else [cases_in(Split.TRAIN, cases)[0]]
        write_manifest(folder / name / "manifest.csv", [case.cells for case in chosen])
    return folder


def test_from_reports_to_a_promoted_model_and_back(corpus, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="the train extra is not installed")
    monkeypatch.setattr("candidscan.training.tumour.finetuning.BATCH", 4)
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CANDIDSCAN_CORPUS", str(small_corpus(corpus, tmp_path / "corpus")))
    site, exported, candidate = Settings().site(), tmp_path / "set", tmp_path / "candidate"
    owner, reader = (
        simulated_account(site, role, role) for role in (Role.CLINICIAN, Role.REVIEWER)
    )
    site.policies.change(OPERATOR, audit_share=1)
    drawn = Marks(loops=[Loop(slice=0, corners=[(100, 100), (130, 100), (130, 130)])])
    cases = one_a_patient(cases_in(Split.TRAIN, read_sources(corpus, ["cheng"]))[::-1], 10)
    for number, case in enumerate(cases):
        old = Intake(site.analyses, owner, consent=Consent.TRAINING).add(read_one(case.image))
        result = site.reports.result_holding(with_result(site, old))
        if number % 2:
            site.reads.record(reader, result, Label(case.label))
        else:
            report = site.reports.file(
                owner, result, Claim(kind=ReportKind.POOR_OUTLINE, marks=drawn)
            )
            site.triage.decide(reader, Seen.of(report), ReportStatus.CONFIRMED, Label(case.label))

    assert run("review", "export", "--out", exported).exit_code == 0
    train, regression = exported / "train.csv", exported / "regression.csv"
    assert len(read_manifest(train) + read_manifest(regression)) == 10
    assert "never trained on" in run("finetune", regression, "--out", candidate).stderr
    assert run("finetune", train, "--out", candidate, "--steps", 2).exit_code == 0
    assert "Compare it" in run("models", "promote", candidate).stderr
    assert "was trained on" in run("models", "compare", candidate, "--regression", train).stderr
    (found,) = json_lines(run("models", "compare", candidate, "--regression", regression, "--json"))
    assert {each["cases_of"] for each in found["changes"]} == {
        "regression",
        "development",
        "external",
    }
    assert run("models", "promote", candidate).exit_code == bool(found["objections"])
    if found["objections"]:
        run("models", "promote", candidate, "--force")

    new = add_sample(site, owner)
    assert (
        new.analysis.models[-1].weights_sha256
        == found["candidate_sha256"]
        != found["current_sha256"]
    )
    assert [run("models", "rollback").exit_code for _ in range(2)] == [0, 1]
    assert add_sample(site, owner).model == old.model
    cards = [site.analyses.cards_of(each.analysis)[0] for each in (old, new)]
    assert [card.short_name for card in cards] == [old.model, new.model]
    assert [card.sources[-1].name == "field" for card in cards] == [False, True]
    assert next(m for m in cards[1].metrics if m.key == "cheng_dice").patients == 14
