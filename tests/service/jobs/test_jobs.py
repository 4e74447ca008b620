"""Each job ends exactly once, whichever worker dies or comes back. No worker process runs here."""

import io
from dataclasses import replace
from datetime import timedelta

import pytest
from pydicom import dcmread
from sqlmodel import delete, select, text

from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Export
from candidscan.inference.exports.kinds import export
from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.errors import ServerError, SiteError, ThrottledError
from candidscan.service.jobs import inbox, jobs, worker
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.jobs import CRASHED, TryLaterError, failure_of
from candidscan.service.jobs.queues import LIMITS
from candidscan.service.jobs.receipts import collect_receipt
from candidscan.service.jobs.worker import run_job, take_over
from candidscan.service.storage.disk import DISK_FULL
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.review_tables import SeriesProfile, StudyProfile
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import Cause, StoredResult, now
from candidscan.service.vocabulary import JobKind
from tests.builders import GUEST, STRANGER, files_of, only_scan, sample_png, with_raw
from tests.received import (
    PLANTED,
    due_jobs,
    new_study,
    received_studies,
    run_due_jobs,
    run_early,
    series_of,
    spooled,
    take,
    work_while_waiting,
)


def hand_in(site, files=None, by=GUEST, **order):
    files = files or {"Zebulon.png": sample_png()}
    return site.inbox.take_upload(
        by, Order(**order), [InputFile.from_bytes(*each) for each in files.items()]
    )


def cases_of(site, owner=GUEST):
    return site.cases.search(owner, "", skip=0, count=99)


def crash(site):
    """A worker takes the one waiting job, and dies."""
    (job,) = due_jobs(site)
    site.jobs.claim(job.id, job.turn, "doomed")
    take_over(site, "doomed")


def while_analysing(clinic, monkeypatch, act):
    """Once, when the first series has been stored and the second is begun."""
    analyze, calls = clinic.model.analyze, []

    def interrupted(*arguments, **options):
        calls.append(None)
        if len(calls) == 2:
            act()
        return analyze(*arguments, **options)

    monkeypatch.setattr(clinic.model, "analyze", interrupted)
    return {"a.png": sample_png(), "b.png": sample_png()}


def test_an_upload_is_stored_by_its_job_and_leaves_no_name_behind(clinic):
    site = clinic.site
    job = hand_in(site, reference="Order 7", label="mine", receipt_for=Key.generate().public)
    assert (cases_of(site), site.jobs.get(STRANGER, job.id)) == ([], None)
    run_due_jobs(site)
    (case,) = cases_of(site)
    assert (site.jobs.get(GUEST, job.id).state, case.row.label) == ("done", "mine")
    assert case.row.reference_hash == site.hashes.of_reference("order7")
    assert [words for words in (b"Zebulon", b"Order 7") if words in clinic.written()] == []


def test_the_receipt_carries_all_that_a_dicom_export_needs(site):
    datasets = series_of(new_study(SpecificCharacterSet="ISO_IR 192", PatientName="山田^太郎"))
    files, key = files_of(with_raw(datasets, "StudyDate", "DA", "2026-03-02")), Key.generate()
    job = hand_in(site, files | {"notes.dcm": b"no"}, receipt_for=key.public)
    run_due_jobs(site)
    received = collect_receipt(site.spool, job.id, key).received
    assert ([error.source for error in received.errors], spooled(site)) == (["notes.dcm"], [])
    (origin,), scan = received.origins.values(), only_scan(files)
    assert (origin.study, origin.images) == (scan.origin.study, scan.origin.images)
    result = site.pipeline.analyze(replace(scan, origin=origin))
    seg = dcmread(io.BytesIO(export(Export.DICOM, result, (), "")[0].content))
    assert (seg.PatientName, seg.StudyDate) == ("山田^太郎", "20260302")
    assert collect_receipt(site.spool, job.id, key) is None


def test_an_unreadable_upload_is_refused_by_cause(clinic):
    job = hand_in(clinic.site, {"Zebulon.png": b"no picture"})
    run_due_jobs(clinic.site)
    failure = failure_of(clinic.site.jobs.get(GUEST, job.id))
    assert str(failure) == "1 file: not a picture, DICOM or NIfTI file"
    assert b"Zebulon" not in clinic.written()


def test_a_user_has_only_a_share_of_the_queue(clinic, monkeypatch):
    monkeypatch.setattr(LIMITS["small"], "places", 4)
    waiting = [hand_in(clinic.site).id for _ in range(2)]
    with pytest.raises(ThrottledError, match="your share"):
        hand_in(clinic.site)
    waiting.append(hand_in(clinic.site, by=STRANGER).id)
    assert sorted(clinic.site.spool.idle_seconds()) == sorted(waiting)


def test_cancelling_in_mid_upload_stores_nothing(clinic, monkeypatch):
    site = clinic.site
    files = while_analysing(clinic, monkeypatch, lambda: site.jobs.cancel(GUEST, job.id))
    job = hand_in(site, files)
    assert not site.jobs.cancel(STRANGER, job.id)
    run_due_jobs(site)
    assert site.jobs.get(GUEST, job.id).state == "cancelled"
    assert (cases_of(site), spooled(site), list(clinic.home.glob("scans/*"))) == ([], [], [])


