from datetime import timedelta

import pytest
from pydicom.uid import generate_uid

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.pacs.channels.store_request import StoreRequest
from candidscan.service.pacs.channels.transfer import Transfer
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.vocabulary import Channel, Role, TokenScope
from tests.builders import dicom_bytes, noise
from tests.received import new_study, received_studies, series_of, spooled, take

STORED, REFUSED = 200, 409
NOT_AUTHORIZED = 0x0124  # PS3.7 C.5.25


def holder(site, name, scope=TokenScope.FULL):
    account = site.accounts.for_token(OPERATOR, name, Role.CLINICIAN)
    return site.logins.bearer(site.logins.new_api_token(account, "test", 1, scope))


def image_of(study, **tags):
    return series_of(study, noise(1, 8, 8), **tags)


def stow(site, account, datasets):
    request = StoreRequest(Transfer(site.inbox, Channel.STOW, timedelta(0), account=account), None)
    for dataset in datasets:
        request.add(dicom_bytes(dataset))
    for item in request.answer().get("00081198", {}).get("Value", []):
        assert item["00081197"]["Value"] == [NOT_AUTHORIZED]
    return request.http_status


@pytest.mark.parametrize("scope", [TokenScope.FULL, TokenScope.STORE])
def test_a_token_changes_nothing_of_a_study_that_the_pacs_sent(site, scope):
    take(site, sent := image_of(study := new_study()))
    before = received_studies(site), [path.read_bytes() for path in spooled(site)]
    doctor = holder(site, "doctor", scope)
    others = ({}, {"Modality": "CT"}, {"PatientID": "another", "PatientName": "An^Other"})
    for datasets in (sent, *(image_of(study, **tags) for tags in others)):
        assert stow(site, doctor, datasets) == REFUSED
    assert (received_studies(site), [path.read_bytes() for path in spooled(site)]) == before
    assert stow(site, doctor, image_of(study, StudyInstanceUID=generate_uid())) == STORED


def test_an_account_adds_to_its_own_study_with_any_of_its_tokens_and_nobody_else_does(site):
    study = new_study()
    senders = [holder(site, name, TokenScope.STORE) for name in ("pacs", "other", "pacs")]
    assert [stow(site, each, image_of(study)) for each in senders] == [STORED, REFUSED, STORED]
    take(site, image_of(study))
    assert stow(site, senders[0], image_of(study)) == STORED
    assert (len(received_studies(site)), len(spooled(site))) == (1, 4)


def test_being_first_gives_a_clinician_no_hold_on_what_the_pacs_then_sends(site):
    doctor, study = holder(site, "doctor"), new_study()
    assert stow(site, doctor, image_of(study)) == STORED
    take(site, image_of(study))
    assert (stow(site, doctor, image_of(study)), len(spooled(site))) == (REFUSED, 2)


def test_a_study_whose_sender_was_not_recorded_takes_images_from_a_store_token_alone(site):
    study_id = take(site, image_of(study := new_study()))
    with site.database.writing() as session:
        session.get(ReceivedStudy, study_id).sqlmodel_update({"source": None, "uid_hash": None})
    senders = holder(site, "doctor"), holder(site, "pacs", TokenScope.STORE)
    assert [stow(site, each, image_of(study)) for each in senders] == [REFUSED, STORED]
