"""Withdrawing one's own report."""

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import WITHDRAWAL
from candidscan.pages.widgets.user import act
from candidscan.review.reports.decisions import Seen
from candidscan.service.accounts.user import User
from candidscan.service.storage.review_tables import Report


def offer_withdrawal(site: Site, report: Report) -> None:
    number = Seen.of(report).number

    def withdraw(owner: User) -> str:
        site.reports.withdraw(owner, number)
        return f"Report {number} is withdrawn."

    with st.popover("Withdraw report", type="tertiary", key=f"withdrawing-{number}"):
        st.text(WITHDRAWAL, width=380)
        st.button("Withdraw for good", f"withdraw-{number}", on_click=act(site, withdraw))