def test_a_worker_wrongly_taken_for_dead_cannot_store_a_second_copy(clinic, monkeypatch):
    site = clinic.site

    def replace_worker():
        take_over(site, "slow")
        run_due_jobs(site)

    job = hand_in(site, while_analysing(clinic, monkeypatch, replace_worker))
    run_job(site, "slow", job.id, job.turn)
    assert [len(case.series) for case in cases_of(site)] == [2]
    assert len(site.database.frame(select(SeriesProfile))) == 2


def test_a_turn_is_run_by_one_worker(clinic):
    job = hand_in(clinic.site)
    claims = [clinic.site.jobs.claim(job.id, job.turn, name) for name in ("one", "two")]
    assert [claim is not None for claim in claims] == [True, False]


def test_an_orderly_stop_is_no_crash(clinic):
    job = hand_in(clinic.site)
    clinic.site.jobs.claim(job.id, job.turn, "stopping")
    (freed,) = clinic.site.jobs.take_back("stopping", crashed=False)
    assert (freed.state, freed.crashes, freed.queue) == ("waiting", 0, "small")


def test_a_study_that_crashes_three_workers_waits_for_the_admin(clinic):
    site, admin = clinic.site, clinic.admin
    take(site, series_of(new_study()))
    for _ in range(3):
        crash(site)
    (job,), (study,) = site.jobs.troubled(admin), received_studies(site)
    assert (job.state, job.problem, study.outcome) == ("set aside", CRASHED, "failed")
    assert (due_jobs(site), len(spooled(site))) == ([], 3)
    with pytest.raises(PermissionError):
        site.jobs.try_again(clinic.reviewer, job.id)
    site.jobs.try_again(admin, job.id)
    run_due_jobs(site)
    (study,) = received_studies(site)
    assert (study.outcome, len(cases_of(site, PACS)), spooled(site)) == ("analysed", 1, [])
    assert study.reasons == []
    with pytest.raises(SiteError, match="no longer"):
        site.jobs.give_up(admin, job.id)


def test_an_upload_that_is_set_aside_keeps_no_files(clinic):
    job = hand_in(clinic.site)
    for _ in range(3):
        crash(clinic.site)
    assert CRASHED in str(failure_of(clinic.site.jobs.get(GUEST, job.id)))
    assert (len(clinic.site.jobs.troubled(clinic.admin)), spooled(clinic.site)) == (1, [])


def test_a_bug_sets_the_study_aside_and_its_message_goes_nowhere(clinic, monkeypatch, caplog):
    def fail(*_, **__):
        raise KeyError(PLANTED["PatientID"])

    monkeypatch.setattr(clinic.model, "analyze", fail)
    take(clinic.site, series_of(new_study()))
    run_due_jobs(clinic.site)
    (job,) = clinic.site.jobs.troubled(clinic.admin)
    logged = str([vars(record) for record in caplog.records])
    assert ("KeyError" in job.problem, "KeyError" in logged) == (True, True)
    assert PLANTED["PatientID"] not in logged
    monkeypatch.setattr(jobs, "now", lambda: now() + timedelta(days=8))
    monkeypatch.setattr(jobs, "STRAY_SECONDS", 0)
    clinic.site.tidy()
    assert PLANTED["PatientID"].encode() not in clinic.written()


