"""Studies as a PACS would send them, and running their jobs without a worker."""

import time
from datetime import timedelta

from pydicom.uid import generate_uid
from sqlmodel import select, text

from candidscan.service.jobs.worker import run_job
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.vocabulary import Channel
from tests.builders import dicom_bytes, dicom_datasets, head_volume

NO_WAIT = timedelta(0)
QUEUED = text(
    "SELECT workflow_uuid FROM workflow_status WHERE coalesce(delay_until_epoch_ms, 0) <= :now "
    "ORDER BY priority, created_at"
)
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
    taken = [
        site.inbox.take_image(dicom_bytes(d), Channel.C_STORE, NO_WAIT, **options) for d in datasets
    ]
    return taken[-1].study_id


def due_jobs(site):
    """The waiting jobs that DBOS would give out now, in its order."""
    site.jobs.queues.connect()
    with site.database.session() as session:
        queued = session.connection().execute(QUEUED, {"now": time.time() * 1000}).scalars().all()
        waiting = session.exec(select(Job).where(Job.state == "waiting"))
        by_workflow = {f"{job.id}-{job.turn}": job for job in waiting}
    return [by_workflow[each] for each in queued if each in by_workflow]


def run_due_jobs(site):
    """In this thread, as a worker would."""
    while due := due_jobs(site):
        run_job(site, "test", due[0].id, due[0].turn)


def run_early(site, job):
    """Even if its quiet period or its pause is not over."""
    with site.database.writing() as session:
        session.get(Job, job.id).due_at = job.created_at
    run_job(site, "test", job.id, job.turn)


def work_while_waiting(site):
    """From now on, whoever waits for a job of this site runs the due jobs. Gives the site."""
    wait_for = site.jobs.wait_for

    def working(user, job, *seen):
        run_due_jobs(site)
        return wait_for(user, site.jobs.get(user, job.id), *seen)

    site.jobs.wait_for = working
    return site


def received_studies(site):
    with site.database.session() as session:
        return session.exec(select(ReceivedStudy).order_by(ReceivedStudy.received_at)).all()


def spooled(site):
    return [path for path in site.spool.folder.rglob("*") if path.is_file()]


def spooled_contents(site):
    """The content of each file in the spool, decrypted."""
    return [site.spool.read(path.parent.name, path.stem) for path in spooled(site)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return outcome
