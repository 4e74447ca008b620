"""One action on several reports."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.user import act
from candidscan.review.reports.decisions import Seen, change_each
from candidscan.service.accounts.user import User
from candidscan.service.vocabulary import Priority, ReportStatus

Action = Callable[[User, Seen], object]


def offer_bulk_actions(site: Site, reviewer: User, ticked: list[Seen]) -> None:
    if not ticked:
        st.caption("Click a row to open it. Tick several to change them together.")
        return
    triage, decide = site.triage, site.triage.decide_as_implied
    actions: dict[str, Action] = {
        "Confirm as reported": partial(decide, status=ReportStatus.CONFIRMED),
        "Dismiss": partial(decide, status=ReportStatus.DISMISSED),
        "Reopen": triage.reopen,
        **{f"Priority: {each}": partial(triage.prioritize, priority=each) for each in Priority},
        "Unassign": partial(triage.assign, assignee=None),
    }
    for name, account in triage.assignable(reviewer).items():
        actions[f"Assign to {name}"] = partial(triage.assign, assignee=account)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(f"With the {len(ticked)} ticked", list(actions), None)
        apply = act(site, partial(change_each, actions[chosen], ticked)) if chosen else None
        st.button("Apply", on_click=apply, disabled=chosen is None)
