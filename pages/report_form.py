"""“Report Incorrect”."""

import streamlit as st

from pages.site import Site
from review.accounts import Visitor
from review.reports import LONGEST_COMMENT
from review.tables import ReportKind, ReportStatus, StoredAnalysis

OUTCOMES = {
    ReportStatus.OPEN: "It is waiting for review.",
    ReportStatus.CONFIRMED: "An admin confirmed it.",
    ReportStatus.DISMISSED: "An admin dismissed it.",
}


def show_report_form(site: Site, visitor: Visitor, stored: StoredAnalysis) -> None:
    if report := site.reports.about(stored):
        outcome = OUTCOMES[ReportStatus(report.status)]
        st.success(
            f"Report {report.id} is stored: {report.kind}. {outcome}", icon=":material/flag:"
        )
        return
    with (
        st.expander("Report Incorrect", icon=":material/flag:"),
        st.form(f"report-{stored.id}", border=False),
    ):
        kind = st.radio("What is wrong?", list(ReportKind), index=None, format_func=str.capitalize)
        comment = st.text_area("Comment (optional)", max_chars=LONGEST_COMMENT)
        st.caption("An admin will see this scan and your comment. Leave out names, dates and IDs.")
        if st.form_submit_button("Send report", type="primary"):
            if kind is None:
                st.error("Choose what is wrong.")
            else:
                site.reports.file(visitor, stored, kind, comment)
                st.rerun()
