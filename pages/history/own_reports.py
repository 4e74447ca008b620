"""What became of a user's reports."""

import math
from collections.abc import Callable

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import outcome_words
from candidscan.pages.widgets.withdrawal import offer_withdrawal
from candidscan.service.accounts.user import User

PAGE_SIZE = 10


def show_own_reports(site: Site, user: User, open_case: Callable[[str], None]) -> None:
    _, total = site.reports.own(user, skip=0, count=0)
    if not total:
        return
    with st.expander(f"Your reports: {total}", icon=":material/flag:", key="own-reports"):
        rows = st.container()
        pages = math.ceil(total / PAGE_SIZE)
        skip = PAGE_SIZE * (st.pagination(pages, key="report-page") - 1) if pages > 1 else 0
        for report, case in site.reports.own(user, skip=skip, count=PAGE_SIZE)[0]:
            with rows.container(horizontal=True, vertical_alignment="center"):
                reply = f"\nReply: {report.sent_reply}" if report.sent_reply else ""
                about = f"Report {report.id} on case {case.code}: {report.kind}."
                st.text(f"{about} {outcome_words(report)}{reply}", width="stretch")
                offer_withdrawal(site, report)
                if st.button("Open case", f"reported-{report.id}"):
                    open_case(case.id)