def test_a_full_disk_fails_an_upload_and_only_delays_a_study(clinic, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    site, upload = clinic.site, hand_in(clinic.site)
    take(site, series_of(new_study()))
    monkeypatch.setattr(site.scans, "add", full)
    for job in due_jobs(site):
        run_job(site, "test", job.id, job.turn)
    assert isinstance(failure := failure_of(site.jobs.get(GUEST, upload.id)), ServerError)
    (study,) = site.jobs.troubled(clinic.admin)
    assert (str(failure), study.state, study.problem) == (DISK_FULL, "waiting", DISK_FULL)
    assert len(spooled(site)) == 3


def test_pauses_double_and_the_job_is_set_aside_in_the_end(clinic, monkeypatch):
    def unreachable(*_):
        raise TryLaterError("Nobody answered.")

    site, pauses = clinic.site, []
    monkeypatch.setitem(worker.HANDLERS, JobKind.STUDY, unreachable)
    monkeypatch.setattr(jobs, "MOST_RETRIES", 11)
    take(site, series_of(new_study()))
    moment = now()
    monkeypatch.setattr(jobs, "now", lambda: moment)
    while waiting := site.jobs.open_of(PACS):
        pauses.append(round((waiting[0].due_at - moment).total_seconds()))
        run_early(site, waiting[0])
    assert pauses[1:] == [2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]
    assert site.jobs.troubled(clinic.admin)[0].state == "set aside"


def test_files_that_a_crash_left_are_swept(clinic, monkeypatch):
    site, ended = clinic.site, hand_in(clinic.site)
    run_due_jobs(site)
    waiting = hand_in(site)
    for folder in (ended.id, "being-written"):
        site.spool.write(folder, "0", b"left")
    site.tidy()
    assert set(site.spool.idle_seconds()) == {waiting.id, "being-written"}
    monkeypatch.setattr(jobs, "STRAY_SECONDS", 0)
    site.tidy()
    assert set(site.spool.idle_seconds()) == {waiting.id}


def test_nobody_waits_for_ever_without_a_worker(clinic, monkeypatch):
    monkeypatch.setattr(jobs, "NO_WORKER_SECONDS", 0)
    with pytest.raises(ServerError, match="No worker"):
        clinic.site.jobs.wait_for(GUEST, hand_in(clinic.site))
    assert (due_jobs(clinic.site), spooled(clinic.site)) == ([], [])


def test_a_job_is_recorded_and_queued_together_or_not_at_all(site, monkeypatch):
    add = site.jobs.add
    monkeypatch.setattr(site.jobs, "add", lambda *arguments: (add(*arguments), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        hand_in(site)
    queued = site.database.frame(text("SELECT * FROM workflow_status"))
    assert (len(queued), site.jobs.counts(), spooled(site)) == (0, {}, [])


def test_a_job_that_is_queued_again_keeps_its_place(site):
    with site.jobs.writing() as session:
        made_at = now() - timedelta(seconds=5)
        older = jobs.Job(kind="upload", queue="small", owner_id=GUEST.id, created_at=made_at)
        site.jobs.add(session, older)
    site.jobs.claim(older.id, older.turn, "stopping")
    newer = hand_in(site, by=STRANGER)
    site.jobs.take_back("stopping", crashed=False)
    assert [job.id for job in due_jobs(site)] == [older.id, newer.id]


def test_waiting_jobs_that_the_queue_lacks_are_queued_once(site):
    job = hand_in(site)
    with site.database.writing() as session:
        session.connection().execute(text("DELETE FROM workflow_status"))
    assert due_jobs(site) == []
    site.jobs.queue_waiting()
    site.jobs.queue_waiting()
    assert [each.id for each in due_jobs(site)] == [job.id]


def two_series(site):
    hand_in(site, {"a.png": sample_png(), "b.png": sample_png()})
    run_due_jobs(site)
    return cases_of(site)[0]


def causes(site, case):
    return [result.cause for result in site.results.of_case(case.row.id)]


def test_corrections_share_one_job_which_adds_one_version(clinic):
    site = clinic.site
    case, asked = two_series(site), set()
    for stored in case.series:
        site.analyses.correct([stored], child=True)
        asked.add(site.inbox.take_update(GUEST, case.row.id).id)
    assert (len(asked), causes(site, case)) == (1, [Cause.FIRST])
    run_due_jobs(site)
    assert causes(site, case) == [Cause.FIRST, Cause.CORRECTION]
    assert [each.analysis.supplied.child for each in cases_of(site)[0].series] == [True, True]


def test_a_correction_that_comes_as_its_job_ends_is_waited_for_too(clinic, monkeypatch):
    site = work_while_waiting(clinic.site)
    case, finish = two_series(site), site.jobs.finish

    def late(run):
        monkeypatch.undo()
        site.analyses.correct(case.series[:1], child=True)
        finish(run)

    monkeypatch.setattr(site.jobs, "finish", late)
    site.update_case(GUEST, case.row.id)
    assert causes(site, case) == [Cause.FIRST, Cause.CORRECTION]


def test_a_correction_of_a_damaged_scan_fails_with_that_cause(clinic):
    site = work_while_waiting(clinic.site)
    case = two_series(site)
    (clinic.home / "scans" / case.series[0].scan_id / "voxels.npy").unlink()
    site.analyses.correct(case.series[:1], child=True)
    with pytest.raises(DamagedScanError):
        site.update_case(GUEST, case.row.id)
    assert (cases_of(site)[0].behind, causes(site, case)) == ([], [Cause.FIRST])


def test_old_cases_get_their_results_a_few_at_a_time_and_after_new_work(clinic, monkeypatch):
    site = clinic.site
    monkeypatch.setattr(inbox, "OLD_CASES_AT_ONCE", 2)
    *whole, failing = (two_series(site) for _ in range(3))
    update = site.results.update
    monkeypatch.setattr(
        site.results, "update", lambda case_id: 1 / (case_id != failing.row.id) and update(case_id)
    )
    with site.database.writing() as session:
        for table in (StudyProfile, StoredResult):
            session.exec(delete(table))
    assert [site.inbox.take_old_cases(site.results.lacking()) for _ in range(2)] == [True, True]
    take(site, series_of(new_study()))
    assert [job.owner_id for job in due_jobs(site)] == [PACS.id, OPERATOR.id, OPERATOR.id]
    for _ in range(2):
        run_due_jobs(site)
        assert not site.inbox.take_old_cases(site.results.lacking())
    assert [causes(site, case) for case in whole] == [[Cause.UPGRADE]] * 2
    assert (site.results.lacking(), due_jobs(site)) == ([failing.row.id], [])
