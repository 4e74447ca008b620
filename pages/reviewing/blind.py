"""Reading a scan without the model's answer."""

from functools import partial

import streamlit as st

from candidscan.inference.wording import series_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import CANNOT_TELL, COMMON, DIAGNOSES, READINGS
from candidscan.pages.widgets.user import act
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import StoredAnalysis

ABOUT = (
    "You are not told the model's answer, nor whether this scan was drawn at random or sent for a "
    "second read. A read cannot be changed."
)
FOR_OTHERS = "{} more need another reader, since you uploaded them or have seen the answer."


def show_blind_reads(site: Site, reader: User) -> None:
    in_all, own = site.reads.owed(reader)
    stored = site.reads.next_for(reader, held=st.session_state.get("reading"))
    st.session_state.reading = stored and stored.id
    if stored is None:
        st.info("No blind read is waiting for you.", icon=":material/done_all:")
    else:
        picture, answer = st.columns([3, 2])
        with answer:
            _ask(site, stored, own)
        with picture:
            show_viewer(site, {"": stored}, hidden=True)
            st.caption(series_words(stored.analysis.facts))
    if in_all > own:
        st.caption(FOR_OTHERS.format(in_all - own))


def _ask(site: Site, stored: StoredAnalysis, owed: int) -> None:
    def record(words: str, reader: User) -> None:
        site.reads.record(reader, stored, READINGS[words])

    st.subheader("What does this series show?", anchor=False)
    st.caption(f"Reads waiting for you: {owed}. {ABOUT}")
    for number, words in enumerate([*COMMON.values(), CANNOT_TELL], start=1):
        st.button(
            words,
            f"read-{stored.id}-{number}",
            on_click=act(site, partial(record, words)),
            shortcut=str(number),
            width=340,
        )
    other = st.selectbox(
        "Or another diagnosis",
        list(DIAGNOSES.values()),
        None,
        key=f"diagnosis-{stored.id}",
        placeholder="Metastasis, schwannoma, abscess, stroke…",
        width=340,
    )
    if other:
        send = act(site, partial(record, other))
        st.button(f"Record: {other}", f"read-{stored.id}-{other}", on_click=send, type="primary")
