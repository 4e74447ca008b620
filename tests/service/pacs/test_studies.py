"""From received images to one case for each study, whatever order and how often they come."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlmodel import select

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Label
from candidscan.review.statistics.studies import read_studies
from candidscan.service.accounts.user import PACS
from candidscan.service.jobs.received_study import IMAGES_GONE
from candidscan.service.jobs.worker import run_job
from candidscan.service.pacs import received_studies as records_of_studies
from candidscan.service.pacs.series_parts import fresh_series
from candidscan.service.policy import Accessions
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.queue_tables import ReceivedSeries
from candidscan.service.storage.review_tables import SeriesProfile
from candidscan.service.storage.tables import Cause, now
from candidscan.service.vocabulary import Channel
from tests.builders import dicom_bytes
from tests.received import (
    PLANTED,
    due_jobs,
    new_study,
    received_studies,
    run_due_jobs,
    series_of,
    spooled,
    take,
)
from tests.scripted import SIDE, Clinic

HOUR = timedelta(hours=1)


def small(study, slices=4, seed=0, **tags):
    volume = np.random.default_rng(seed).integers(100, 110, (slices, SIDE, SIDE)).astype("u2")
    return series_of(study, volume, **tags)


def send(site, *series):
    take(site, [dataset for datasets in series for dataset in datasets])
    run_due_jobs(site)


def only_case(site):
    (case,) = site.cases.search(PACS, "", skip=0, count=9)
    return case


def slice_counts(site):
    return [stored.analysis.facts.slices for stored in only_case(site).series]


def profiles(site):
    with site.database.session() as session:
        return session.exec(select(SeriesProfile)).all()


def test_a_study_becomes_one_case_and_leaves_no_identifier(clinic):
    site, study = clinic.site, new_study(PatientSex="F", Manufacturer="SIEMENS")
    clinic.model.answer["label"] = Label.GLIOMA
    send(site, small(study, MagneticFieldStrength=3, ManufacturerModelName="Skyra_fit"))
    (row,) = received_studies(site)
    assert (row.outcome, row.finding, row.age_years, row.sex) == ("analysed", True, 68, "F")
    assert row.scanner.startswith("Siemens Skyra 3 T (")
    assert only_case(site).row.accession_hash == site.hashes.of_accession(" acc7730021")
    assert (slice_counts(site), spooled(site)) == ([4], [])
    written = clinic.written()
    assert not [v for v in (*PLANTED.values(), study["StudyInstanceUID"]) if v.encode() in written]


def test_a_study_waits_for_its_quiet_period_and_longer_if_its_transfer_broke_off(site):
    quiet, before = timedelta(minutes=1), now()
    taken = site.inbox.take_image(dicom_bytes(small(new_study())[0]), Channel.C_STORE, quiet)
    (job,) = site.jobs.open_of(PACS)
    assert (due_jobs(site), round((job.due_at - before) / quiet)) == ([], 5)
    site.inbox.transfer_ended([taken.study_id], quiet)
    (job,) = site.jobs.open_of(PACS)
    assert (due_jobs(site), round((job.due_at - before) / quiet)) == ([], 1)


def test_the_end_of_a_transfer_shortens_the_delay_in_the_queue(site):
    taken = site.inbox.take_image(dicom_bytes(small(new_study())[0]), Channel.C_STORE, HOUR)
    site.inbox.transfer_ended([taken.study_id], timedelta(0))
    assert [job.study_id for job in due_jobs(site)] == [taken.study_id]


def test_an_image_extends_a_quiet_period_that_the_queue_has_already_ended(site):
    first, *others = small(new_study())
    take(site, [first])
    for image in others:
        site.inbox.take_image(dicom_bytes(image), Channel.C_STORE, HOUR)
    run_due_jobs(site)
    (job,) = site.jobs.open_of(PACS)
    assert (job.state, job.turn, len(spooled(site))) == ("waiting", 1, 4)
    assert round((job.due_at - now()) / HOUR) == 5


def test_repeats_count_once(clinic):
    site, series = clinic.site, small(new_study())
    send(site, series, series[:2])
    first, (before,) = only_case(site).series[0].id, received_studies(site)
    for again in (series, series[1:3]):
        send(site, again)
    assert [stored.id for stored in only_case(site).series] == [first]
    assert (slice_counts(site), received_studies(site), spooled(site)) == ([4], [before], [])


def test_a_late_series_joins_the_case_and_can_change_its_finding(clinic):
    site, study = clinic.site, new_study()
    send(site, first := small(study))
    code, (before,) = only_case(site).row.code, received_studies(site)
    clinic.model.answer["label"] = Label.GLIOMA
    send(site, first, small(study, 5, seed=1))
    (after,), case = received_studies(site), only_case(site)
    assert (before.finding, after.finding) == (False, True)
    assert before.finished_at < after.last_image_at < after.finished_at
    assert (case.row.code, slice_counts(site)) == (code, [4, 5])
    assert [(stored.position, stored.space) for stored in case.series] == [(0, 0), (1, 0)]
    versions = [(each.cause, each.finding) for each in site.results.of_case(case.row.id)]
    assert versions == [(Cause.FIRST, False), (Cause.LATE_SERIES, True)]
    assert (len(profiles(site)), len(read_studies(site.database))) == (2, 1)


def test_an_answer_that_was_reported_is_not_replaced(clinic):
    site, series = clinic.site, small(new_study(), 7)
    send(site, series[:3])
    clinic.report(only_case(site).series[0], by=PACS)
    send(site, series)
    assert slice_counts(site) == [3, 7]


def test_an_image_that_comes_during_the_analysis_starts_it_over(clinic, monkeypatch):
    site, series, analyze = clinic.site, small(new_study(), 5), clinic.model.analyze

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        take(site, series[4:])
        return analyze(*arguments, **options)

    monkeypatch.setattr(clinic.model, "analyze", interrupted)
    send(site, series[:4])
    assert (slice_counts(site), len(profiles(site))) == ([5], 1)


def test_other_modalities_are_counted_and_never_written(site):
    take(site, small(new_study(), Modality="CT"))
    assert spooled(site) == []
    run_due_jobs(site)
    (row,) = received_studies(site)
    assert (row.outcome, len(row.reasons), row.case_id) == ("skipped", 1, None)


def test_two_patients_under_one_study_uid_stay_apart(clinic):
    study = new_study()
    send(clinic.site, small(study), small(study, seed=1, PatientID="other"))
    assert len({row.case_id for row in received_studies(clinic.site)}) == 2


def test_an_unreadable_study_fails_with_its_cause_and_can_be_sent_again(clinic):
    site, series = clinic.site, small(new_study(), 1)
    whole, series[0].PixelData = series[0].PixelData, series[0].PixelData[:100]
    send(site, series)
    (row,) = received_studies(site)
    assert (row.outcome, "could be read" in row.reasons[0], spooled(site)) == ("failed", True, [])
    series[0].PixelData = whole
    send(site, series)
    assert [row.outcome for row in received_studies(site)] == ["analysed"]


def test_a_file_without_uids_is_refused(site):
    for content in (b"no DICOM", dicom_bytes(small(new_study(StudyInstanceUID=""))[0])):
        with pytest.raises(UnreadableError):
            site.inbox.take_image(content, Channel.FOLDER, timedelta(0))
    assert received_studies(site) == []


def test_a_study_whose_spool_is_lost_fails_aloud(site):
    take(site, small(new_study()))
    (job,) = due_jobs(site)
    site.spool.empty(job.id)
    run_job(site, "test", job.id, job.turn)
    assert [(r.outcome, r.reasons) for r in received_studies(site)] == [("failed", [IMAGES_GONE])]


def test_the_spool_is_private_and_encrypted_with_the_sites_key(pipeline, tmp_path):
    clinic = Clinic(pipeline, tmp_path, key=Key.generate())
    take(clinic.site, small(new_study()))
    modes = {path.stat().st_mode & 0o077 for path in tmp_path.glob("spool/**/*")}
    assert (len(spooled(clinic.site)), modes) == (4, {0})
    assert PLANTED["PatientID"].encode() not in clinic.written()
    run_due_jobs(clinic.site)
    assert slice_counts(clinic.site) == [4]


def test_deleting_the_case_leaves_only_a_count(clinic):
    site = clinic.site
    send(site, small(new_study(PatientSex="M")))
    site.erasure.by_code(clinic.admin, only_case(site).row.code)
    (row,) = received_studies(site)
    assert {row.study_hash, row.accession_hash, row.case_id, row.age_years, row.sex} == {None}
    assert row.outcome == "analysed"


def test_a_skipped_study_is_forgotten_in_time(clinic, monkeypatch):
    send(clinic.site, small(new_study(), Modality="CT"), small(new_study()))
    monkeypatch.setattr(records_of_studies, "now", lambda: now() + timedelta(days=91))
    clinic.site.tidy()
    assert [row.study_hash is None for row in received_studies(clinic.site)] == [True, False]


def test_a_site_can_keep_no_accession_hash(clinic):
    clinic.set(accessions=Accessions.NONE)
    send(clinic.site, small(new_study()))
    assert only_case(clinic.site).row.accession_hash is None
    assert received_studies(clinic.site)[0].accession_hash is None


@given(
    st.lists(st.sets(st.sampled_from(["a-1", "a-2", "a-3", "a-4", "b-5", "b-6"])), max_size=6),
    st.booleans(),
)
def test_every_image_that_came_is_in_exactly_one_part(transfers, is_held):
    known = []
    for spool in transfers:
        for series, fresh in fresh_series(spool, known, lambda _: is_held).items():
            part = ReceivedSeries(
                series_hash=series, image_hashes=fresh.image_hashes, frame_hashes={}
            )
            known = [*(old for old in known if old not in fresh.replaces), part]
    held = [f"{part.series_hash}-{image}" for part in known for image in part.image_hashes]
    assert sorted(held) == sorted(set().union(*transfers))
