"""The workers, what waits for them, and the jobs that need an admin."""

from collections.abc import Callable

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.jobs import KEPT_FOR
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobKind, JobState

SHOWN = 20
NO_WORKER = "No worker is running, so nothing is being analysed. Start `candidscan worker`."
KINDS: dict[str, str] = {
    JobKind.UPLOAD: "An upload",
    JobKind.UPDATE: "An update of a case",
    JobKind.COMPARISON: "A comparison",
    JobKind.STUDY: "A received study",
    JobKind.PRODUCT: "An outside product's answer",
    JobKind.DELIVERY: "Results for the PACS",
    JobKind.SHADOW: "An answer in shadow",
    JobKind.STORED_CASES: "A model's run over stored cases",
    JobKind.NEW_MODEL: "A new model",
}


def show_jobs(site: Site, admin: User) -> None:
    workers, counts = len(site.jobs.live_workers()), site.jobs.counts()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.metric("Workers", workers)
        for state in (JobState.RUNNING, JobState.WAITING, JobState.SET_ASIDE):
            kinds = [k for k in JobKind if k != JobKind.SHADOW or state == JobState.SET_ASIDE]
            st.metric(state.capitalize(), sum(counts.get((kind, state), 0) for kind in kinds))
        st.button("Refresh", icon=":material/refresh:")
    if not workers:
        st.warning(NO_WORKER, icon=":material/warning:")
    if refusal := st.session_state.pop("job_refusal", None):
        st.info(escaped(refusal))
    troubled = site.jobs.troubled(admin)
    if not troubled:
        st.caption("No job has been set aside, and none waits for another try.")
        return
    aside = [job for job in troubled if job.can_run_again]
    if len(aside) > 1:
        again = (site.jobs.try_again, admin, aside)
        st.button(f"Try all {len(aside):,} again", on_click=_apply, args=again)
    for job in troubled[:SHOWN]:
        _show_job(site, admin, job)
    st.caption(
        (f"The newest {SHOWN} of {len(troubled):,}. " if troubled[SHOWN:] else "")
        + f"The files of a study that is set aside hold identifiers, and go after {KEPT_FOR.days} "
        "days. Those of an upload go at once."
    )


def _show_job(site: Site, admin: User, job: Job) -> None:
    is_aside = job.state == JobState.SET_ASIDE
    outlook = "set aside" if is_aside else f"next try at {job.due_at:%H:%M:%S} UTC"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        with st.container(gap=None):
            st.markdown(f"**{KINDS[job.kind]}** of {job.created_at:%Y-%m-%d %H:%M} UTC: {outlook}")
            st.text(f"{job.problem} Job {job.id[:8]}.")
        if job.can_run_again:
            again = (site.jobs.try_again, admin, [job])
            st.button("Try again", key=f"again-{job.id}", on_click=_apply, args=again)
        if is_aside:
            words = "Give up and delete its files" if job.can_run_again else "Dismiss"
            done = (site.jobs.give_up, admin, [job])
            st.button(words, key=f"give-up-{job.id}", on_click=_apply, args=done)


def _apply(change: Callable[[User, str], None], admin: User, jobs: list[Job]) -> None:
    for job in jobs:
        try:
            change(admin, job.id)
        except SiteError as error:  # another admin, or another tab, was first
            st.session_state.job_refusal = str(error)
