import re
import shutil
from datetime import date, timedelta

import numpy as np
import pytest
from sqlalchemy import text
from sqlmodel import select

from candidscan.data.readers.files import InputFile
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.patients.follow_ups import follow_up_of, since_prior
from candidscan.service.patients.timeline import timelines
from candidscan.service.policy import Linking
from candidscan.service.storage import erasure
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.restore import restore
from candidscan.service.storage.tables import Comparison, now
from tests.builders import GUEST, STRANGER, dicom_files, noise, open_site
from tests.received import work_while_waiting
from tests.scripted import ScriptedPipeline
from tests.service.released import released_site
from tests.visits import MOVED, BrightPipeline, head

MAY, AUGUST = date(2023, 5, 17), date(2023, 8, 16)


def send(site, studied=MAY, by=GUEST, **tags):
    tags = {"PatientID": "MRN-48151623", "StudyDate": f"{studied:%Y%m%d}" if studied else ""} | tags
    files = [InputFile.from_bytes(*each) for each in dicom_files(noise(1, 24, 24), **tags).items()]
    return receive(site, Intake(site.analyses, by), files).analyses[0].case_id


def days(site, case_id, by=GUEST):
    return {visit.case.row.id: visit.day for visit in site.links.visits(by, case_id)}


def links(site):
    return site.database.frame(text("SELECT * FROM patient_link"))


@pytest.fixture
def linking(clinic):
    clinic.site.links.set_linking(clinic.admin, Linking.PATIENT_ID)
    return clinic.site


def test_nothing_is_linked_until_an_admin_says_so(clinic):
    site = clinic.site
    case_id = send(site)
    with pytest.raises(SiteError, match="off"):
        site.links.link(GUEST, case_id, MAY, reference="a")
    with pytest.raises(PermissionError):
        site.links.set_linking(clinic.reviewer, Linking.PATIENT_ID)
    site.links.set_linking(clinic.admin, Linking.REFERENCE)
    send(site)
    assert links(site).empty


def test_a_patients_studies_keep_their_intervals_and_no_identifier(clinic, linking):
    later, earlier, undated = send(linking, AUGUST), send(linking), send(linking, None)
    others = [
        send(linking, **tags)
        for tags in (
            {"PatientID": "2"},
            {"IssuerOfPatientID": "B"},
            {"PatientBirthDate": "19600101"},
        )
    ]
    foreign = send(linking, by=STRANGER)
    assert list(days(linking, later).items()) == [(earlier, 0), (later, 91), (undated, None)]
    assert (days(linking, later, STRANGER), days(linking, foreign, STRANGER)) == ({}, {foreign: 0})
    shifted = links(linking).set_index("case_id").shifted_date.astype(str)
    assert shifted[[earlier, *others]].nunique() > 1
    assert shifted[earlier] != str(MAY)
    logged = linking.audit_log.search(OPERATOR).to_csv() + links(linking).to_csv()
    for secret in ("48151623", "20230517", "19600101"):
        assert secret.encode() not in clinic.written() + logged.encode()


@pytest.mark.parametrize("patient_id", ["", "ANON", "Anonymous", "000000"])
def test_an_anonymizers_placeholder_links_nobody(linking, patient_id):
    assert days(linking, send(linking, PatientID=patient_id)) == {}


def test_a_reference_links_however_it_is_spaced_and_only_ones_own_cases(clinic, linking):
    first, second, third = send(linking, PatientID=""), send(linking, PatientID=""), send(linking)
    linking.links.link(GUEST, first, date(2023, 5, 7), reference="Trial 4711")
    linking.links.link(GUEST, second, AUGUST, reference=" trial\u00a04711")
    linking.links.link(GUEST, third, None, same_as=first)
    assert days(linking, first) == {first: 0, third: 10, second: 101}
    assert not re.search(rb"trial\W*4711", clinic.written().lower())
    own = send(linking, by=STRANGER)
    for by, case_id, studied, words in (
        (STRANGER, first, MAY, {"reference": "x"}),
        (STRANGER, own, MAY, {"same_as": first}),
        (GUEST, first, MAY, {"reference": " "}),
        (GUEST, first, date(2999, 1, 1), {"reference": "x"}),
    ):
        with pytest.raises(SiteError):
            linking.links.link(by, case_id, studied, **words)
    linking.links.unlink(STRANGER, [first])
    assert len(days(linking, first)) == 3


