"""One series: the viewer, the answer, what the user can correct, and the metric card."""

import streamlit as st

from candidscan.inference.analysis import Verdict
from candidscan.pages.analyze.cards import show_metric_card
from candidscan.pages.analyze.case_header import offer_answer
from candidscan.pages.analyze.corrections import offer_current_models, offer_scale, offer_sequences
from candidscan.pages.analyze.exporting import show_exports
from candidscan.pages.analyze.layout import action_row, result_columns
from candidscan.pages.analyze.report_form import is_reporting, show_report_form, show_reports
from candidscan.pages.analyze.series_rows import series_line
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import show_caveats, show_glance, show_small_print
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase, takes_scale
from candidscan.service.storage.tables import StoredAnalysis


def show_series(site: Site, user: User, case: UserCase, stored: StoredAnalysis) -> None:
    analysis, hidden, is_own = stored.analysis, case.row.answer_hidden, not case.is_received
    picture, answer = result_columns()
    with picture:
        if case.series[1:]:
            with st.container(horizontal=True, vertical_alignment="center"):
                back = "All pictures" if case.is_loose_pictures else "Whole study"
                st.button(back, icon=":material/arrow_back:", on_click=_close_series)
                st.markdown(f"**{case.series_names[stored.position]}**")
        marking = not hidden and is_reporting(stored)
        marks = show_viewer(site, {"": stored}, hidden=hidden, marking=marking)
        with st.container(horizontal=True, vertical_alignment="bottom", key="series-line"):
            if is_own and not hidden and analysis.verdict is not Verdict.REFUSED:
                offer_sequences(site, stored)
            st.text(series_line(stored), width="stretch")
    with answer:
        if hidden:
            offer_answer(site, case)
            return
        with st.container(gap="xsmall"):  # its length varies, which must not move the forms below
            show_glance(site, analysis)
            if is_own and analysis.sequence_choices:
                st.markdown(":orange-badge[Which sequence is this?] Please choose, under the scan.")
            show_reports(site, stored)
        with action_row():
            show_report_form(site, user, {"": stored}, marks, may_confirm=is_own)
            show_exports(site, stored, case.row.code)
        with st.container(gap="xsmall"):
            show_caveats(analysis.notes)
            show_metric_card(site, analysis)
            show_small_print(site, analysis)
            if is_own:
                offer_current_models(site, stored)
        if is_own and takes_scale(stored):
            offer_scale(site, stored)


def _close_series() -> None:
    st.query_params.pop("series", None)
