"""The governance report for a period, and the site's acceptance limits."""

from datetime import date
from functools import cache
from zoneinfo import available_timezones

import streamlit as st

from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.http.api.exports import governance_url
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.stored_values import Form
from candidscan.pages.widgets.user import act
from candidscan.review.governance.figures.limits import IN_TIME, KINDS, MINUTES
from candidscan.review.governance.governance_report import GovernanceReport, make_governance_report
from candidscan.review.governance.layout.methods import METHODS
from candidscan.review.governance.layout.sections import LEGEND, Section, limits_section, sections
from candidscan.review.governance.layout.summary import SIMULATED, headline, summary, title
from candidscan.review.statistics.period import YEARS, Period
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.policy import LONGEST_MINUTES

EARLIEST, LATEST = date(YEARS[0], 1, 1), date(YEARS[-1], 12, 31)
LIMITS_HELP = (
    "Agree on them before the period begins: a limit that was set later is marked. An empty "
    "field is no limit. Every change goes into the audit log."
)


def show_governance(site: Site, admin: User) -> None:
    model = choose_model(site)
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    first, last = (
        bar.date_input(label, None, EARLIEST, LATEST, key, bind="query-params")
        for key, label in {"from": "From (empty: the start)", "to": "To (empty: today)"}.items()
    )
    zone = bar.selectbox("Time zone", _zones(), key="time_zone", bind="query-params")
    with st.expander("Set the acceptance limits", icon=":material/rule:"):
        _offer_limits(site)
    try:
        period = Period.of(str(first) if first else None, str(last) if last else None, zone)
    except SiteError as error:
        st.error(str(error))
        return
    icon, pdf = ":material/download:", governance_url(period, "pdf", model)
    bar.link_button("Download the PDF", pdf, type="primary", icon=icon)
    bar.link_button("Download the JSON", governance_url(period, "json", model), icon=icon)
    with st.spinner("Making the governance report"):
        governance = make_governance_report(admin, site.database, period, model)
    _show_figures(governance)


def _show_figures(governance: GovernanceReport) -> None:
    st.subheader(headline(governance), anchor=False)
    simulated = SIMULATED if governance.simulated else ""
    st.caption(escaped(f"{title(governance)}. {governance.period}. {simulated}"))
    if governance.limits:
        _show_table(limits_section(governance))
    st.markdown(
        "\n".join(f"- **{k}.** {escaped(words)}" for k, words in summary(governance).items())
    )
    tables = sections(governance)
    if tables:
        st.caption(LEGEND)
    for section in tables:
        with st.expander(section.title):
            _show_table(section)
    with st.expander("Methods and their limits"):
        st.markdown("\n".join(f"- **{topic}.** {words}" for topic, words in METHODS.items()))


def _show_table(section: Section) -> None:
    rows = [dict(zip(section.columns, map(escaped, row), strict=True)) for row in section.rows]
    st.table(rows, hide_index=True, border="horizontal")
    st.caption(escaped(section.note))


def _offer_limits(site: Site) -> None:
    stored = site.policies.current.model_dump(include=set(KINDS))
    scales = {name: 1 if name == MINUTES else 100 for name in KINDS}
    form = Form("limits", {n: v and round(v * scales[n], 6) for n, v in stored.items()})

    def save(by: User) -> str:
        edits = {name: v and round(v / scales[name], 8) for name, v in form.edits().items()}
        site.policies.change(by, **edits)
        return "Saved." if edits else "No limit was changed."

    st.caption(LIMITS_HELP)
    with st.form("limits", border=False):
        names = list(KINDS)
        for row in (names[:3], names[3:6], names[6:9], names[9:]):
            for name, column in zip(row, st.columns(3, vertical_alignment="bottom"), strict=False):
                column.number_input(
                    _label(name),
                    0.01,
                    float(LONGEST_MINUTES) if name == MINUTES else 99.99,
                    None,
                    step=1.0,
                    format="%g",
                    key=form.clearable(name),
                    placeholder="No limit",
                )
        st.form_submit_button("Save the limits", type="primary", on_click=act(site, save))


def _label(name: str) -> str:
    if name == MINUTES:
        return f"Minutes within which {IN_TIME:.0%} of studies have a result"
    return f"{KINDS[name].subject}: {'at most' if KINDS[name].is_ceiling else 'at least'}, in %"


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name)]
