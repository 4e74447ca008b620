"""A case's series or pictures, a row each, with its own outcome."""

from collections.abc import Iterable

import streamlit as st

from candidscan.inference.analysis import Verdict
from candidscan.inference.presentation import Presentation
from candidscan.inference.wording import headline, series_words
from candidscan.pages.analyze.corrections import offer_sequences
from candidscan.pages.analyze.tab_memory import tab_memory
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import BADGES, at_this_site
from candidscan.pages.widgets.markup import escaped, show_template
from candidscan.service.intake.cases import UserCase
from candidscan.service.storage.tables import StoredAnalysis

ROWS_ON_A_PAGE = 25


def series_line(stored: StoredAnalysis) -> str:
    """Holds a user's text: show it with `st.text`."""
    parts = (tab_memory().names.get(stored.scan_id), series_words(stored.analysis.facts))
    return " · ".join(filter(None, parts))


def show_rows(site: Site, case: UserCase, indices: Iterable[int], name: str) -> None:
    """`name` tells apart the lists of one page."""
    listed = list(indices)
    if len(listed) > ROWS_ON_A_PAGE:
        start = st.selectbox(
            "Rows",
            range(0, len(listed), ROWS_ON_A_PAGE),
            format_func=lambda at: f"{at + 1} to {min(at + ROWS_ON_A_PAGE, len(listed))}",
            key=f"rows-{name}-{case.row.id}",
            width=160,
        )
        listed = listed[start : start + ROWS_ON_A_PAGE]
    for index in listed:
        with st.container(border=True, gap="xsmall", key=f"row-{index}"):
            _show_row(site, case, index)


def _show_row(site: Site, case: UserCase, index: int) -> None:
    stored, hidden = case.series[index], case.row.answer_hidden
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(width=72):
            show_template("thumbnail", analysis_id=stored.id)
        with st.container(width=220, gap=None):
            st.markdown(f"**{case.series_names[index]}**")
            st.text(series_line(stored))
        with st.container(gap=None, key=f"outcome-{index}"):
            if not hidden:
                _show_outcome(site, case, index)
        if stored.analysis.verdict is not Verdict.REFUSED:
            with st.container(width=350):
                offer_sequences(site, case, stored)
        link = {"series": index + 1}
        st.button("Open", f"open-{index}", on_click=st.query_params.update, kwargs=link)


def _show_outcome(site: Site, case: UserCase, index: int) -> None:
    analysis = case.series[index].analysis
    st.markdown(f"**{escaped(headline(analysis))}** {BADGES[analysis.verdict]}")
    if reason := case.choice.folded.get(index):
        st.caption(escaped(reason))
    else:
        trust = at_this_site(site, Presentation.of_series(analysis)).trust
        st.caption(escaped(" ".join([trust, *analysis.reasons])))
