"""A page of several sections, of which only the open one is computed."""

from collections.abc import Callable, Mapping

import streamlit as st

from candidscan.pages.site import Site
from candidscan.service.accounts.user import User

Section = Callable[[Site, User], None]


def show_sections(site: Site, user: User, sections: Mapping[str, Section]) -> None:
    tabs = st.tabs(list(sections), key="view", on_change="rerun", bind="query-params")
    for tab, show in zip(tabs, sections.values(), strict=True):
        if tab.open:
            with tab:
                show(site, user)
