"""From a received study to its results in a PACS: once, or visibly not at all."""

from functools import partial

import numpy as np
import pytest

from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import Verdict
from candidscan.inference.exports.pacs import objects
from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.jobs import jobs
from candidscan.service.jobs.worker import run_job
from candidscan.service.pacs.sending.delivering import FILES_GONE, go_silent, undelivered
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.restore import restore
from candidscan.service.storage.tables import now
from tests.builders import noise, open_site, picture_bytes
from tests.destinations import storage_node, web_service
from tests.received import (
    PLANTED,
    new_study,
    received_studies,
    run_due_jobs,
    run_early,
    series_of,
    spooled,
    take,
)
from tests.scripted import SIDE

ALL = ["SEG", "SR", "DOC", "OT"]


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """It takes most of the time, and is tested with the objects."""
    monkeypatch.setattr(objects, "result_pdf", lambda _study, _cards, title, *_: title.encode())
    monkeypatch.setattr(objects, "captioned_png", lambda *_: picture_bytes(noise(2, 2)))


@pytest.fixture
def pacs(clinic):
    clinic.model.answer["label"] = Label.GLIOMA
    with storage_node() as node:
        clinic.set(send_to=node.url)
        yield node


def arrive(site, study=None, seed=0):
    volume = np.random.default_rng(seed).integers(100, 110, (3, SIDE, SIDE)).astype("u2")
    take(site, series := series_of(study or new_study(), volume))
    return series


def run_next(site):
    """The oldest open job, even if its pause is not over."""
    run_early(site, site.jobs.open_of(PACS)[0])


def modalities(pacs):
    return [each.Modality for each in pacs.seen]


def problems(site):
    return [job.problem for job in site.jobs.troubled(OPERATOR)]


def is_delivered(site):
    return received_studies(site)[0].delivered_at is not None


def test_a_silent_site_builds_nothing(clinic, monkeypatch):
    monkeypatch.setattr(objects, "PacsObjects", None)
    arrive(site := clinic.site)
    run_due_jobs(site)
    assert (site.jobs.counts(), spooled(site)) == ({("study", "done"): 1}, [])


def test_results_go_once_and_leave_no_identifier(clinic, pacs):
    series = arrive(site := clinic.site)
    run_due_jobs(site)
    take(site, series)
    run_due_jobs(site)
    assert (modalities(pacs), is_delivered(site), spooled(site)) == (ALL, True, [])
    (case,) = site.cases.search(PACS, "", skip=0, count=9)
    assert pacs.seen[2].EncapsulatedDocument.startswith(f"case {case.row.code}".encode())
    written = clinic.written()
    assert not [value for value in PLANTED.values() if value.encode() in written]


def test_a_retry_sends_only_what_was_not_acknowledged_under_the_same_uid(clinic, pacs):
    pacs.answer = lambda event: event.assoc.abort() if len(pacs.seen) == 2 else 0
    arrive(site := clinic.site)
    run_next(site)
    run_next(site)
    assert (len(spooled(site)), len(problems(site)), is_delivered(site)) == (1, 1, False)
    run_next(site)
    assert modalities(pacs) == [*ALL, "SR"]
    assert pacs.seen[1].SOPInstanceUID == pacs.seen[4].SOPInstanceUID
    assert (spooled(site), problems(site), is_delivered(site)) == ([], [], True)


def test_a_refused_class_holds_up_nothing_else_and_can_be_left_out(clinic, monkeypatch):
    with storage_node(["sr", "pdf", "images"]) as pacs:
        clinic.set(send_to=pacs.url)
        arrive(site := clinic.site)
        run_next(site)
        run_next(site)
        assert problems(site) == ["The PACS refused the SEG: it does not take this kind of object."]
        assert (len(spooled(site)), is_delivered(site)) == (1, False)
        monkeypatch.setenv("CANDIDSCAN_SEND_OBJECTS", "SR, PDF, images")
        run_next(site)
    assert (modalities(pacs), spooled(site), is_delivered(site)) == (ALL[1:], [], True)


