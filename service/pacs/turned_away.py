"""Images that a study could not take: past its limit of series, or through a fault of the site.

A sender is told to send the second kind again. Until it has, the study is not analysed.
"""

from sqlmodel import Session, select

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_UPLOAD_SERIES
from candidscan.service.storage.disk import is_disk_full
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy

NOT_STORED = "Some of its images could not be stored, since {}. Send the study again."
DISK_FULL, NO_MEMORY = "the disk is full", "the server is short of memory"
NO_FOLDER, BROKE_OFF = "the data folder cannot be used", "the site broke off"
LACKING_REASONS = {NOT_STORED.format(each) for each in (DISK_FULL, NO_MEMORY, NO_FOLDER, BROKE_OFF)}
TOO_MANY_SERIES = f"It holds more than {MAX_UPLOAD_SERIES} series, and the others were refused."


class TooManySeriesError(UnreadableError):
    """An image would give its study more series than one upload may hold."""


def refusal_of_series(
    session: Session, study: ReceivedStudy, job: Job, series_hash: str
) -> TooManySeriesError | None:
    """Count a series for its study, with those that wait or were analysed, if it has a place."""
    if series_hash in job.series_hashes:
        return None
    analysed = select(ReceivedSeries.series_hash).where(ReceivedSeries.study_id == study.id)
    held = {*job.series_hashes, *session.exec(analysed)}
    if series_hash in held or len(held) < MAX_UPLOAD_SERIES:
        job.series_hashes = [*job.series_hashes, series_hash]
        return None
    study.reasons = sorted({*study.reasons, TOO_MANY_SERIES})
    return TooManySeriesError("The image", f"its study has the limit of {MAX_UPLOAD_SERIES} series")


def note_lacking(study: ReceivedStudy, job: Job, instance_hash: str, fault: Exception) -> None:
    """Note that an image could not be written to the spool, and why."""
    cause = DISK_FULL if is_disk_full(fault) else NO_FOLDER
    cause = NO_MEMORY if isinstance(fault, MemoryError) else cause
    job.lacking, job.problem = job.lacking | {instance_hash: cause}, NOT_STORED.format(cause)
    study.reasons = sorted({*study.reasons, job.problem})


def note_settled(study: ReceivedStudy, job: Job, instance_hash: str) -> None:
    """Note that an image need not come again. With the last such image, the fault is over."""
    job.lacking = {each: cause for each, cause in job.lacking.items() if each != instance_hash}
    if not job.lacking:
        job.problem = ""
        study.reasons = [each for each in study.reasons if each not in LACKING_REASONS]


def why_lacking(job: Job) -> str | None:
    """Return why the job's study cannot be analysed yet, or None if it has all its images."""
    return next((NOT_STORED.format(cause) for cause in job.lacking.values()), None)


def lasting_reasons(study: ReceivedStudy) -> list[str]:
    """Return the reasons that say that images were turned away, which no analysis makes good."""
    return [each for each in study.reasons if each in {*LACKING_REASONS, TOO_MANY_SERIES}]
