"""Adding a network of one's own, and registering an outside product."""

import streamlit as st

from candidscan.data.readers.files import InputFile
from candidscan.pages.admin.jobs import NO_WORKER
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.service.accounts.user import User
from candidscan.service.products.register import LONGEST_TEXT
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import OPEN_JOB, JobState

TURN = "adding-turn"
SHOWN, POLL_SECONDS = 3, 2
OF_A_NETWORK = (
    "It is measured on your test cases, and then runs in shadow until you promote it. It serves at "
    "once only a sequence that no model covers. "
    "The command `candidscan models describe` drafts its description."
)
OF_A_PRODUCT = (
    "Its SEG, SR and RTSTRUCT objects are then stored as its answers, and scored by the same reads."
)
FILES: dict[str, list[str] | None] = {
    "The network, as ONNX": ["onnx"],
    "Its description, as YAML": ["yaml", "yml", "json"],
    "Test cases: a zip with manifest.csv and the files that it names": ["zip"],
    "Its weights, only if the export wrote them apart, as in net.onnx.data": None,
}


def show_adding(site: Site, admin: User) -> None:
    network, product = st.columns(2, gap="large")
    with network:
        _offer_network(site, admin)
    with product:
        _offer_product(site, admin)


def _offer_network(site: Site, admin: User) -> None:
    st.subheader("A network of your own", anchor=False)
    st.caption(OF_A_NETWORK)
    progress, turn = st.container(), st.session_state.setdefault(TURN, 0)
    uploads = [
        st.file_uploader(label, kinds, key=f"model-file-{number}-{turn}")
        for number, (label, kinds) in enumerate(FILES.items())
    ]
    files = [InputFile.from_bytes(each.name, each.getvalue()) for each in uploads if each]
    is_busy = any(job.state in OPEN_JOB for job in site.models.additions(admin))
    if st.button("Add the model", type="primary", disabled=is_busy or not all(uploads[:-1])):
        try:
            site.models.add(admin, *files)
        except FAULTS as error:
            st.error(escaped(fault_words(error)))
        else:
            st.rerun()
    with progress:
        st.fragment(_show_additions, run_every=POLL_SECONDS if is_busy else None)(
            site, admin, was_busy=is_busy
        )


def _show_additions(site: Site, admin: User, *, was_busy: bool) -> None:
    """Show the latest try at each of the last few names."""
    jobs = site.models.additions(admin)
    is_busy = any(job.state in OPEN_JOB for job in jobs)
    if was_busy and not is_busy:
        # New uploaders let go of the files. After a failure, only the wrong one needs replacing.
        st.session_state[TURN] += any(job.state == JobState.DONE for job in jobs[:1])
        st.rerun()
    if is_busy and not site.jobs.live_workers():
        st.warning(NO_WORKER, icon=":material/warning:")
    latest: dict[str | None, Job] = {}
    for job in jobs:
        latest.setdefault(job.subject, job)
    for job in list(latest.values())[:SHOWN]:
        name = escaped(job.subject or "")
        if job.state in OPEN_JOB:
            done = f"{job.slices_done:,} of {job.slices:,} cases" if job.slices else job.state
            st.progress(job.slices_done / max(job.slices, 1), f"Measuring {name}: {done}")
            if job.owner_id not in admin.owner_ids:
                st.caption("Only the admin who added it can stop this.")
            elif st.button("Stop", f"stop-{job.id}"):
                site.jobs.cancel(admin, job.id)
                st.rerun()
        elif job.state == JobState.DONE:
            st.success(f"Added {name} on {job.created_at:%Y-%m-%d}. See **All models**.")
        elif job.state == JobState.CANCELLED:
            st.info(f"Adding {name} was stopped.")
        else:
            st.error(f"**{name} was not added.** {escaped(job.problem)}")


def _offer_product(site: Site, admin: User) -> None:
    st.subheader("An outside product", anchor=False)
    st.caption(OF_A_PRODUCT)
    with st.form("product", border=False):
        name = st.text_input("A short name for it, without spaces")
        manufacturer = st.text_input("DICOM Manufacturer (0008,0070)", max_chars=LONGEST_TEXT)
        device_model = st.text_input(
            "DICOM Manufacturer's Model Name (0008,1090), if the maker has several products",
            max_chars=LONGEST_TEXT,
        )
        lesions = st.text_input("Its own names for a tumour's segments, if unusual, with commas")
        is_sent = st.form_submit_button("Register the product", type="primary")
    if is_sent:
        try:
            known = site.products.register(
                admin, name, manufacturer, device_model, lesions.split(",")
            )
        except FAULTS as error:
            st.error(escaped(fault_words(error)))
        else:
            st.success(f"Registered {escaped(known.name)}. See **All models**.")
