"""The Analyze page: the upload form, or an open case."""

import streamlit as st

from candidscan.pages.analyze.case_header import show_case_header
from candidscan.pages.analyze.corrections import catch_up
from candidscan.pages.analyze.series_result import show_series
from candidscan.pages.analyze.study_summary import show_study
from candidscan.pages.analyze.upload import show_upload
from candidscan.pages.site import Site
from candidscan.pages.widgets.stored_values import save_edits
from candidscan.pages.widgets.visitor import ask_to_sign_in, current_visitor


def analyze_page(site: Site) -> None:
    visitor = current_visitor(site)
    if visitor is None:
        ask_to_sign_in(site, "Sign in to analyse a scan.")
        return
    save_edits(site)
    case_id = st.query_params.get("case")
    case = site.cases.open(visitor, case_id) if case_id else None
    if case is None:
        if case_id:
            st.info("This link leads to no case of yours.")
        show_upload(site, visitor)
        return
    # Both places are always there, since a viewer that moves in the page starts afresh.
    progress, notice = show_case_header(site, visitor, case), st.empty()
    if case.behind:
        with progress:
            warning = catch_up(site, visitor, case)
        if warning:
            notice.error(warning, icon=":material/error:")
        if (case := site.cases.open(visitor, case.row.id)) is None:
            st.rerun()
    if stored := case.numbered(st.query_params.get("series", "")):
        show_series(site, visitor, case, stored)
    else:
        show_study(site, visitor, case)
