"""A real network in shadow, in the real child process."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from starlette.applications import Starlette
from starlette.testclient import TestClient

import candidscan
from candidscan.data.readers.files import InputFile
from candidscan.data.sample import sample_pixels
from candidscan.data.vocabulary import Sequence
from candidscan.experiments.simulation.replay import simulated_account
from candidscan.inference.supplied import Supplied
from candidscan.pages import server
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.worker import run_job
from candidscan.service.models.process import ModelLimits
from candidscan.service.monitoring.backlog import inspect_backlog
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.restore import restore
from candidscan.service.vocabulary import Consent, Role, TokenScope
from candidscan.settings import Settings
from tests.builders import GUEST, picture_bytes, zip_bytes
from tests.command_line import json_lines, run
from tests.received import due_jobs, new_study, received_studies, run_due_jobs, series_of, take
from tests.tables import read_csv, square, write_csv

LIMITS = ModelLimits(low_priority=False)
FINE, FAILS, HANGS, SWELLS = 16, 32, 48, 64
"""The side of the white square in a picture, by what the network then does."""
TIGHTER = {HANGS: {"step_seconds": 1}, SWELLS: {"memory_mb": 800}}
SERVED = [("tumour", "served")]
NETWORK = """
<ir_version: 9, opset_import: ["" : 18]>
spots (float[1, 1, 256, 256] image) => (float[1, 1, 256, 256] scores) {
    level = Constant <value = float {0.9}> ()
    is_white = Greater(image, level)
    white = Cast <to = 1> (is_white)
    count = ReduceSum <keepdims = 0> (white)
    side = Sqrt(count)
    step = Constant <value = float {16}> ()
    steps = Div(side, step)
    rounded = Round(steps)
    on_noise = Constant <value = float {5}> ()
    capped = Min(rounded, on_noise)
    mode = Cast <to = 7> (capped)
    factors = Constant <value = float[6] {1, 1, 9, 1, 1, 1}> ()
    turns = Constant <value = int64[6] {1, 1, 1, 1000000000000, 1, 1}> ()
    sizes = Constant <value = int64[6, 1] {1, 1, 1, 1, 600000000, 1}> ()
    factor = Gather(factors, mode)
    turn = Gather(turns, mode)
    size = Gather(sizes, mode)
    ballast = Expand(factor, size)
    most = ReduceMax <keepdims = 0> (ballast)
    go = Constant <value = bool {1}> ()
    kept = Loop(turn, go, most) <body = again (int64 i, bool on, float x) => (bool still, float y) {
        still = Identity(on)
        y = Identity(x)
    }>
    scores = Mul(white, kept)
}
"""
DESCRIPTION = (
    b"{name: spots, kind: segmenter, sequences: T1c, labels: tumour, test_tier: external,"
    b" test_data: made up}"
)


def lesion(side=FINE, top=96):
    return square(top, 96, side, (256, 256))


def head(side=FINE, top=96):
    grey = sample_pixels() * (170 / sample_pixels().max())
    return np.where(lesion(side, top), 255, grey).astype(np.uint8)


def add(site, side=FINE, image="Jane Roe.png", description=DESCRIPTION, tables=("manifest",)):
    files = {f"{name}/Jane Roe.png": picture_bytes(head(side)) for name in tables}
    files |= {f"{name}.csv": f"case_id,image,label\n1,{name}/{image},tumour\n" for name in tables}
    network = onnx.parser.parse_model(NETWORK).SerializeToString()
    named = {"net.onnx": network, "net.yaml": description, "cases.zip": zip_bytes(files)}
    site.models.add(OPERATOR, *(InputFile.from_bytes(*each) for each in named.items()))
    run_due_jobs(site)
    return site.models.additions(OPERATOR)[0]


def open_records(home):
    records = Settings(home=home).site()
    records.model_limits = LIMITS
    return records


@pytest.fixture(scope="module")
def home_with_model(tmp_path_factory):
    site = open_records(home := tmp_path_factory.mktemp("with-model"))
    assert add(site).state == "done"
    site.database.engine.dispose()
    return home


@pytest.fixture
def site(home_with_model, tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    return open_records(shutil.copytree(home_with_model, tmp_path / "home"))


def upload(site, side=FINE, *, top=96, by=GUEST, consent=Consent.PRIVATE):
    """Run only the upload's own job, and return its case's ID."""
    order = Order(supplied=Supplied(sequence=Sequence.T1C), consent=consent)
    file = InputFile.from_bytes("a.png", picture_bytes(head(side, top)))
    job = site.inbox.take_upload(by, order, [file])
    while (job := site.jobs.get(by, job.id)).state == "waiting":
        run_job(site, "test", job.id, job.turn)
    (case,) = site.cases.of_upload(by, job.attempt)
    return case.row.id


def answers(site, case_id):
    results = site.results.of_case(case_id, with_shadows=True)
    return [(each.model.split()[0], each.status) for each in results]


def spots(site):
    return site.models.registry.lineup().named("spots")


def test_it_answers_after_the_serving_model_and_only_admins_see_that(site, tmp_path):
    people = {role: simulated_account(site, role, role) for role in (Role.CLINICIAN, Role.ADMIN)}
    cases = {role: upload(site, by=user) for role, user in people.items()}
    assert answers(site, cases[Role.ADMIN]) == SERVED
    assert site.models.waiting(spots(site).short_name) == 2
    assert inspect_backlog(Settings().database).due.jobs == 0

    # The waiting work, like the model's state, outlasts even a move to another machine.
    back_up(site.database, tmp_path / "home", tmp_path / "backup.zip", None)
    (moved := tmp_path / "moved").mkdir()
    restore(tmp_path / "backup.zip", Database(f"sqlite:///{moved}/candidscan.db"), moved, None)
    site = open_records(moved)
    site.jobs.queue_waiting()
    run_due_jobs(site)

    served, shadow = site.results.of_case(cases[Role.ADMIN], with_shadows=True)
    (stored,) = site.results.series_of(served)
    assert np.array_equal(site.results.outline_on(shadow, stored)[0], lesion())
    app = Starlette(routes=server.routes(site), middleware=server.middleware(site))
    for role, user in people.items():
        token = site.logins.new_api_token(user, "test", 1, TokenScope.FULL)
        client = TestClient(app, headers={"Authorization": f"Bearer {token}"})
        case = f"/cases/{cases[role]}"
        paths = ("/cards", "/analyses", f"{case}/study", f"{case}/study/export/json")
        responses = [client.get(f"/api/v1{path}") for path in (*paths, f"{case}/results")]
        assert {each.status_code for each in responses} == {200}
        assert ["spots" in each.text for each in responses] == [False] * 4 + [role is Role.ADMIN]
    assert "spots" in [card.name for card in site.analyses.cards(with_shadows=True)]


def test_it_follows_late_series_and_corrections_and_passes_over_what_it_does_not_read(site):
    study, volume = new_study(), np.stack([head()] * 2)
    take(site, series_of(study, volume, SeriesDescription="FLAIR"))
    run_due_jobs(site)
    case_id = received_studies(site)[0].case_id
    assert answers(site, case_id) == SERVED

    site.analyses.correct(site.results.series_of(site.results.served(case_id)), sequence="T1c")
    site.inbox.take_update(OPERATOR, case_id)
    run_due_jobs(site)
    take(site, series_of(study, volume // 2, SeriesDescription="FLAIR"))
    run_due_jobs(site)
    results = site.results.of_case(case_id, with_shadows=True)
    shadows = [each for each in results if each.status == "shadow"]
    assert [(each.version, each.finding) for each in shadows] == [(1, True), (2, True)]
    assert shadows[-1].analysis_ids == site.results.served(case_id).analysis_ids


def test_of_the_stored_cases_it_answers_those_that_are_still_given_for_review(site, monkeypatch):
    site.models.retire(OPERATOR, "spots")
    consents = (Consent.PRIVATE, Consent.REVIEW, Consent.REVIEW, Consent.TRAINING)
    cases = [upload(site, top=90 + n, consent=consent) for n, consent in enumerate(consents)]
    assert "is retired" in run("models", "backfill", "spots").stderr
    site.models.shadow(OPERATOR, "spots")
    assert "queued: 3" in run("models", "backfill", "spots").stderr
    site.cases.set_consent(GUEST, cases[1], Consent.PRIVATE)
    monkeypatch.setattr("candidscan.service.models.background.TURN_SECONDS", 0)

    (job,) = due_jobs(site)
    run_job(site, "test", job.id, job.turn)
    assert site.models.waiting(spots(site).short_name) == 1
    run_due_jobs(site)
    assert [len(answers(site, each)) for each in cases] == [1, 1, 2, 2]
    assert site.models.run_on_stored(OPERATOR, "spots") == 0


def test_an_upload_that_cannot_be_added_says_why_and_leaves_nothing(site):
    with pytest.raises(SiteError, match=r"^manifest.csv: .* leads out of the upload"):
        add(site, image="../../outside.png")
    problem = add(site, image="John Doe.png").problem
    assert (problem.startswith("The image in line 2 of"), "Doe" in problem) == (True, False)
    job = add(site, FAILS)
    assert (job.subject, job.state, "from 0 to 1" in job.problem) == ("spots", "refused", True)
    assert (site.spool.files(), len(site.models.registry.entries())) == ([], 1)


def test_a_model_that_has_answered_can_get_a_new_card_but_not_a_new_way_to_run(site, monkeypatch):
    upload(site)
    run_due_jobs(site)
    job = add(site, description=DESCRIPTION.replace(b"}", b", threshold: 0.9}"))
    assert (job.state, "another name" in job.problem) == ("refused", True)

    written, write = [], Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda *each: written.append(each[0]) or write(*each))
    two_tiers = DESCRIPTION.replace(b"made up", b"{external: theirs, development: ours}")
    assert add(site, description=two_tiers, tables=("development", "external")).state == "done"
    assert {each.tier for each in spots(site).card.metrics} == {"development", "external"}
    assert [each.name for each in written] == ["network.onnx"]  # and no scan in the clear


def test_a_named_model_answers_alone_in_every_interface(site, tmp_path):
    (picture := tmp_path / "a.png").write_bytes(picture_bytes(head()))

    def analyze(sequence, name="spots"):
        return run("analyze", picture, "--json", "--sequence", sequence, "--model", name)

    (found,), (unread,) = json_lines(analyze("t1c")), json_lines(analyze("flair"))
    assert (found["models"][-1]["name"], found["lesions"][0]["voxels"]) == ("spots", FINE**2)
    assert unread["finding"] is None
    assert "No model is called spot. This site has: tumour, spots" in analyze("t2", "spot").stderr
    (result,) = candidscan.analyze(picture, sequence="t1c", model="spots")
    assert np.array_equal(result.mask_array, lesion())

    rows = [{"case_id": each, "image": "a.png", "sequence": each} for each in ("t1C", "FLAIR")]
    manifest, out = write_csv(tmp_path / "manifest.csv", rows), tmp_path / "out"
    assert run("predict", manifest, "--out", out, "--model", "spots").exit_code == 0
    read, passed_over = read_csv(out / "predictions.csv")
    assert np.array_equal(np.asarray(Image.open(out / read["mask"])) > 0, lesion())
    assert passed_over["finding"] == ""


def test_when_a_serving_model_fails_the_one_before_it_answers_that_upload_or_correction(site):
    site.models.promote(OPERATOR, "spots")
    (stored,) = site.results.series_of(site.results.served(upload(site)))
    assert stored.model == spots(site).short_name
    assert np.array_equal(site.analyses.result_of(stored).mask[0], lesion())

    case_id = upload(site, FAILS)
    assert (answers(site, case_id), "from 0 to 1" in spots(site).problem) == (SERVED, True)
    assert site.cases.count(GUEST, "") == 2
    doctor = {line["check"]: line["ok"] for line in json_lines(run("doctor", "--json"))}
    assert (doctor["models"], doctor["scans"]) == (False, True)

    site.models.resume(OPERATOR, "spots")
    site.analyses.correct(site.results.series_of(site.results.served(case_id)), child=True)
    site.inbox.take_update(OPERATOR, case_id)
    run_due_jobs(site)
    (corrected,) = site.results.series_of(site.results.served(case_id))
    assert (corrected.analysis.supplied.child, corrected.model.split()[0]) == (True, "tumour")
    assert spots(site).problem


def test_one_that_fails_hangs_or_swells_is_set_aside_by_name_and_can_be_put_back(site, caplog):
    for side, cause in [(FAILS, "from 0 to 1"), (SWELLS, "MB of memory"), (HANGS, "it hung")]:
        site.model_limits = replace(LIMITS, **TIGHTER.get(side, {}))
        case_id, next_id = upload(site, side), upload(site)
        run_due_jobs(site)
        assert answers(site, case_id) == answers(site, next_id) == SERVED
        (row, *_) = json_lines(run("models", "list", "--json"))
        assert (row["name"], row["state"], cause in row["set_aside"]) == ("spots", "retired", True)
        assert [each.model for each in caplog.records if each.msg == "model set aside"][-1] == (
            spots(site).short_name
        )
        if side == FAILS:
            doctor = {line["check"]: line for line in json_lines(run("doctor", "--json"))}
            assert (doctor["models"]["ok"], doctor["jobs"]["ok"]) == (True, True)
            assert spots(site).summary in doctor["models"]["detail"]
            assert "Put it back first" in run("models", "promote", "spots").stderr
        assert "runs in shadow on T1c" in run("models", "resume", "spots").stderr


def test_the_benchmark_times_uploads_with_and_without_a_model_in_shadow(tmp_path, monkeypatch):
    monkeypatch.setattr(Settings, "model_limits", lambda _: LIMITS)
    (picture := tmp_path / "a.png").write_bytes(picture_bytes(sample_pixels()))
    (line,) = json_lines(run("benchmark", "--shadow", picture, "--repeats", 1, "--json"))
    assert (line["input"], line["pairs"]) == (str(picture), 1)
    assert 1 + line["slowdown"] == pytest.approx(line["with_shadow_s"] / line["alone_s"], rel=0.05)
