"""Two models on the same studies: their difference, and their disagreements in the viewer."""

import math
from typing import Any

import pandas as pd
import streamlit as st

from candidscan.inference.wording import series_name
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import shows_words
from candidscan.pages.widgets.viewer import show_outlines
from candidscan.review.comparison.disagreements import LEAST_OVERLAP, SIZE_RATIO, Disagreements, On
from candidscan.review.comparison.scoreboard import Comparison, Scoreboard
from candidscan.review.comparison.wording import TRUTHS, basis_words, paired_rows, verdict_words
from candidscan.review.statistics.models import WITHOUT_NONE, answering_models, models_without_none
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.storage.tables import StoredResult

COMPARE = "Compare two"
PAGE_SIZE = 6
ONE_MODEL = "There is nothing to compare until two models have answered studies here."
METHOD = (
    "The difference is the first minus the second, in percentage points, with a 95% interval that "
    "resamples patients. The studies are weighted by both answers, so a figure can differ a little "
    "from the model's own field accuracy."
)
DEFINITION = (
    "One marks a tumour and the other none, or they name different types, or one outline is over "
    f"{SIZE_RATIO} times the other's volume, or they share under {LEAST_OVERLAP:.0%} of the "
    "smaller outline. Only cases that were given for review, and your own, are listed."
)
UNMEASURED = "Older studies whose outlines have not been compared yet: {:,}."
HELD = "Hidden until their blind read is done: {:,}."
GONE = "This case has been deleted, or is no longer given for review."
CHOOSE = "Open a case to see both outlines. You can then no longer read that study blind."


def show_comparison(site: Site, admin: User) -> None:
    models = answering_models(site.database)
    if not models[1:]:
        st.info(ONE_MODEL)
        return
    first, second = _choose(site, admin, models)
    if first == second:
        st.info("Choose two different models.")
        return
    board = Scoreboard(site.database)
    _show_differences(site, board.compare(first, second), first, second)
    with st.spinner("Comparing their outlines"):
        found = Disagreements.of(
            admin, site.database, site.overlaps, board.studies, (first, second)
        )
    _show_disagreements(site, admin, found, first, second)


def _choose(site: Site, admin: User, latest_first: list[str]) -> tuple[str, str]:
    """Open on a model that does not serve, beside one that does."""
    serving = {each.short_name for each in site.models.all(admin) if each.serves}
    models = sorted(latest_first, key=lambda each: (each in serving, each.casefold()))
    with st.container(horizontal=True):
        first, second = (
            st.selectbox(label, models, index, key=key, bind="query-params", width=300)
            for label, index, key in (("Compare", 0, "first"), ("with", len(models) - 1, "second"))
        )
    return first, second


def _show_differences(site: Site, comparison: Comparison, first: str, second: str) -> None:
    st.markdown(f"**{escaped(verdict_words(comparison, first, second))}**")
    shown = {source: paired for source, paired in comparison.items() if paired.studies}
    if not shown:
        return
    without_none = sorted(models_without_none(site.database) & {first, second})
    for (source, paired), column in zip(
        shown.items(), st.columns(max(len(shown), 2), gap="medium"), strict=False
    ):
        names = [TRUTHS[source], escaped(first), escaped(second), "Difference"]
        table = pd.DataFrame(paired_rows(paired, on_tumours=bool(without_none)), columns=names)
        column.table(table, hide_index=True, border="horizontal")
        column.caption(basis_words(source, paired))
    st.caption(escaped(" ".join([METHOD, *(f"{each}: {WITHOUT_NONE}" for each in without_none)])))


def _show_disagreements(
    site: Site, admin: User, found: Disagreements, first: str, second: str
) -> None:
    listed, (settled, first_right, second_right) = found.listed, found.times_right()
    st.subheader(f"Disagreements: {len(listed) + found.held:,}", anchor=False)
    if settled:
        words = f"Of the {settled:,} that are settled, {first} was right in {first_right:,} and "
        st.markdown(
            escaped(f"{words}{second} in {second_right:,}. These counts are not error rates.")
        )
    st.caption(f"{DEFINITION} {HELD.format(found.held) if found.held else ''}")
    if found.unmeasured:
        st.info(UNMEASURED.format(found.unmeasured))
        st.button("Compare more outlines")  # any rerun goes on with them
    if listed.empty:
        return
    opened = listed[listed.first_case == st.query_params.get("case")]
    cases, picture = st.columns([1, 2])
    with cases:
        rows, pages = st.container(gap="xsmall"), math.ceil(len(listed) / PAGE_SIZE)
        skip = PAGE_SIZE * (st.pagination(pages, max_visible_pages=5) - 1) if pages > 1 else 0
    with rows:
        for row in listed[skip : skip + PAGE_SIZE].itertuples():
            _offer_case(row, first, second, is_open=row.Index in opened.index)
    with picture:
        if opened.empty:
            st.info(CHOOSE)
            return
        try:
            _show_both(site, admin, next(opened.itertuples()))
        except SiteError as error:
            st.error(escaped(str(error)))


def _offer_case(row: Any, first: str, second: str, *, is_open: bool) -> None:
    def said(label: str, ml: float) -> str:
        words = "no mark" if label == "none" else label
        return f"{words}, {ml:.1f} ml" if row.on == On.SIZE else words

    lines = [
        f"{first}: {said(row.first_label, row.first_ml)}",
        f"{second}: {said(row.second_label, row.second_ml)}",
        f"Truth: {shows_words(row.truth).lower() if pd.notna(row.truth) else 'not known yet'}",
    ]
    if row.on == On.PLACE:
        lines.insert(2, f"Different places: {row.overlap:.0%} overlap")
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.text("\n".join(lines), width="stretch")
        st.button(
            f"Open {row.code}",
            f"open-{row.first_id}",
            on_click=st.query_params.update,
            kwargs={"case": row.first_case},
            type="primary" if is_open else "secondary",
        )


def _show_both(site: Site, admin: User, row: Any) -> None:
    if site.cases.open(admin, row.first_case, to_compare=True) is None:
        raise SiteError(GONE)
    results = [
        _result(site, row.first_case, row.first_id),
        _result(site, row.second_case, row.second_id),
    ]
    series = site.results.series_of(results[0])
    outlined = [each for result in results for each in result.outlined]
    index = max(range(len(series)), key=lambda each: outlined.count(series[each].id))
    if series[1:]:
        analyses = [stored.analysis for stored in series]
        names = [series_name(analyses, each) for each in range(len(series))]
        key = f"series-{row.first_id}"
        index = st.selectbox("Series", range(len(series)), index, names.__getitem__, key)
    outlines = {each.model: site.results.outline_on(each, series[index]) for each in results}
    show_outlines(site, series[index], outlines)
    for each in results:
        if each.finding and outlines[each.model] is None:
            st.caption(escaped(f"{each.model} found a tumour, but has no outline on this series."))


def _result(site: Site, case_id: str, result_id: str) -> StoredResult:
    for result in site.results.of_case(case_id, with_shadows=True):
        if result.id == result_id:
            return result
    raise SiteError(GONE)
