"""The received studies that a search has found, and what became of each."""

from collections.abc import Callable

import streamlit as st

from candidscan.pages.widgets.review_words import time_words
from candidscan.service.pacs.finding import FoundStudy
from candidscan.service.vocabulary import Outcome

OUTCOMES = {
    None: "Not analysed yet",
    Outcome.ANALYSED: "Analysed",
    Outcome.REFUSED: "Refused: no series could be given a finding",
    Outcome.SKIPPED: "Skipped",
    Outcome.FAILED: "Failed",
}
OPENING = "Opening it is logged, and you can then no longer read it blind."


def show_received(found: list[FoundStudy], open_case: Callable[[str], None]) -> None:
    for study in found:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                st.text(f"Case {study.case_code}" if study.case_code else "A study without a case")
                st.markdown(f"**{OUTCOMES[study.outcome]}** :gray-badge[From the PACS]")
                if study.reasons:
                    st.text(" ".join(study.reasons))
                times = {"Received": study.received_at, "Results sent": study.delivered_at}
                st.caption(
                    " · ".join(f"{name} {time_words(at)}" for name, at in times.items() if at)
                )
            if study.case_id and st.button("Open", f"received-{study.case_id}", help=OPENING):
                open_case(study.case_id)