@pytest.mark.parametrize("way", ["unlink", "delete", "turn off"])
def test_a_link_can_be_removed_without_trace(clinic, linking, way):
    case_id = send(linking)
    (pseudonym,) = links(linking).patient
    if way == "unlink":
        linking.links.unlink(GUEST, [case_id])
    elif way == "delete":
        linking.cases.delete(GUEST, case_id)
    else:
        linking.links.set_linking(clinic.admin, Linking.OFF)
    assert links(linking).empty
    assert pseudonym.encode() not in clinic.written()
    assert (clinic.home / "scans/linking").exists() == (way != "turn off")
    assert (linking.cases.get(GUEST, case_id) is None) == (way == "delete")


def test_a_lost_secret_splits_no_patient_and_loses_no_upload(clinic, linking):
    send(linking)
    shutil.rmtree(clinic.home / "scans/linking")
    later = send(linking, AUGUST)
    assert (linking.links.has_lost_secret, days(linking, later)) == (True, {})
    with pytest.raises(SiteError, match="secret"):
        linking.links.link(GUEST, later, AUGUST, reference="a")


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_released_site_links_and_goes_on_after_a_restore(
    pipeline, tmp_path, database_url, encrypted
):
    key, model = Key.create(tmp_path / "key") if encrypted else None, ScriptedPipeline(pipeline)
    (home := tmp_path / "home").mkdir()
    released_site("0002", home, database_url)
    site = open_site(model, home, database_url, key)
    assert (links(site).empty, site.policies.current.linking) == (True, Linking.OFF)
    site.links.set_linking(OPERATOR, Linking.PATIENT_ID)
    earlier = send(site)
    back_up(site.database, home, tmp_path / "backup", key)
    site.database.engine.dispose()
    (new := tmp_path / "new").mkdir()
    restore(tmp_path / "backup", Database(f"sqlite:///{new}/candidscan.db"), new, key)
    restored = open_site(model, new, key=key)
    later = send(restored, AUGUST)
    assert days(restored, earlier) == {earlier: 0, later: 91}


def test_the_prior_and_the_timeline_follow_the_dates_and_keep_answers_hidden(pipeline, tmp_path):
    site = work_while_waiting(open_site(BrightPipeline(pipeline), tmp_path))
    site.links.set_linking(OPERATOR, Linking.REFERENCE)
    later, earlier = (
        Intake(site.analyses, GUEST).add(scan)
        for scan, _ in (head([(-25, 15, 0, 16)], MOVED), head([(-25, 15, 0, 12)]))
    )
    for stored, studied in ((later, AUGUST), (earlier, MAY)):
        site.links.link(GUEST, stored.case_id, studied, reference="a")

    def points():
        return timelines(site.links.visits(GUEST, later.case_id), site.analyses.cards_of)["FLAIR"]

    said = since_prior(site, GUEST, later)
    assert ("91 days earlier" in said[0], "1 matched" in said[1]) == (True, True)
    assert since_prior(site, GUEST, earlier) == ()
    assert since_prior(site, STRANGER, later) == ()
    volumes = [each.volume_ml for each in points()]
    assert [each.value for each in volumes] == pytest.approx(np.array([12, 16]) ** 3 * 4.19e-3, 0.1)
    assert all(each.band[0] < each.value < each.band[1] for each in volumes)
    site.cases.hide_answer(GUEST, earlier.case_id, hidden=True)
    assert [each.day for each in points()] == [91]
    assert "hidden" in since_prior(site, GUEST, later)[-1]


@pytest.mark.parametrize("ending", ["a day", "unlinking", "linking off", "deleting"])
def test_a_comparison_is_worked_out_once_and_kept_until(clinic, monkeypatch, ending):
    site, owner = work_while_waiting(clinic.site), clinic.clinician
    site.links.set_linking(OPERATOR, Linking.REFERENCE)
    earlier, later = clinic.upload(), clinic.upload()
    site.links.link(owner, earlier.case_id, MAY, reference="a")
    first = follow_up_of(site, owner, earlier, later)
    monkeypatch.setattr(site.inbox, "take_comparison", None)
    site.erasure.expire()
    assert follow_up_of(site, owner, earlier, later).fields() == first.fields()
    if ending == "a day":
        monkeypatch.setattr(erasure, "now", lambda: now() + timedelta(hours=25))
        site.erasure.expire()
    elif ending == "unlinking":
        site.links.unlink(owner, [earlier.case_id])
    elif ending == "linking off":
        site.links.set_linking(OPERATOR, Linking.OFF)
    else:
        site.cases.delete(owner, later.case_id)
    assert site.database.frame(select(Comparison)).empty
