"""“Report Incorrect”, confirming a result, and what became of a case's reports."""

from typing import Any

import streamlit as st
from pydantic import ValidationError

from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.outline_editor import save_drafts
from candidscan.pages.widgets.review_words import SHOWS, outcome_words
from candidscan.pages.widgets.user import act
from candidscan.pages.widgets.withdrawal import offer_withdrawal
from candidscan.review.reports.filing import LONGEST_COMMENT, Claim
from candidscan.review.reports.identifiers import identifiers_in
from candidscan.review.reports.subjects import Subject, subject_words, subjects_of
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.storage.tables import StoredAnalysis, StoredResult
from candidscan.service.vocabulary import Basis, ReportKind

SHARED = (
    "Reviewers will see {}, your outline, point and comment, and the case is kept for them. "
    "Leave out names, dates and IDs."
)
WARNING = "The comment seems to hold {}. Remove it, or press Send report again if it is harmless."
MARKS_ELSEWHERE = "Your point lies on the series that is open. Choose that series, or remove it."


def is_reporting(case: UserCase) -> bool:
    return bool(st.session_state.get(_form_key(case)))


def show_report_form(
    site: Site,
    user: User,
    case: UserCase,
    result: StoredResult,
    opened: StoredAnalysis | None = None,
    marks: Any = None,
) -> None:
    """Offer to report or confirm a result. `marks` were set on the series that is `opened`."""
    filed = [each for each in site.reports.on_case(case.row.id) if each.result_id == result.id]
    taken = {Subject(each.analysis_id, each.lesion) for each in filed}
    subjects = subjects_of(result, case.series)
    free = {words: subject for words, subject in subjects.items() if subject not in taken}
    if not free:
        return
    with st.expander(
        "Report Incorrect", icon=":material/flag:", key=_form_key(case), on_change="rerun"
    ):
        point = "Use **Point**, above the scan, to show the place. " if opened else ""
        st.caption(f"{point}What you draw with **Edit outline** is sent too.")
        answer = _ask(case, result, free, opened, marks, has_choice=len(subjects) > 1)
        if answer:
            try:
                save_drafts(site, user, case.series)
                site.reports.file(user, *answer)
            except FAULTS as error:
                st.error(fault_words(error))  # here, so that the form keeps what was typed
            else:
                st.session_state.pop(_form_key(case))
                st.rerun()
    is_part = opened is not None and len(case.series) > 1
    if not (case.is_received or filed or is_part):
        _offer_confirmation(site, result)


def show_reports(site: Site, user: User, case: UserCase) -> None:
    """Show people's reports on a case, whichever of its results they are about."""
    for report in site.reports.on_case(case.row.id):
        about = site.reports.result_of(report)
        part = subject_words(report, case.series)
        words = f"Report {report.id} is stored: {report.kind}{part}. {outcome_words(report)}"
        if about and case.result and about.id != case.result.id:
            words += f"\n\nIt is about an earlier answer: {escaped(about.headline)}."
        st.success(words, icon=":material/flag:")
        if report.sent_reply:
            st.text(f"Reply: {report.sent_reply}")
        if site.reports.may_withdraw(user, report):
            offer_withdrawal(site, report)


def _offer_confirmation(site: Site, result: StoredResult) -> None:
    if site.reports.is_confirmed(result):
        st.caption(":material/check: You confirmed this result.")
        return
    confirm = act(site, lambda owner: site.reports.confirm_result(owner, result))
    key, icon = f"agree-{result.id}", ":material/check:"
    st.button("Confirm result", key, icon=icon, on_click=confirm, width="stretch")


def _form_key(case: UserCase) -> str:
    return f"reporting-{case.row.id}"


def _ask(
    case: UserCase,
    result: StoredResult,
    subjects: dict[str, Subject],
    opened: StoredAnalysis | None,
    marks: Any,
    *,
    has_choice: bool,
) -> tuple[StoredResult, Claim, str | None] | None:
    """What is typed outlasts a new result, and is sent about the result that the page showed."""
    open_id = opened.id if opened else None
    first = next((n for n, each in enumerate(subjects.values()) if each.analysis_id == open_id), 0)
    with st.form(f"report-{case.row.id}", border=False):
        about = st.selectbox("About", list(subjects), first) if has_choice else next(iter(subjects))
        kind = st.radio("What is wrong?", list(ReportKind), index=None, format_func=str.capitalize)
        left, right = st.columns([3, 2])
        label = left.selectbox(
            "It really shows", SHOWS, None, SHOWS.__getitem__, placeholder="Optional"
        )
        basis = right.selectbox(
            "Known from", list(Basis), None, str.capitalize, placeholder="Optional"
        )
        comment = st.text_area("Comment (optional)", max_chars=LONGEST_COMMENT)
        st.caption(SHARED.format("every series of this case" if case.series[1:] else "this scan"))
        if not st.form_submit_button(
            "Send report",
            type="primary",
            on_click=st.session_state.update,
            kwargs={"reported": (result, subjects, open_id)},
        ):
            return None
        if kind is None:
            st.error("Choose what is wrong.")
            return None
        found = identifiers_in(comment)
        if found and st.session_state.get("warned_of") != comment:
            st.session_state.warned_of = comment
            st.warning(WARNING.format(" and ".join(found)), icon=":material/privacy_tip:")
            return None
        result, seen, open_id = st.session_state.get("reported", (result, subjects, open_id))
        analysis_id, lesion = (subjects | seen)[about]
        try:
            claim = Claim(
                kind=kind,
                comment=comment,
                stated_label=label,
                basis=basis,
                marks=marks,
                lesion=lesion,
            )
        except ValidationError:
            st.error("Your point lies far outside the scan. Remove it.")
            return None
        if claim.marks and analysis_id != open_id:
            st.error(MARKS_ELSEWHERE)
            return None
        return result, claim, analysis_id