def test_an_object_that_cannot_be_built_is_shown_and_loses_nothing_else(clinic, pacs, monkeypatch):
    monkeypatch.setattr(
        objects,
        "result_pdf",
        lambda study, *_: int(str(study.series[0].scan.origin.tags.PatientName)),
    )
    arrive(site := clinic.site)
    run_due_jobs(site)
    (problem,) = problems(site)
    assert problem.startswith("The PDF of case ")
    assert "Zebulon" not in problem
    assert received_studies(site)[0].outcome == "analysed"
    assert modalities(pacs) == ["SEG", "SR", "OT"]


def test_a_run_that_is_overtaken_leaves_no_results(clinic, pacs, monkeypatch):
    series = arrive(site := clinic.site)
    with monkeypatch.context() as patch:
        patch.setattr(objects, "result_pdf", lambda *_: take(site, series[:1]).encode())
        run_next(site)
    assert (len(spooled(site)), undelivered(site.database)) == (3, [])
    run_due_jobs(site)
    assert (modalities(pacs), spooled(site)) == (ALL, [])


def test_a_late_series_sends_an_update_in_place_of_results_that_still_wait(clinic, pacs):
    arrive(site := clinic.site, study := new_study())
    run_next(site)
    arrive(site, study, seed=1)
    late = site.jobs.open_of(PACS)[1]
    run_job(site, "test", late.id, late.turn)
    run_due_jobs(site)
    assert {each.SeriesNumber // 10 for each in pacs.seen} == {991}
    (case,) = site.cases.search(PACS, "", skip=0, count=9)
    (document,) = (each for each in pacs.seen if each.Modality == "DOC")
    assert document.EncapsulatedDocument.startswith(f"case {case.row.code}".encode())
    assert (spooled(site), is_delivered(site)) == ([], True)


def test_the_update_after_late_images_is_whole_and_refers_to_the_earlier_ones(clinic, pacs):
    site, volume = clinic.site, noise(5, SIDE, SIDE)
    series = series_of(study := new_study(), volume)
    renamed = series_of(study, volume[:2] + 1, PatientName="Put^Right")
    for part in (series[:2], series[2:], renamed):
        pacs.seen.clear()
        take(site, part)
        run_due_jobs(site)
    seg, report, *_ = pacs.seen
    (referred,) = seg.ReferencedSeriesSequence
    uids = {each.ReferencedSOPInstanceUID for each in referred.ReferencedInstanceSequence}
    assert uids == {image.SOPInstanceUID for image in series}
    assert "The last was version 2 of" in str(report.to_json_dict())
    assert (modalities(pacs), {str(each.PatientName) for each in pacs.seen}) == (ALL, {"Put^Right"})
    (row,) = received_studies(site)
    assert row.received_at < row.last_image_at < row.finished_at < row.delivered_at


def test_a_late_series_without_an_answer_sends_nothing(clinic, pacs):
    arrive(site := clinic.site, study := new_study())
    run_due_jobs(site)
    refused = {"label": Label.NONE, "finding": None, "outline": None, "verdict": Verdict.REFUSED}
    clinic.model.answer |= refused | {"reasons": ("It is no head.",)}
    arrive(site, study, seed=1)
    run_due_jobs(site)
    assert problems(site) == []
    assert len(site.cases.search(PACS, "", skip=0, count=9)[0].series) == 2
    assert modalities(pacs) == ALL


def test_going_silent_stops_a_delivery_in_mid_association(clinic, pacs):
    arrive(site := clinic.site)
    silence = partial(go_silent, site.database, site.jobs, OPERATOR)
    pacs.answer = lambda _: silence() and 0
    run_due_jobs(site)
    assert (modalities(pacs), spooled(site), is_delivered(site)) == (["SEG"], [], False)


def test_waiting_results_go_nowhere_once_silent(clinic, pacs):
    arrive(site := clinic.site)
    run_next(site)
    assert len(spooled(site)) == 4
    clinic.set(send_to=None)
    run_next(site)
    assert (pacs.seen, spooled(site), site.jobs.open_of(PACS)) == ([], [], [])


@pytest.mark.parametrize("is_set_aside", [False, True])
def test_deleting_a_case_drops_its_results_and_its_late_images_at_once(
    clinic, pacs, monkeypatch, is_set_aside
):
    monkeypatch.setattr(jobs, "MOST_RETRIES", 0 if is_set_aside else 9)
    pacs.answer = lambda _: 0xA700
    arrive(site := clinic.site, study := new_study())
    run_next(site)
    run_next(site)
    arrive(site, study, seed=1)
    assert (len(spooled(site)), len(problems(site))) == (4 + 3, 1)
    pacs.seen.clear()
    site.cases.delete(PACS, received_studies(site)[0].case_id)
    assert (spooled(site), problems(site), site.jobs.open_of(PACS)) == ([], [], [])
    run_due_jobs(site)
    assert (pacs.seen, site.cases.search(PACS, "", skip=0, count=9)) == ([], [])


def test_a_case_that_is_deleted_while_late_images_are_analysed_stays_deleted(
    clinic, pacs, monkeypatch
):
    arrive(site := clinic.site, study := new_study())
    run_due_jobs(site)
    arrive(site, study, seed=1)
    case_id = received_studies(site)[0].case_id
    monkeypatch.setattr(objects, "result_pdf", lambda *_: bytes(site.cases.delete(PACS, case_id)))
    run_due_jobs(site)
    assert (modalities(pacs), spooled(site), site.jobs.open_of(PACS)) == (ALL, [], [])
    assert site.cases.search(PACS, "", skip=0, count=9) == []


def test_a_node_that_always_aborts_on_the_seg_gets_the_rest(clinic, pacs):
    pacs.answer = lambda event: event.assoc.abort() if event.dataset.Modality == "SEG" else 0
    arrive(site := clinic.site)
    for _ in range(3):
        run_next(site)
    assert (modalities(pacs), len(spooled(site)), is_delivered(site)) == ([*ALL, "SEG"], 1, False)
    assert problems(site) == ["The PACS refused the SEG: it broke off, or did not answer in time."]


@pytest.mark.parametrize(
    ("answer", "requests", "pause_seconds"),
    [
        ((None, {}, ""), 4, 2),
        ((500, {}, ""), 4, 2),
        ((200, {}, '{"00081199": {"vr": "SQ", "Value": []}}'), 4, 2),
        ((429, {"Retry-After": "600"}, ""), 1, 600),
        ((503, {"Retry-After": "99999999"}, ""), 1, 900),
    ],
)
def test_a_web_service_is_offered_every_object_unless_it_asks_for_a_pause(
    clinic, answer, requests, pause_seconds
):
    clinic.model.answer["label"] = Label.GLIOMA
    with web_service() as pacs:
        pacs.answer = lambda: answer
        clinic.set(send_to=pacs.url)
        arrive(site := clinic.site)
        run_next(site)
        run_next(site)
    (waiting,) = undelivered(site.database)
    assert (len(pacs.seen), len(spooled(site)), is_delivered(site)) == (requests, 4, False)
    assert (waiting.due_at - now()).total_seconds() == pytest.approx(pause_seconds, abs=20)


def test_a_delivery_whose_files_are_lost_waits_and_says_so(clinic, pacs):
    arrive(site := clinic.site)
    run_next(site)
    for path in spooled(site):
        path.unlink()
    run_due_jobs(site)
    assert (pacs.seen, problems(site), is_delivered(site)) == ([], [FILES_GONE], False)


def test_a_restored_site_is_silent_and_keeps_its_studies_and_waiting_results(
    clinic, pacs, tmp_path
):
    series = arrive(site := clinic.site)
    run_next(site)
    back_up(site.database, clinic.home, file := tmp_path / "backup.zip", None)
    restored = open_site(clinic.model, home := tmp_path / "new")
    assert restore(file, restored.database, home, None).sent_to == pacs.url
    assert (restored.policies.current.send_to, len(spooled(restored))) == (None, len(ALL))
    take(restored, series)
    assert received_studies(restored) == received_studies(site)
    restored.policies.change(OPERATOR, send_to=pacs.url)
    restored.jobs.queue_waiting()  # as a worker does when it starts
    run_due_jobs(restored)
    assert (modalities(pacs), problems(restored), is_delivered(restored)) == (ALL, [], True)
