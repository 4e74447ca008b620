"""What a tab remembers of its upload, and what that upload could not read.

What can identify a patient lives only here, in the server's memory of one browser tab.
"""

from collections.abc import Mapping

import streamlit as st

from candidscan.service.intake.receiving import Received, problem_lines


def tab_memory() -> Received:
    """About the tab's latest upload."""
    memory: Received = st.session_state.setdefault("tab_memory", Received())
    return memory


def remember(memory: Received) -> None:
    st.session_state.tab_memory = memory


def show_problems(causes: Mapping[str, int] | None, *, of_this_tab: bool) -> None:
    memory = tab_memory()
    lines = list(map(str, memory.errors)) if of_this_tab else problem_lines(causes)
    if lines:
        with st.container(horizontal=True, key="problems"):
            st.markdown(":red[:material/error: **Could not be read**]", width="content")
            st.text("\n".join(lines), width="stretch")
    skipped = memory.skipped
    if of_this_tab and skipped:
        with st.expander(f"Skipped, since they are not scans: {len(skipped)}", type="compact"):
            st.text("\n".join(map(str, skipped)))
