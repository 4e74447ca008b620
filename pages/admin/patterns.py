"""Failure patterns: the ranking, and one pattern with its course, gallery and caveat."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
import streamlit as st

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.admin.plots import pattern_over_time
from candidscan.pages.http.api.exports import export_url
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import TOO_FEW
from candidscan.pages.widgets.stored_values import Form
from candidscan.pages.widgets.user import act
from candidscan.review.patterns.ranking import (
    FALSE_DISCOVERY_RATE,
    LONGEST_CAVEAT,
    LONGEST_NAME,
    over_time,
    random_sample,
)
from candidscan.review.reports.queue import Filters
from candidscan.review.statistics.models import read_model_studies
from candidscan.service.accounts.user import User
from candidscan.service.vocabulary import Factor, ReportStatus

GALLERY = 16
CLOSED = "This look is of an earlier input check. No new upload joins it, or gets its caveat."
METHOD = (
    "Each group is tested against all other studies, with the false discovery rate held at "
    f"{FALSE_DISCOVERY_RATE:.0%}. Groups overlap: one cause can make several stand out. Lesion "
    "size is that of the model's mark, and a “look” is a cluster of similar images."
)
OF_REPORTS = "Reports follow who reports as well as what fails, so check the audited error."
OF_THE_SAMPLE = "Reports follow the served answer, so only the audit's random sample counts here."


def show_patterns(site: Site, admin: User) -> None:
    model = choose_model(site)
    studies = read_model_studies(site.database, model)
    ranked = site.patterns.ranked(admin, studies, model)
    if ranked.empty:
        st.info(
            "None of its studies has had a blind read yet." if model else "No study has come yet."
        )
        return
    rate_name = "Wrong answers per study" if model else "Confirmed reports per study"
    found = int(ranked.stands_out.sum())
    st.markdown(
        f"**Groups that stand out: {found or 'none'}**, of {ranked.is_tested.sum()} tested."
    )
    st.caption(f"{METHOD} {OF_THE_SAMPLE if model else OF_REPORTS}")
    height = min(35 * len(ranked) + 38, 283)
    st.dataframe(_table(ranked, rate_name), hide_index=True, height=height)
    rows = {_title(row): row for row in ranked.itertuples()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = rows[st.selectbox("Look at", list(rows), key="pattern")]
        url = export_url("patterns", model)
        st.link_button("Download the table", url, icon=":material/download:")
    course, naming = st.columns([3, 2])
    factor = Factor(chosen.factor)
    steps = over_time(random_sample(studies) if model else studies, factor, chosen.value)
    chart = pattern_over_time(steps, rate_name)
    course.plotly_chart(chart, height=320, config={"displaylogo": False})
    if model:  # caveats and reports are of the served answers
        return
    with naming:
        gate = site.pipeline.gate.card.weights_sha256
        if factor is Factor.CLUSTER and site.clusters.is_closed(chosen.value, gate):
            st.info(CLOSED)
        _offer_naming(site, factor, chosen)
    _show_gallery(site, admin, factor, chosen.value)


def _title(row: Any) -> str:
    return f"{row.factor.capitalize()}: {row.value}".replace("_", " ")


def _table(ranked: pd.DataFrame, rate_name: str) -> list[dict[str, object]]:
    def interval(value: float, low: float, high: float) -> str:
        return TOO_FEW if pd.isna(value) else f"{value:.1%} ({low:.1%} to {high:.1%})"

    return [
        {
            "Group": _title(row),
            "Name": row.name + (" (caveat)" if row.caveat else ""),
            "Stands out": f"yes, q = {row.q:.1g}" if row.stands_out else "",
            "Studies": row.uploads,
            rate_name.removesuffix(" per study"): row.confirmed,
            rate_name: interval(
                row.rate if row.patients >= FEWEST_PATIENTS else math.nan, row.low, row.high
            ),
            "In the rest": "" if pd.isna(row.rest) else f"{row.rest:.1%}",
            "Audited error": interval(row.audited_error, row.audited_low, row.audited_high),
        }
        for row in ranked.itertuples()
    ]


def _offer_naming(site: Site, factor: Factor, row: Any) -> None:
    form = Form(f"pattern-{factor}-{row.value}", {"name": row.name, "caveat": row.caveat})
    name, caveat = form.keys.values()

    def save(admin: User) -> str:
        site.patterns.name(admin, factor, row.value, **form.edits())
        return "Saved."

    with st.form("naming"):
        st.text_input("Name, to follow it by", row.name, LONGEST_NAME, name)
        st.text_area(
            "Caveat on new uploads in this group (optional)",
            row.caveat,
            max_chars=LONGEST_CAVEAT,
            key=caveat,
        )
        with st.container(horizontal=True):
            st.form_submit_button("Save", type="primary", on_click=act(site, save))
            forget = act(site, lambda admin: site.patterns.forget(admin, factor, row.value))
            st.form_submit_button("Stop following", on_click=forget, disabled=not row.name)


def _show_gallery(site: Site, admin: User, factor: Factor, value: str) -> None:
    filters = Filters(
        statuses=(ReportStatus.CONFIRMED,), factors=((factor, value),), imported=False
    )
    reports = site.queue.listed(admin, filters, count=GALLERY)
    st.subheader("Latest confirmed reports", anchor=False)
    if reports.empty:
        st.caption("This group has none.")
    chosen = None
    with st.container(horizontal=True):
        for report in reports.itertuples():
            with st.container(width=136, gap="xxsmall"):
                link = (
                    f'<a href="/review?report={report.id}" target="_blank">Report {report.id}</a>'
                )
                st.html(_picture(report.analysis_id, f"{link}<br>{report.kind}"))
                if st.button("Find similar", f"similar-{report.id}", type="tertiary"):
                    chosen = report
    if chosen:
        st.subheader(f"Most like report {chosen.id}", anchor=False)
        _show_similar(site.clusters.similar(admin, chosen.analysis_id, GALLERY))


def _show_similar(found: Iterable[tuple[str, float]]) -> None:
    st.caption("Among the same input check's scans that you may see. Their answers stay hidden.")
    pictures = "".join(_picture(each, f"similarity {score:.2f}") for each, score in found)
    gallery = f'<div style="display: flex; flex-wrap: wrap; gap: 1rem">{pictures}</div>'
    st.html(gallery if pictures else "There are none.")


def _picture(analysis_id: str, caption: str) -> str:
    source = f"/scans/{analysis_id}/thumbnail.png"
    image = f'<img src="{source}" alt="Middle slice" width="128" height="128">'
    return f'<div style="font-size: .85rem">{image}<br>{caption}</div>'
