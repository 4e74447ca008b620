"""Drift in the last four weeks, by the governance report's test, and the weekly mix of studies."""

import streamlit as st

from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.admin.plots import mix_over_time
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.review.governance.layout.methods import METHODS
from candidscan.review.governance.layout.summary import shift_words
from candidscan.review.statistics.drift import MEASURES, RecentDrift, recent_drift
from candidscan.service.accounts.user import User

CAUTION = "Drift says that the studies changed, and not that answers got worse."


def show_drift(site: Site, admin: User) -> None:
    watched = recent_drift(admin, site.database, choose_model(site))
    if not watched:
        st.info("No study has come yet.")
    for each in watched:
        st.subheader(each.population.capitalize(), anchor=False)
        if each.drift.found:
            st.warning(alarm_lines(each), icon=":material/trending_up:")
        else:
            outcome = (
                "Too few studies to tell" if each.drift.found is None else "No drift was found"
            )
            st.info(f"{outcome}. {each.period}.")
        if each.stream.model_replaced:
            st.caption("A model was replaced. Earlier scores, verdicts and findings are left out.")
        _show_charts(each)
    st.caption(f"{METHODS['Drift']} {CAUTION}")


def alarm_lines(of: RecentDrift) -> str:
    lines = (f"- {escaped(shift_words(of.period, shift))}" for shift in of.drift.shifts)
    return "\n".join([f"**The {of.population} have changed in the last four weeks.**", *lines])


def _show_charts(of: RecentDrift) -> None:
    mixes = {measure: of.stream.weekly_mix(measure) for measure in MEASURES}
    columns = st.columns(2)
    for number, measure in enumerate(measure for measure in mixes if len(mixes[measure])):
        alarms = [shift.at for shift in of.drift.shifts if shift.measure == measure]
        with columns[number % 2]:
            st.markdown(f"**{MEASURES[measure]}**")
            st.plotly_chart(
                mix_over_time(mixes[measure], measure, alarms),
                height=340,
                key=f"{of.population}-{measure}",
                config={"displaylogo": False},
            )
