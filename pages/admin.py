"""The Admin page: counts of reports, and each report with its scan and the model's answer."""

from dataclasses import asdict

import streamlit as st

from inference.wording import series_words
from pages.finding import show_finding
from pages.site import Site
from pages.viewer import show_viewer
from pages.visitor import ask_to_sign_in, current_visitor, sign_out
from review.accounts import Visitor
from review.reports import GROUPINGS, LONGEST_QUEUE
from review.tables import Report, ReportStatus, Role, StoredAnalysis

ACTIONS = {ReportStatus.CONFIRMED: "Confirm", ReportStatus.DISMISSED: "Dismiss"}


def admin_page(site: Site) -> None:
    admin = current_visitor(site)
    if admin is None or admin.role is not Role.ADMIN:
        ask_to_sign_in(site, "Only an admin can review reports.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header("Reports", anchor=False)
        st.text(f"Signed in as {admin.name}")
        st.button("Sign out", on_click=sign_out, args=(site,))
    review, counts = st.tabs(["Review", "Counts"])
    with review:
        _show_queue(site, admin)
    with counts:
        _show_counts(site, admin)


def _show_queue(site: Site, admin: Visitor) -> None:
    by_kind = site.reports.counts(admin, "kind")
    totals = {status: sum(getattr(count, status) for count in by_kind) for status in ReportStatus}
    left, right = st.columns([5, 7], vertical_alignment="bottom")
    status = left.segmented_control(
        "Status",
        list(ReportStatus),
        default=ReportStatus.OPEN,
        required=True,
        format_func=str.capitalize,
        label_visibility="collapsed",
    )
    entries = {
        f"Report {report.id} · {report.kind} · {stored.sequence}": (report, stored)
        for report, stored in site.reports.queue(admin, status)
    }
    if not entries:
        st.info(f"No {status} reports.")
        return
    cut = f", of which {LONGEST_QUEUE} are listed" if totals[status] > LONGEST_QUEUE else ""
    chosen = right.selectbox(f"{totals[status]} {status}{cut}", list(entries))
    _show_report(site, admin, *entries[chosen])


def _show_report(site: Site, admin: Visitor, report: Report, stored: StoredAnalysis) -> None:
    picture, answer, decision = st.columns([11, 8, 6])
    with picture:
        show_viewer(site, {"": stored})
        st.caption(series_words(stored.analysis.facts))
    with answer:
        show_finding(site, stored.analysis)
        st.caption(f"Sequence {stored.sequence}; model {stored.model}")
    with decision, st.container(border=True):
        st.markdown(f"**Reported: {report.kind}**")
        st.caption(f"{report.created_at:%Y-%m-%d %H:%M} UTC")
        st.text(report.comment or "No comment.")
        with st.container(horizontal=True):
            for status, action in ACTIONS.items():
                if status != report.status:
                    key, args = f"{action}-{report.id}", (site, report, status)
                    st.button(action, key, on_click=_decide, args=args)


def _decide(site: Site, report: Report, status: ReportStatus) -> None:
    admin = current_visitor(site)
    if admin is None or admin.role is not Role.ADMIN:
        return
    if site.reports.decide(admin, report, status):
        st.toast(f"Report {report.id} is {status}.")
    else:
        st.toast(f"Report {report.id} had already been decided, and was left as it is.")


def _show_counts(site: Site, admin: Visitor) -> None:
    st.caption("People report what they notice, so these counts are not error rates.")
    for column, by in zip(st.columns(len(GROUPINGS)), GROUPINGS, strict=True):
        rows = [
            {(by if name == "group" else name).capitalize(): cell for name, cell in row.items()}
            for row in map(asdict, site.reports.counts(admin, by))
        ]
        column.markdown(f"**By {by}**")
        if rows:
            column.table(rows, hide_index=True)
        else:
            column.caption("No reports yet.")
