"""A study is never counted as done while the site has turned some of its images away."""

import errno
from contextlib import contextmanager, nullcontext

import pydicom
import pytest

from candidscan.inference.exports.pacs.objects import PacsObjects
from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.errors import OUT_OF_MEMORY
from candidscan.service.pacs import turned_away
from candidscan.service.pacs.channels.transfer import Transfer
from candidscan.service.vocabulary import Channel
from tests.builders import dicom_bytes, noise
from tests.received import (
    NO_WAIT,
    new_study,
    received_studies,
    run_due_jobs,
    run_early,
    series_of,
    spooled,
    take,
)
from tests.scripted import SIDE

FULL = "Some of its images could not be stored, since the disk is full. Send the study again."


def small(study, count=3, **tags):
    return series_of(study, noise(count, SIDE, SIDE), **tags)


def statuses(site, images):
    transfer = Transfer(site.inbox, Channel.C_STORE, NO_WAIT)
    return [getattr(transfer.take(dicom_bytes(each)), "status", 0) for each in images]


def outcome(site):
    (study,) = received_studies(site)
    return study.outcome, study.reasons


def run_out_of_memory(*_, **__):
    raise MemoryError


@contextmanager
def full_disk(site):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site.spool, "write", write)
        yield


@pytest.mark.parametrize("fitting", [slice(0), slice(2), slice(1, 3)])
def test_a_study_that_met_a_full_disk_fails_with_that_cause_until_the_rest_comes(clinic, fitting):
    site, images = clinic.site, small(new_study())
    lacking = [each for each in images if each not in images[fitting]]
    for image in images:
        with full_disk(site) if image in lacking else nullcontext():
            assert statuses(site, [image]) == [0xA700 if image in lacking else 0]
    run_due_jobs(site)
    assert outcome(site) == ("failed", [FULL])
    assert [job.problem for job in site.jobs.troubled(OPERATOR)] == [FULL]
    take(site, lacking)
    run_due_jobs(site)
    assert (outcome(site), site.jobs.troubled(OPERATOR)) == (("analysed", []), [])
    (case,) = site.cases.search(PACS, "", skip=0, count=9)
    assert [each.analysis.facts.slices for each in case.series] == [3]


def test_a_skipped_image_does_not_hide_a_full_disk(clinic):
    site, study = clinic.site, new_study()
    take(site, small(study, 1, Modality="CT"))
    with full_disk(site):
        statuses(site, small(study))
    run_due_jobs(site)
    state, reasons = outcome(site)
    assert (state, FULL in reasons) == ("failed", True)


def test_a_repeat_that_meets_a_full_disk_holds_nothing_up(clinic):
    take(site := clinic.site, images := small(new_study()))
    with full_disk(site):
        statuses(site, images[:1])
    run_due_jobs(site)
    assert outcome(site) == ("analysed", [])


def test_an_admin_can_have_what_came_analysed_and_the_cause_stays(clinic):
    take(site := clinic.site, small(study := new_study()))
    with full_disk(site):
        statuses(site, small(study))
    run_due_jobs(site)
    site.jobs.try_again(OPERATOR, site.jobs.troubled(OPERATOR)[0].id)
    run_due_jobs(site)
    assert outcome(site) == ("analysed", [FULL])


def test_a_lack_of_memory_is_not_blamed_on_the_file_by_the_receiver_or_the_worker(clinic):
    take(site := clinic.site, images := small(new_study()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pydicom, "dcmread", run_out_of_memory)
        assert statuses(site, images[:1]) == [0xA703]
        run_due_jobs(site)
    (job,) = site.jobs.open_of(PACS)
    assert (job.problem, outcome(site)) == (OUT_OF_MEMORY, (None, []))
    run_early(site, job)
    assert outcome(site) == ("analysed", [])


def test_results_that_lack_memory_are_built_at_the_next_try(clinic, monkeypatch):
    clinic.set(send_to="dicom://PACS@127.0.0.1:104")  # the job never gets as far as sending
    monkeypatch.setattr(PacsObjects, "seg_and_sr", run_out_of_memory)
    take(site := clinic.site, small(new_study()))
    run_early(site, site.jobs.open_of(PACS)[0])
    waiting = [(job.kind, job.problem) for job in site.jobs.open_of(PACS)]
    assert (waiting, outcome(site)) == ([("study", OUT_OF_MEMORY)], (None, []))


@pytest.mark.parametrize("is_analysed_between", [False, True])
def test_a_study_takes_no_more_series_than_an_upload(clinic, monkeypatch, is_analysed_between):
    monkeypatch.setattr(turned_away, "MAX_UPLOAD_SERIES", 2)
    site, study = clinic.site, new_study()
    first, second, third = (small(study, 1) for _ in range(3))
    assert statuses(site, first + second) == [0, 0]
    if is_analysed_between:
        run_due_jobs(site)
    assert statuses(site, third + first) == [0xC002, 0]
    run_due_jobs(site)
    (case,) = site.cases.search(PACS, "", skip=0, count=9)
    assert (len(case.series), spooled(site)) == (2, [])
    assert outcome(site) == ("analysed", [turned_away.TOO_MANY_SERIES])
    assert statuses(site, small(new_study(), 1)) == [0]
