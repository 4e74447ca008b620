"""Reading a study without the model's answer."""

from functools import partial

import streamlit as st

from candidscan.pages.reviewing.scans import show_scans
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import CANNOT_TELL, COMMON, DIAGNOSES, READINGS
from candidscan.pages.widgets.user import act
from candidscan.review.blind_reads import ReadingList
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import StoredResult

ABOUT = (
    "You are not told the model's answer, nor whether this study was drawn at random or sent for a "
    "second read. A read cannot be changed."
)
OF_DISAGREEMENTS = (
    "Two models disagree on whether this study shows a tumour, or on its type. You are not told "
    "their answers. Your read shows which was right. It counts in no rate, and cannot be changed."
)
NO_DISAGREEMENT = (
    "No disagreement between models is waiting for you. One that the audit has drawn is among the "
    "blind reads."
)
FOR_OTHERS = "{} more need another reader, since you uploaded them or have seen the answer."


def show_blind_reads(site: Site, reader: User) -> None:
    _show_next(site, reader, site.reads, ABOUT, "No blind read is waiting for you.")


def show_disagreements(site: Site, reader: User) -> None:
    _show_next(site, reader, site.disagreements, OF_DISAGREEMENTS, NO_DISAGREEMENT)


def _show_next(site: Site, reader: User, reads: ReadingList, about: str, if_none: str) -> None:
    in_all, own = reads.owed(reader)
    result = reads.next_for(reader, held=st.session_state.get("reading"))
    st.session_state.reading = result and result.id
    if result is None:
        st.info(if_none, icon=":material/done_all:")
    else:
        picture, answer = st.columns([3, 2])
        with answer:
            _ask(site, reads, result, f"Reads waiting for you: {own}. {about}")
        with picture:
            show_scans(site, site.results.series_of(result), key=result.id, hidden=True)
    if in_all > own:
        st.caption(FOR_OTHERS.format(in_all - own))


def _ask(site: Site, reads: ReadingList, result: StoredResult, caption: str) -> None:
    def record(words: str, reader: User) -> None:
        reads.record(reader, result, READINGS[words])

    st.subheader("What does this study show?", anchor=False)
    st.caption(caption)
    for number, words in enumerate([*COMMON.values(), CANNOT_TELL], start=1):
        st.button(
            words,
            f"read-{result.id}-{number}",
            on_click=act(site, partial(record, words)),
            shortcut=str(number),
            width=340,
        )
    other = st.selectbox(
        "Or another diagnosis",
        list(DIAGNOSES.values()),
        None,
        key=f"diagnosis-{result.id}",
        placeholder="Metastasis, schwannoma, abscess, stroke…",
        width=340,
    )
    if other:
        send = act(site, partial(record, other))
        st.button(f"Record: {other}", f"read-{result.id}-{other}", on_click=send, type="primary")
