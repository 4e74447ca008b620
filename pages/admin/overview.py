"""What needs attention today."""

from datetime import datetime, timedelta

import streamlit as st
from rich.filesize import decimal

from candidscan.pages.admin.drift import alarm_lines
from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.http.api.exports import export_url
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import time_words
from candidscan.review.governance.figures.counts import count_studies, last_received
from candidscan.review.governance.layout.summary import counted
from candidscan.review.statistics.drift import recent_drift
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import now

LOW_DISK_BYTES = 5 * 10**9
RECENT_DAYS = 7
NO_RATES = "People report what they notice, so these counts are not error rates."
BESIDE = (
    "Reports on the served answers, for the studies that this model answered. “Wrong” counts the "
    "settled ones on which this model was wrong."
)


def show_overview(site: Site, admin: User) -> None:
    backlog, disk = site.queue.backlog(admin), site.disk_use()
    watched, oldest = recent_drift(admin, site.database), backlog.oldest
    shifts = sum(len(each.drift.shifts) for each in watched)
    is_tested = any(each.drift.found is not None for each in watched)
    figures = {
        "Unread reports": (
            f"{backlog.unread:,}",
            f"{backlog.undecided:,} undecided, of which {backlog.disputed:,} disputed",
        ),
        "Oldest undecided": ((_age(oldest), time_words(oldest)) if oldest else ("None", "")),
        "Blind reads owed": (f"{site.reads.owed(admin)[0]:,}", "Audit and second reads"),
        "Drift alarms": (str(shifts) if is_tested else "Too few", "In the last four weeks"),
        "Disk free": (
            decimal(disk.free_bytes),
            f"{decimal(disk.used_bytes)} used; database {decimal(disk.database_bytes)}",
        ),
    }
    for column, (name, (value, detail)) in zip(
        st.columns(5, border=True), figures.items(), strict=True
    ):
        column.metric(name, value)
        column.caption(detail)
    st.markdown(_receiving_words(site))
    st.html('<a href="/review">Open the report queue</a>')
    if disk.free_bytes < LOW_DISK_BYTES:
        st.error("The disk is nearly full. Free space, or shorten the retention period.")
    for each in watched:
        if each.drift.found:
            st.warning(alarm_lines(each), icon=":material/trending_up:")
    st.subheader("Reports by kind", anchor=False)
    model = choose_model(site)
    counts = site.queue.by_kind_beside(admin, model) if model else site.queue.by_kind(admin)
    if counts.empty:
        st.caption("No reports yet.")
        return
    st.caption(f"{BESIDE if model else ''} {NO_RATES}")
    st.table(counts.rename(columns=str.capitalize), hide_index=True, border="horizontal")
    st.link_button("Download all reports", export_url("reports", model), icon=":material/download:")


def _receiving_words(site: Site) -> str:
    lately = count_studies(site.database, Period(now().date() - timedelta(days=RECENT_DAYS - 1)))
    troubles = {"failed": lately.failed, "waiting": lately.waiting}
    details = "".join(f", {count:,} {name}" for name, count in troubles.items() if count)
    latest = last_received(site.database)
    if latest:
        details += f"; the latest came at {time_words(latest)}"
    mode = (
        "**sending** its results"
        if site.policies.current.send_to
        else "**silent**: it sends nothing"
    )
    return (
        f"**{counted(lately.received, 'study', 'studies')}** received in the last {RECENT_DAYS} "
        f"days{details}. The site is {mode} to the PACS."
    )


def _age(moment: datetime) -> str:
    days = (now() - moment).days
    return {0: "Under a day", 1: "1 day"}.get(days, f"{days:,} days")
