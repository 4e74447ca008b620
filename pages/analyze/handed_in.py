"""An upload that waits or runs in the queue, from its hand-over to its case."""

from dataclasses import dataclass, field

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.pages.analyze.progress import follow_in_view
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.tab_memory import remember
from candidscan.service.accounts.user import User
from candidscan.service.intake.problems import count_causes
from candidscan.service.jobs.inbox import Order
from candidscan.service.jobs.jobs import failure_of
from candidscan.service.jobs.receipts import collect_receipt
from candidscan.service.storage.encryption import Key

JOB, FAILED = "job", "failed"
"""Query parameters."""
HANDING_IN = "Reading the files. Stay on this page for a moment."


@dataclass
class TabUploads:
    """Changed in place, since a click can stop the script at any use of the session's state."""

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
    """Raises as `Inbox.take_upload` does. `place` is an `st.empty`."""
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
    if (job := site.jobs.get(user, st.query_params[JOB])) is None:
        return "This link leads to no upload of yours."
    try:
        job, cases = follow_in_view(site, user, job)
    except FAULTS as error:
        return fault_words(error)
    key = uploads.keys.get(job.id)
    if receipt := key and collect_receipt(site.spool, job.id, key):
        remember(received := receipt.received)
        if not receipt.analysis_ids:
            note_unread(site, user, received.errors)
            st.rerun()
    if cases:
        st.query_params.from_dict({"case": cases[0].row.id})
        st.rerun()
    return str(failure_of(job) or "The cases of this upload have been deleted.")


def note_unread(site: Site, user: User, errors: list[UnreadableError]) -> None:
    """There is no case to hold the causes, and a reload must still show them."""
    site.preferences.change(user, problems=count_causes(errors))
    st.query_params.from_dict({FAILED: "1"})
