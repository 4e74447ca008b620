"""The History page: a user's own cases, to reopen, compare, link or delete."""

import math
from collections.abc import Callable

import streamlit as st

from candidscan.pages.analyze.options import CONSENTS
from candidscan.pages.history.compare import show_comparison
from candidscan.pages.history.linking import ask_for_link
from candidscan.pages.history.patient import show_patient
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import outcome_words, time_words
from candidscan.pages.widgets.user import ask_to_sign_in, current_user
from candidscan.pages.widgets.withdrawal import offer_withdrawal
from candidscan.service.accounts.user import User
from candidscan.service.errors import ThrottledError
from candidscan.service.intake.cases import UserCase
from candidscan.service.pacs.finding import FoundStudy
from candidscan.service.patients.pseudonyms import LOST_SECRET
from candidscan.service.policy import Linking
from candidscan.service.vocabulary import Consent, Outcome

CASES_PER_PAGE = 15
REPORTS_PER_PAGE = 10
SEARCH = "Search by code, label, reference or accession number"
SEARCH_RECEIVED = "Search your cases, or find a study from the PACS by accession number or code"
OUTCOMES = {
    None: "Not analysed yet",
    Outcome.ANALYSED: "Analysed",
    Outcome.REFUSED: "Refused: no series could be given a finding",
    Outcome.SKIPPED: "Skipped",
    Outcome.FAILED: "Failed",
}
OPENING = "Opening it is logged, and you can then no longer read it blind."


def history_page(open_case: Callable[[str], None], site: Site) -> None:
    user = current_user(site)
    if user is None:
        ask_to_sign_in(site, "Sign in to see your cases.")
        return
    if "first" in st.query_params:
        show_comparison(site, user)
        return
    with st.container(horizontal_alignment="center"), st.container(width=1100):
        if "patient" in st.query_params:
            show_patient(site, user, open_case)
            return
        st.subheader("Your cases", anchor=False)
        finds_received = site.finder.may_find(user)
        has_own, notice = site.cases.count(user, ""), st.empty()
        if not (has_own or st.session_state.get("history-search")):
            notice.info("Nothing yet. What you upload on the Analyze page is listed here.")
        if not (has_own or finds_received):
            return
        _show_own_reports(site, user, open_case)
        with st.container(horizontal=True, vertical_alignment="center"):
            words = st.text_input(
                "Search",
                placeholder=SEARCH_RECEIVED if finds_received else SEARCH,
                key="history-search",
                autocomplete="off",
                label_visibility="collapsed",
            )
            if has_own:
                _offer_comparison(site, user)
        try:
            received = site.finder.find(user, accession=words, reference=words, code=words)
        except ThrottledError as error:  # one's own cases are still searched
            received = []
            st.warning(str(error))
        _show_received(received, open_case)
        rows, total = st.container(), site.cases.count(user, words)
        page = st.pagination(math.ceil(total / CASES_PER_PAGE)) if total > CASES_PER_PAGE else 1
        with rows:
            if words.strip() and not (total or received):
                st.caption("No case has this code or label. A number must be typed in full.")
            skip, studies = (page - 1) * CASES_PER_PAGE, _linked_studies(site, user)
            for case in site.cases.search(user, words, skip=skip, count=CASES_PER_PAGE):
                _show_case(site, case, open_case, studies)


def _linked_studies(site: Site, user: User) -> dict[str, int] | None:
    """For each linked case, how many studies its patient has. None where linking is off."""
    if site.policies.current.linking is Linking.OFF:
        return None
    if site.links.has_lost_secret:
        st.warning(f"New studies are not linked. {LOST_SECRET}")
    return {case_id: len(own) for own in site.links.patients(user) for case_id in own}


def _ticked() -> set[str]:
    ticked: set[str] = st.session_state.setdefault("to_compare", set())
    return ticked


