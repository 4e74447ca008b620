"""Studies as a PACS would send them, and running their jobs without a worker."""

import time
from datetime import timedelta

from pydicom.uid import generate_uid
from sqlmodel import select

from candidscan.service.jobs.worker import run_job
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.vocabulary import Channel
from tests.builders import dicom_bytes, dicom_datasets, head_volume

NO_WAIT = timedelta(0)
PLANTED = {
    "PatientName": "Zebulon^Quixote",
    "PatientID": "ZQ4471993",
    "PatientBirthDate": "19570314",
    "AccessionNumber": "ACC7730021",
    "StationName": "WARDXQ7",
}


def new_study(**tags):
    """The tags that all series of a head MRI share."""
    uids = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}
    return PLANTED | uids | {"BodyPartExamined": "BRAIN", "StudyDate": "20260302"} | tags


def series_of(study, volume=None, **tags):
    """One dataset for each slice: of `volume`, or else of the built-in sample three times."""
    volume = head_volume(3) if volume is None else volume
    return dicom_datasets(volume, **study | {"SeriesDescription": "T1 post"} | tags)


def take(site, datasets, **options):
    """Through the inbox, with no quiet period. Gives the study's ID."""
    taken = [site.inbox.take(dicom_bytes(d), Channel.C_STORE, NO_WAIT, **options) for d in datasets]
    return taken[-1].study_id


def run_due_jobs(site):
    """In this thread, as a worker would."""
    while due := site.jobs.due():
        run_job(site, "test", due[0].id, due[0].turn)


def received_studies(site):
    with site.database.session() as session:
        return session.exec(select(ReceivedStudy).order_by(ReceivedStudy.received_at)).all()


def spooled(site):
    return [path for path in site.spool.folder.rglob("*") if path.is_file()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return outcome
