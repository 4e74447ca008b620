"""What can identify a patient lives only here, in the server's memory of one browser tab."""

import streamlit as st

from candidscan.service.intake.receiving import Received


def tab_memory() -> Received:
    """About the tab's latest upload."""
    memory: Received = st.session_state.setdefault("tab_memory", Received())
    return memory


def remember(memory: Received) -> None:
    st.session_state.tab_memory = memory
