"""One report: the study with the reporter's marks, the model's answer, and the decision."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from candidscan.inference.presentation import Presentation
from candidscan.pages.reviewing.scans import show_reported_scans
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import show_finding
from candidscan.pages.widgets.outline_editor import save_drafts
from candidscan.pages.widgets.review_words import READINGS, shows_words, time_words
from candidscan.pages.widgets.user import act
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import LONGEST_COMMENT, NO_RESULT
from candidscan.review.reports.identifiers import identifiers_in, redacted
from candidscan.review.reports.implications import implied_reading
from candidscan.review.reports.subjects import subject_words
from candidscan.service.accounts.user import User
from candidscan.service.errors import AlreadyDoneError
from candidscan.service.storage.review_tables import Report
from candidscan.service.storage.tables import StoredResult
from candidscan.service.vocabulary import DECIDED, Priority, ReportStatus, Role

CONFIRM_HELP = "The report is right, and so are the outlines that you opened."
DISMISS_HELP = "The report is wrong."
SPOILS = "Report {} awaits a blind {}read. If you open it, you can no longer give that read."
AWAITED = "It awaits a blind second read, which decides it or sends it to adjudication."
SECOND_HELP = "Your decision stands if a blind reader finds the same. Otherwise it is disputed."


def show_report(site: Site, reviewer: User, report: Report, go_on: Callable[[], None]) -> None:
    result = site.reports.result_of(report)
    if result is None:
        st.info(NO_RESULT)
        return
    if site.reads.would_spoil(reviewer, report):
        _warn_of_spoiling(site, report)
        return
    site.reports.note_seen(reviewer, report)
    site.triage.mark_read(reviewer, report)
    series = site.results.series_of(result)
    part = subject_words(report, series)
    words = Presentation(result.answer, [stored.analysis for stored in series])
    if series[1:] and not site.reports.shares_study(reviewer, report):
        series = [stored for stored in series if stored.id == report.analysis_id]
        words = Presentation.of_series(series[0].analysis)
    picture, decision = st.columns([11, 8])
    with decision:
        with st.container(border=True, gap="xsmall"):
            with st.container(gap="xsmall"):
                _show_claim(site, reviewer, report, part)
            _offer_routing(site, reviewer, report)
            if report.status in DECIDED:
                _offer_reopening(site, report)
            elif report.status == ReportStatus.SECOND_READ:
                _show_waiting(site, reviewer, report)
            else:
                _offer_decision(site, report, result, go_on)
        show_finding(site, words)
    with picture:
        show_reported_scans(site, reviewer, series, report)
        st.caption(f"Case {site.cases.code_of(series[0])}, version {result.version} of its result.")


def _warn_of_spoiling(site: Site, report: Report) -> None:
    which = "second " if report.status == ReportStatus.SECOND_READ else ""
    st.info(SPOILS.format(report.id, which), icon=":material/visibility_off:")
    see = act(site, partial(site.reports.note_seen, report=report))
    st.button("Open it anyway", _key("spoil", report), on_click=see)


def _show_waiting(site: Site, reviewer: User, report: Report) -> None:
    st.markdown(AWAITED)
    if reviewer.role is Role.ADMIN:
        call_off = act(site, partial(site.triage.call_off_second_read, seen=Seen.of(report)))
        st.button("Call off the second read", _key("call-off", report), on_click=call_off)


def _show_claim(site: Site, reviewer: User, report: Report, part: str) -> None:
    origin = " :violet-badge[imported]" if report.imported else ""
    st.markdown(f"**Report {report.id}: {report.kind}**{part} :gray-badge[{report.status}]{origin}")
    stated = report.stated_label and f"Says it shows: {shows_words(report.stated_label).lower()}"
    basis = report.basis and f"known from {report.basis}"
    st.caption(" · ".join(filter(None, [time_words(report.created_at), stated, basis])))
    if report.comment:
        st.text(report.comment)
    found = identifiers_in(report.comment)
    if found:
        st.markdown(f":orange[:material/privacy_tip: It may hold {' and '.join(found)}.]")
    for read in site.reads.of_report(reviewer, report):
        st.markdown(f"{read.purpose.capitalize()} read: **{shows_words(read.label)}**")
    if reviewer.role is Role.ADMIN and (report.comment or report.reply):
        _offer_redaction(site, report)


def _key(name: str, report: Report) -> str:
    return f"{name}-{report.id}"


def _offer_routing(site: Site, reviewer: User, report: Report) -> None:
    assignable, seen = site.triage.assignable(reviewer), Seen.of(report)
    people = {
        name: each
        for name, each in site.triage.assignees(reviewer).items()
        if name in assignable or each.id == report.assignee_id
    }
    held = next(
        (i for i, each in enumerate(people.values()) if each.id == report.assignee_id), None
    )
    priority, person = (f"{_key(name, report)}-{seen.version}" for name in ("priority", "assignee"))

    def prioritize(by: User) -> None:
        site.triage.prioritize(by, seen, st.session_state[priority])

    def assign(by: User) -> None:
        name = st.session_state[person]
        site.triage.assign(by, seen, people[name] if name else None)

    left, right = st.columns([2, 3], gap="xsmall")
    index = list(Priority).index(Priority(report.priority))
    left.selectbox("Priority", list(Priority), index, key=priority, on_change=act(site, prioritize))
    st.session_state.setdefault(person, None if held is None else list(people)[held])
    right.selectbox(
        "Assigned to",
        list(people),
        None,
        key=person,
        placeholder="Nobody",
        on_change=act(site, assign),
    )


def _offer_decision(
    site: Site, report: Report, result: StoredResult, go_on: Callable[[], None]
) -> None:
    shows, reply, second = (
        _key(f"{name}-{report.status}", report) for name in ("shows", "reply", "second")
    )

    def decide(status: ReportStatus, by: User) -> str:
        state = st.session_state
        found = READINGS[state[shows]] if state[shows] else implied_reading(report, result, status)
        is_proposal = state.get(second)
        settle = site.triage.ask_second_read if is_proposal else site.triage.decide
        save_drafts(site, by, site.results.remaining_series(result))
        with suppress(AlreadyDoneError):  # a second click can end the first one's run just here
            settle(by, Seen.of(report), status, found, state[reply])
        go_on()
        outcome = ReportStatus.SECOND_READ if is_proposal else status
        return f"Report {report.id}: {outcome}. The study shows: {shows_words(found)}."

    st.selectbox("The study shows", list(READINGS), None, key=shows, placeholder="Choose")
    if report.status == ReportStatus.OPEN:
        yes, no = (shows_words(implied_reading(report, result, each)) for each in DECIDED)
        st.caption(f"If you leave it empty, Confirm records “{yes}”, and Dismiss “{no}”.")
    if report.reply:
        st.text(f"An earlier reply, which will not be sent: {report.reply}")
    st.text_input(
        "Note" if report.imported else "Reply to the reporter",
        "",
        LONGEST_COMMENT,
        reply,
        placeholder="Optional",
    )
    if report.status == ReportStatus.OPEN:
        st.checkbox("Ask for a blind second read", key=second, help=SECOND_HELP)
    with st.container(horizontal=True):
        confirm, dismiss = (act(site, partial(decide, status)) for status in DECIDED)
        st.button(
            "Confirm", _key("yes", report), CONFIRM_HELP, confirm, type="primary", shortcut="Y"
        )
        st.button("Dismiss", _key("no", report), DISMISS_HELP, dismiss, shortcut="X")


def _offer_reopening(site: Site, report: Report) -> None:
    st.markdown(f"The study shows: **{shows_words(report.true_label)}**")
    if report.reply:
        st.text(f"Reply: {report.reply}")
    if not (report.independent or report.imported):
        st.caption("Field accuracy counts it as unsettled until someone but its uploader reads it.")
    reopen = act(site, partial(site.triage.reopen, seen=Seen.of(report)))
    st.button("Reopen", _key("reopen", report), on_click=reopen)


def _offer_redaction(site: Site, report: Report) -> None:
    keys = [f"{_key(name, report)}-{report.version}" for name in ("redact-comment", "redact-reply")]

    def redact(admin: User) -> str:
        site.triage.redact(admin, Seen.of(report), *(st.session_state.get(key, "") for key in keys))
        return "The earlier text is gone."

    with st.popover("Redact", icon=":material/ink_eraser:", type="tertiary"):
        st.text_area("Comment", redacted(report.comment), key=keys[0], width=420)
        if report.reply:
            st.text_area("Reply", redacted(report.reply), key=keys[1], width=420)
        st.button("Replace for good", _key("redact", report), on_click=act(site, redact))
