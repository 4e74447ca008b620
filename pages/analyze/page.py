"""The Analyze page: the upload form, or an open case."""

import streamlit as st

from candidscan.pages.analyze.case_header import show_case_header
from candidscan.pages.analyze.corrections import catch_up
from candidscan.pages.analyze.result import show_case
from candidscan.pages.analyze.upload import show_upload
from candidscan.pages.site import Site
from candidscan.pages.widgets.stored_values import save_edits
from candidscan.pages.widgets.user import ask_to_sign_in, current_user
from candidscan.service.intake.cases import UserCase


def analyze_page(site: Site) -> None:
    user = current_user(site)
    if user is None:
        ask_to_sign_in(site, "Sign in to analyse a scan.")
        return
    save_edits(site)
    case_id = st.query_params.get("case")
    case = site.cases.open(user, case_id) if case_id else None
    if case is None:
        if case_id:
            st.info("This link leads to no case of yours.")
        show_upload(site, user)
        return
    # Both places are always there, since a viewer that moves in the page starts afresh.
    progress, notice = show_case_header(site, user, case), st.empty()
    if _needs_worker(site, case):
        with progress:
            warning = catch_up(site, user, case)
        if warning:
            notice.error(warning, icon=":material/error:")
        case = site.cases.open(user, case.row.id)
        if case is None or not (case.current_result or warning):  # another tab has changed it
            st.rerun()
    if case.current_result:
        opened = case.numbered(st.query_params.get("series", ""))
        show_case(site, user, case, case.current_result, opened)


def _needs_worker(site: Site, case: UserCase) -> bool:
    result = case.current_result
    return bool(case.behind) or result is None or site.results.is_restored(result)
