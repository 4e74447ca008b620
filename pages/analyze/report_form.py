"""“Report Incorrect”, and confirming a result."""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from pydantic import ValidationError

from candidscan.inference.wording import headline
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.plain_text import escaped
from candidscan.pages.widgets.review_words import SHOWS, outcome_words
from candidscan.pages.widgets.user import act, current_user
from candidscan.pages.widgets.withdrawal import offer_withdrawal
from candidscan.review.reports.filing import LONGEST_COMMENT, Claim
from candidscan.review.reports.identifiers import identifiers_in
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import StoredAnalysis
from candidscan.service.vocabulary import Basis, ReportKind

SHARED = (
    "Reviewers will see this series, your marks and your comment, and the case is kept for them. "
    "Leave out names, dates and IDs."
)
WARNING = "The comment seems to hold {}. Remove it, or press Send report again if it is harmless."


def is_reporting(stored: StoredAnalysis) -> bool:
    return bool(st.session_state.get(_form_key(stored)))


def show_report_form(
    site: Site,
    user: User,
    named: Mapping[str, StoredAnalysis],
    marks: Any = None,
    *,
    may_confirm: bool,
) -> None:
    """About one series, or about those of a study by their names. Each takes one report."""
    unreported = {name: each for name, each in named.items() if not site.reports.about(each)}
    if not unreported:
        return
    first = next(iter(named.values()))
    with st.expander(
        "Report Incorrect", icon=":material/flag:", key=_form_key(first), on_change="rerun"
    ):
        how = "open the series, in the list below" if any(named) else "use the tools above the scan"
        st.caption(f"To point at the place or correct the outline, {how}.")
        if answer := _ask(unreported, first.scan_id, marks):
            try:
                site.reports.file(user, *answer)
            except FAULTS as error:
                st.error(fault_words(error))  # here, so that the form keeps what was typed
            else:
                st.session_state.pop(_form_key(first))
                st.rerun()
    if may_confirm and len(unreported) == len(named):
        _offer_agreement(site, list(named.values()))


def _offer_agreement(site: Site, series: list[StoredAnalysis]) -> None:
    def agree(owner: User) -> None:
        for stored in series:
            site.reports.agree(owner, stored)

    if all(map(site.reports.is_agreed, series)):
        st.caption(":material/check: You confirmed this result.")
    else:
        key, icon = f"agree-{series[0].id}", ":material/check:"
        st.button("Confirm result", key, icon=icon, on_click=act(site, agree), width="stretch")


def _form_key(stored: StoredAnalysis) -> str:
    return f"reporting-{stored.scan_id}"


def show_reports(site: Site, stored: StoredAnalysis) -> None:
    """On this series, whichever of its answers they are about."""
    for report, about in site.reports.on_series(stored):
        words = f"Report {report.id} is stored: {report.kind}. {outcome_words(report)}"
        if about.id != stored.id:
            earlier = escaped(f"{headline(about.analysis)} ({about.sequence})")
            words += f"\n\nIt is about an earlier answer: {earlier}."
        st.success(words, icon=":material/flag:")
        if report.sent_reply:
            st.text(f"Reply: {report.sent_reply}")
        if (user := current_user(site)) and site.reports.may_withdraw(user, report):
            offer_withdrawal(site, report)


def _ask(
    named: dict[str, StoredAnalysis], key: str, marks: Any
) -> tuple[StoredAnalysis, Claim] | None:
    """What is typed outlasts a new analysis, and is sent about the answer that the page showed."""
    with st.form(f"report-{key}", border=False):
        name = st.radio("On which series?", list(named), horizontal=True) if any(named) else ""
        kind = st.radio("What is wrong?", list(ReportKind), index=None, format_func=str.capitalize)
        left, right = st.columns([3, 2])
        label = left.selectbox(
            "It really shows", SHOWS, None, SHOWS.__getitem__, placeholder="Optional"
        )
        basis = right.selectbox(
            "Known from", list(Basis), None, str.capitalize, placeholder="Optional"
        )
        comment = st.text_area("Comment (optional)", max_chars=LONGEST_COMMENT)
        st.caption(SHARED)
        if not st.form_submit_button(
            "Send report",
            type="primary",
            on_click=st.session_state.update,
            kwargs={"reported": named},
        ):
            return None
        if kind is None:
            st.error("Choose what is wrong.")
            return None
        if (found := identifiers_in(comment)) and st.session_state.get("warned_of") != comment:
            st.session_state.warned_of = comment
            st.warning(WARNING.format(" and ".join(found)), icon=":material/privacy_tip:")
            return None
        try:
            claim = Claim(kind=kind, comment=comment, stated_label=label, basis=basis, marks=marks)
        except ValidationError:
            st.error("There are too many marks, or some lie far outside the scan. Undo some.")
            return None
        return st.session_state.get("reported", named)[name], claim
