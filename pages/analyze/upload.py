"""Taking files in, and analysing them with a progress bar."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile, files_under
from candidscan.data.sample import SYNTHETIC, SYNTHETIC_FOLDER, built_in_sample, synthetic_sample
from candidscan.inference.supplied import Supplied
from candidscan.pages.analyze.options import AFTER_TREATMENT, CHILD, CONSENTS, READ_FIRST
from candidscan.pages.analyze.progress import (
    FAILED,
    JOB,
    follow_upload,
    hand_in,
    note_unread,
    tab_uploads,
)
from candidscan.pages.analyze.tab_memory import show_problems, tab_memory
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.file_transfer import as_input_files
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.stored_values import WidgetOptions, bound, save_edits
from candidscan.service.accounts.user import User
from candidscan.service.jobs.inbox import LONGEST_REFERENCE, Order
from candidscan.service.storage.tables import UploadPreference
from candidscan.service.vocabulary import Consent, JobKind

SYNTHETIC_HELP = "A drawn head with a mass, on contrast T1 and FLAIR. It is nobody's scan."
TITLE = "Find and type brain tumours on MRI, and see how far to trust the answer"
WELCOME = """
- **Works best on** contrast T1, which also gives a type, and on axial FLAIR. Send the whole
  study: the best series are picked for you.
- **DICOM or NIfTI** give sizes and the side. A picture or screenshot gives only the outline.
- **Kept on this server,** as chosen above: the pixels and the result. Delete them in History. No
  file name or identifying tag is kept, and burned-in text is blacked out where it is found. Every
  upload counts, without its picture, in this site's statistics.
"""
REFERENCE_HELP = (
    "Your own name for this upload, such as an order number. It is never shown again, since only "
    "a keyed hash is kept. Search for it in History."
)


def show_upload(site: Site, user: User) -> None:
    failure = follow_upload(site, user)
    with st.container(horizontal_alignment="center", key="upload-form"), st.container(width=1000):
        st.subheader(TITLE, anchor=False)
        turn = len(tab_uploads().keys)  # new keys empty the uploaders
        order = ask_for_options(site, user, turn)
        files = _choose_files(site, turn)
        notice = st.empty()
        if not files:
            with notice.container():
                _show_earlier(site, user, failure)
        st.markdown(WELCOME)
    if not files:
        return
    if files[0].name.startswith(SYNTHETIC_FOLDER):
        order.label = SYNTHETIC
    try:
        hand_in(site, user, order, files, notice)
    except FAULTS as error:
        with notice.container():
            st.error(escaped(fault_words(error)), icon=":material/error:")
            st.button("Try again")
        if isinstance(error.__cause__, UnreadableError):
            note_unread(site, user, [error.__cause__])
        return
    st.rerun()


def _show_earlier(site: Site, user: User, failure: str | None) -> None:
    """Show what became of the last upload, and those that are still at work, from any tab."""
    if failure:
        st.warning(escaped(failure), icon=":material/warning:")
    if FAILED in st.query_params:
        memory = tab_memory()
        is_own = bool(memory.upload_id) and not memory.names
        show_problems(site.preferences.of(user).problems, of_this_tab=is_own)
    for job in site.jobs.open_of(user):
        if job.kind != JobKind.UPLOAD:
            continue
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.markdown(f"Your upload of {job.created_at:%H:%M} UTC is still being analysed.")
            show = partial(st.query_params.from_dict, {JOB: job.id})
            st.button("Show its progress", key=f"job-{job.id}", on_click=show)


def _choose_files(site: Site, turn: int) -> list[InputFile]:
    left, right = st.columns(2)
    uploads = left.file_uploader(
        "Slices, DICOM files, a zip or NIfTI", accept_multiple_files=True, key=f"files-{turn}"
    ) + right.file_uploader(
        "Or a whole DICOM folder", accept_multiple_files="directory", key=f"folder-{turn}"
    )
    with left.container(horizontal=True, gap="xsmall"):
        if st.button("Try a synthetic tumour", help=SYNTHETIC_HELP):
            return list(synthetic_sample())
        if st.button("Try the built-in sample", help="One real slice without a tumour."):
            return [built_in_sample()]
    if site.samples:
        sample = right.selectbox(
            "Samples",
            sorted(path for path in site.samples.iterdir() if not path.name.startswith(".")),
            index=None,
            format_func=lambda path: path.name,
            placeholder="Choose a sample",
            label_visibility="collapsed",
            key=f"sample-{turn}",
        )
        if sample:
            return [_named_within(site.samples, file) for file in files_under(sample)]
    return as_input_files(uploads)


def _named_within(folder: Path, file: InputFile) -> InputFile:
    return replace(file, name=Path(file.name).relative_to(folder).as_posix())


def ask_for_options(site: Site, user: User, turn: int) -> Order:
    """Show the options. Those about the patient stay in the link, so the next one lacks them.

    A tab reads the stored preference once: another tab must not change what an upload consents to.
    The reference is emptied with each `turn`.
    """
    save_edits(site)
    own: UploadPreference = st.session_state.setdefault("preference", site.preferences.of(user))

    def preferred(name: str) -> WidgetOptions:
        def save(value: object, by: User) -> None:
            setattr(own, name, value)
            site.preferences.change(by, **{name: value})

        return bound(site, name, getattr(own, name), save)

    with st.container(horizontal=True, gap="medium"):
        after_treatment, child = (
            st.checkbox(choice.label, key=key, help=choice.help, bind="query-params")
            for key, choice in {"after_treatment": AFTER_TREATMENT, "child": CHILD}.items()
        )
        hidden = st.toggle(
            READ_FIRST.label, own.read_first, help=READ_FIRST.help, **preferred("read_first")
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        consent = st.segmented_control(
            "This scan may be kept",
            list(Consent),
            default=Consent(own.consent),
            required=True,
            format_func=lambda each: CONSENTS[each].label,
            **preferred("consent"),
        )
        days = site.policies.current.retention_days
        limit = f" This site deletes every case after {days} days." if days else ""
        st.caption(CONSENTS[consent].help + limit)
        reference = st.text_input(
            "Reference (optional)",
            max_chars=LONGEST_REFERENCE,
            key=f"reference-{turn}",
            help=REFERENCE_HELP,
            autocomplete="off",
            width=200,
        )
    supplied = Supplied(after_treatment=after_treatment, child=child)
    return Order(supplied=supplied, answer_hidden=hidden, consent=consent, reference=reference)
