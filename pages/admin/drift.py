"""The mix of uploads, week by week."""

import pandas as pd
import streamlit as st

from candidscan.pages.admin.plots import mix_over_time
from candidscan.pages.site import Site
from candidscan.review.statistics.drift import FALSE_ALARMS_A_WEEK, MEASURES, Drift, measure_drift
from candidscan.service.accounts.user import User
from candidscan.service.intake.profiles import monday_of
from candidscan.service.storage.tables import now

METHOD = (
    "Each finished week is tested against the baseline, with one series standing for each case. If "
    f"nothing has changed and cases arrive independently, at most {FALSE_ALARMS_A_WEEK:.0%} of "
    "weeks raise an alert (▼), over all charts together. A batch from one project can raise one. "
    "Drift says that uploads changed, not that answers got worse."
)
MOST_LINES = 6


def show_drift(site: Site, admin: User) -> None:
    drift = measure_drift(admin, site.database, site.pipeline.cards)
    if drift.mix.empty:
        st.info("Nothing has been uploaded yet.")
        return
    if len(alerts := drift.recent(now().date())):
        st.warning(alert_lines(alerts), icon=":material/trending_up:")
    else:
        st.info("No alert in the last four weeks." if drift.baseline else "No week is tested yet.")
    st.caption(f"{drift_status(drift)}. {METHOD}")
    columns = st.columns(2)
    for number, (measure, title) in enumerate(MEASURES.items()):
        with columns[number % 2]:
            st.markdown(f"**{title}**")
            st.plotly_chart(
                mix_over_time(drift, measure),
                height=340,
                key=measure,
                config={"displaylogo": False},
            )


def drift_status(drift: Drift) -> str:
    since = ", since a model was replaced" if drift.restarted else ""
    if not drift.baseline:
        return f"The baseline needs {drift.cases_missing} more cases in finished weeks{since}"
    return "Baseline{}: {} to {}".format(since, *drift.baseline_days)


def alert_lines(alerts: pd.DataFrame) -> str:
    lines = [
        f"- Week of {monday_of(alert.week)}, {MEASURES[alert.measure].lower()}: "
        f"“{alert.value.replace('_', ' ')}” in {alert.share:.0%} of cases, against "
        f"{alert.baseline_share:.0%} in the baseline."
        for alert in alerts.head(MOST_LINES).itertuples()
    ]
    more = [f"- And {len(alerts) - MOST_LINES} more."] if len(alerts) > MOST_LINES else []
    return "\n".join(lines + more)
