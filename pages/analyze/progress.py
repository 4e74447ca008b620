"""An upload while it is analysed: a progress bar, and the first answer as soon as there is one."""

import streamlit as st

from candidscan.inference.wording import series_words
from candidscan.pages.analyze.layout import result_columns
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import show_glance
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobState

GOES_ON = (
    "You can leave or reload this page. The analysis goes on, and its case will be in History."
)
FIRST = "**First result, from {} alone.** The rest of the upload is still being analysed."


def follow_in_view(site: Site, user: User, job: Job) -> tuple[Job, list[UserCase]]:
    """The job once it has ended, and its cases. Raises as `wait_for` does."""
    place = st.empty()
    with place.container(key="job-progress"):
        view = _Progress(site, user, job)
    try:
        job = site.jobs.wait_for(user, job, view.draw)
    except Exception:
        place.empty()
        raise
    cases = site.cases.of_upload(user, job.attempt or "")
    if not cases:
        place.empty()
    return job, cases


def _progress_of(job: Job) -> tuple[float, str]:
    if job.slices:
        words = f"Analysing series {job.series}: slice {job.slices_done} of {job.slices}"
        return job.slices_done / job.slices, words
    if job.series:
        return 1.0, "Registering the series"
    if job.state != JobState.WAITING:
        return 0.0, "Reading the files"
    return 0.0, "Waiting for another try" if job.crashes else "Waiting for a turn"


class _Progress:
    def __init__(self, site: Site, user: User, job: Job) -> None:
        self._site, self._user = site, user
        self._bar = st.progress(*_progress_of(job))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(GOES_ON)
            if st.button("Cancel"):
                site.jobs.cancel(user, job.id)
        self._below = st.empty()
        self._shown: str | None = None

    def draw(self, job: Job) -> None:
        """Streamlit heeds a click or a closed tab only when the script draws something."""
        self._bar.progress(*_progress_of(job))
        if job.first_analysis_id is None and self._shown:
            self._below.empty()  # its worker has died, and that answer with it
            self._shown = None
        elif job.first_analysis_id and not self._shown:
            self._show_first(job.first_analysis_id)

    def _show_first(self, analysis_id: str) -> None:
        if (stored := self._site.analyses.visible_to(self._user, analysis_id)) is None:
            return
        self._shown, hidden = analysis_id, self._site.cases.is_answer_hidden(stored)
        with self._below.container():
            picture, answer = result_columns()
            with picture:
                show_viewer(self._site, {"": stored}, hidden=hidden)
                st.text(series_words(stored.analysis.facts))
            with answer:
                if not hidden:
                    st.markdown(FIRST.format(stored.sequence))
                    show_glance(self._site, stored.analysis)
