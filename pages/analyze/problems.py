"""What an upload could not read: by name in the tab that sent it, and by cause ever after."""

from collections.abc import Mapping

import streamlit as st

from candidscan.pages.widgets.tab_memory import tab_memory
from candidscan.service.intake.receiving import problem_lines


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
