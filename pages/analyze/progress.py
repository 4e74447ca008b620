"""An upload from its hand-over to its case: a progress bar, and the first answer meanwhile."""

from dataclasses import dataclass, field

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.inference.presentation import Presentation
from candidscan.inference.wording import series_words
from candidscan.pages.analyze.tab_memory import remember
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import result_columns, show_glance
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.intake.receiving import count_causes
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.jobs import failure_of
from candidscan.service.jobs.receipts import collect_receipt
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobState

GOES_ON = (
    "You can leave or reload this page. The analysis goes on, and its case will be in History."
)
FIRST = "**First result, from {} alone.** The rest of the upload is still being analysed."
JOB, FAILED = "job", "failed"
"""Query parameters."""
HANDING_IN = "Reading the files. Stay on this page for a moment."


@dataclass
class TabUploads:
    """A tab's uploads. It is changed in place, since any use of the session's state can rerun."""

    keys: dict[str, Key] = field(default_factory=dict)
    """By job, for its receipt."""
    unshown: str | None = None
    """The job that the address does not name yet."""


def tab_uploads() -> TabUploads:
    uploads: TabUploads = st.session_state.setdefault("tab_uploads", TabUploads())
    return uploads


def hand_in(
    site: Site, user: User, order: Order, files: list[InputFile], place: DeltaGenerator
) -> None:
    """Hand files to the inbox, drawing in the `st.empty` `place`. Raises as `take_upload` does."""
    uploads, key = tab_uploads(), Key.generate()
    order = order.model_copy(update={"receipt_for": key.public})

    def draw() -> None:
        place.progress(0.0, HANDING_IN)

    job = site.inbox.take_upload(user, order, files, watch=draw)
    uploads.keys[job.id], uploads.unshown = key, job.id


def follow_upload(site: Site, user: User) -> str | None:
    """Shows the job that the address names, and then goes to its case, or says why it has none."""
    uploads = tab_uploads()
    if uploads.unshown:
        st.query_params.from_dict({JOB: uploads.unshown})
        uploads.unshown = None
    if JOB not in st.query_params:
        return None
    job = site.jobs.get(user, st.query_params[JOB])
    if job is None:
        return "This link leads to no upload of yours."
    try:
        job, cases = follow_in_view(site, user, job)
    except FAULTS as error:
        return fault_words(error)
    key = uploads.keys.get(job.id)
    receipt = collect_receipt(site.spool, job.id, key) if key else None
    if receipt:
        received = receipt.received
        remember(received)
        if not receipt.analysis_ids:
            note_unread(site, user, received.errors)
            st.rerun()
    if cases:
        st.query_params.from_dict({"case": cases[0].row.id})
        st.rerun()
    return str(failure_of(job) or "The cases of this upload have been deleted.")


def note_unread(site: Site, user: User, errors: list[UnreadableError]) -> None:
    """Keep the causes of an upload that gave no case, so that a reload still shows them."""
    site.preferences.change(user, problems=count_causes(errors))
    st.query_params.from_dict({FAILED: "1"})


def follow_in_view(site: Site, user: User, job: Job) -> tuple[Job, list[UserCase]]:
    """Show a job until it ends, and return it with its cases. Raises as `wait_for` does."""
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
        stored = self._site.analyses.visible_to(self._user, analysis_id)
        if stored is None:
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
                    show_glance(self._site, Presentation.of_series(stored.analysis))
