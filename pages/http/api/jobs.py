"""Uploads that were handed in without waiting for their answer."""

from datetime import datetime

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from candidscan.pages.http.api.answers import AnalysisOut, analysis_out
from candidscan.pages.http.api.context import Call, Caller
from candidscan.service.intake.receiving import problem_lines
from candidscan.service.jobs.jobs import failure_of
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobState

router = APIRouter(tags=["jobs"])


class JobProgress(BaseModel):
    series: int = Field(description="The one that is being analysed, from 1.")
    slices_done: int
    slices: int


class JobOut(BaseModel):
    id: str
    state: JobState
    created_at: datetime
    finished_at: datetime | None
    progress: JobProgress | None
    analyses: list[AnalysisOut] = Field(description="Empty until the job is done.")
    errors: list[str] = Field(description="By cause, since the names of files are not kept.")


@router.get("/jobs/{job_id}")
def get_job(call: Call, job_id: str) -> JobOut:
    """Your own, for a week after it has ended."""
    return job_out(call, _own_job(call, job_id))


@router.delete("/jobs/{job_id}", status_code=204)
def cancel_job(call: Call, job_id: str) -> None:
    """Nothing of the upload is stored. It answers 409 if the job has ended."""
    if not call.site.jobs.cancel(call.user, _own_job(call, job_id).id):
        raise HTTPException(409, "The job has ended.")


def job_out(call: Caller, job: Job) -> JobOut:
    is_done = job.state == JobState.DONE
    cases = call.site.cases.of_upload(call.user, job.attempt or "") if is_done else []
    failure, unread = failure_of(job), problem_lines(cases[0].row.problems if cases else None)
    progress = JobProgress(series=job.series, slices_done=job.slices_done, slices=job.slices)
    return JobOut(
        id=job.id,
        state=JobState(job.state),
        created_at=job.created_at,
        finished_at=job.finished_at,
        progress=progress if job.state == JobState.RUNNING and job.slices else None,
        analyses=[analysis_out(call, stored) for case in cases for stored in case.series],
        errors=str(failure).splitlines() if failure else unread,
    )


def _own_job(call: Caller, job_id: str) -> Job:
    if job := call.site.jobs.get(call.user, job_id):
        return job
    raise HTTPException(404, "Not found.")
