"""The audit log."""

from typing import Any

import streamlit as st

from candidscan.pages.http.api.exports import export_url
from candidscan.pages.site import Site
from candidscan.service.accounts.user import User

SHOWN = 500
COLUMNS: dict[str, Any] = {
    "at": st.column_config.DatetimeColumn("Time (UTC)", format="YYYY-MM-DD HH:mm:ss"),
    "actor": "Who",
    "action": "Did",
    "subject": "What",
}


def show_log(site: Site, admin: User) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        words = st.text_input("Search", placeholder="A name, an action, a case code or “report 12”")
        st.link_button(
            "Download the whole log", export_url("audit-log"), icon=":material/download:"
        )
    events = site.audit_log.search(admin, words, count=SHOWN)
    st.dataframe(events, hide_index=True, column_config=COLUMNS, height=560)
    st.caption(f"The latest {SHOWN} that match. Looks at one scan are noted once in half an hour.")