def _offer_comparison(site: Site, user: User) -> None:
    cases = site.cases.among(user, _ticked())
    label = "Compare the two" if len(cases) == 2 else "Tick two cases to compare"
    if st.button(label, type="primary", disabled=len(cases) != 2):
        _ticked().clear()
        uploaded = [case.row.id for case in cases]
        visits = (each for each in site.links.visits(user, uploaded[0]) if each.day is not None)
        dated = [each.case.row.id for each in visits if each.case.row.id in uploaded]
        first, second = dated if len(dated) == 2 else uploaded
        st.query_params.from_dict({"first": first, "second": second})
        st.rerun()


def _show_case(
    site: Site, case: UserCase, open_case: Callable[[str], None], studies: dict[str, int] | None
) -> None:
    row, kept = case.row, CONSENTS[Consent(case.row.consent)].label.lower()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        source = f"/scans/{case.main_series.id}/thumbnail.png"
        st.html(f'<img src="{source}" alt="" width="72" height="72">', width=72)
        with st.container(gap=None):
            st.text(" · ".join(filter(None, [f"Case {row.code}", row.label])))
            st.markdown(_answer_words(case))
            st.caption(f"{row.created_at:%Y-%m-%d %H:%M} UTC · {case.contents} · kept {kept}")
        st.checkbox(
            "Compare",
            row.id in _ticked(),
            f"compare-{row.id}",
            on_change=_ticked().symmetric_difference_update,
            args=({row.id},),
        )
        if studies and row.id in studies:
            label, own = f"Timeline ({studies[row.id]})", ({"patient": row.id},)
            st.button(label, f"patient-{row.id}", on_click=st.query_params.from_dict, args=own)
        elif studies is not None and st.button("Link to a patient", f"link-{row.id}"):
            ask_for_link(site, case)
        if st.button("Open", f"open-{row.id}"):
            open_case(row.id)
        if st.button("Delete", f"delete-{row.id}"):
            _confirm_deletion(site, case)


def _answer_words(case: UserCase) -> str:
    if case.row.answer_hidden:
        return "*Answer hidden*"
    if case.result is None:
        return "*Its result is being built after an upgrade. Open it to have that done first.*"
    version = f" :gray-badge[Version {case.result.version}]" if case.result.version > 1 else ""
    return f"**{escaped(case.result.headline)}**{version}"


@st.dialog("Delete this case?")
def _confirm_deletion(site: Site, case: UserCase) -> None:
    st.markdown(
        f"Case **{case.row.code}** goes for good, with its scans, results and reports, "
        "and leaves any training set. This site's figures keep an anonymous count of it."
    )
    if st.button("Delete for good", type="primary") and (user := current_user(site)):
        site.cases.delete(user, case.row.id)
        st.rerun()


def _show_own_reports(site: Site, user: User, open_case: Callable[[str], None]) -> None:
    _, total = site.reports.own(user, skip=0, count=0)
    if not total:
        return
    with st.expander(f"Your reports: {total}", icon=":material/flag:", key="own-reports"):
        rows = st.container()
        pages = math.ceil(total / REPORTS_PER_PAGE)
        skip = REPORTS_PER_PAGE * (st.pagination(pages, key="report-page") - 1) if pages > 1 else 0
        for report, case in site.reports.own(user, skip=skip, count=REPORTS_PER_PAGE)[0]:
            with rows.container(horizontal=True, vertical_alignment="center"):
                reply = f"\nReply: {report.sent_reply}" if report.sent_reply else ""
                about = f"Report {report.id} on case {case.code}: {report.kind}."
                st.text(f"{about} {outcome_words(report)}{reply}", width="stretch")
                offer_withdrawal(site, report)
                if st.button("Open case", f"reported-{report.id}"):
                    open_case(case.id)


def _show_received(found: list[FoundStudy], open_case: Callable[[str], None]) -> None:
    for study in found:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                st.text(f"Case {study.case_code}" if study.case_code else "A study without a case")
                st.markdown(f"**{OUTCOMES[study.outcome]}** :gray-badge[From the PACS]")
                if study.reasons:
                    st.text(" ".join(study.reasons))
                times = {"Received": study.received_at, "Results sent": study.delivered_at}
                st.caption(
                    " · ".join(f"{name} {time_words(at)}" for name, at in times.items() if at)
                )
            if study.case_id and st.button("Open", f"received-{study.case_id}", help=OPENING):
                open_case(study.case_id)
