"""A study's series as a reviewer sees them, with or without the model's answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import streamlit as st

from candidscan.inference.series_choice import SeriesChoice
from candidscan.inference.wording import series_name, series_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.outline_editor import show_editor
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.storage.review_tables import Report
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import StoredAnalysis

MOST_PANELS = 2
MARKED = "{} has marks, which show when it is alone in the viewer."
UNOPENED = "**{} has a corrected outline.** Confirm approves it only if you have opened it."


def show_scans(site: Site, series: list[StoredAnalysis], *, key: str, hidden: bool = False) -> None:
    """Open the best two series."""
    with _chosen(series, [], key) as titled:
        show_viewer(site, titled, hidden=hidden)


def show_reported_scans(
    site: Site, reviewer: User, series: list[StoredAnalysis], report: Report
) -> None:
    """Open the series that a report names or corrects. Alone in the viewer, one can be edited."""
    key, point = str(report.id), (report.marks or {}).get("point")
    named = [index for index, stored in enumerate(series) if stored.id == report.analysis_id]
    corrected = [index for index, stored in enumerate(series) if site.outlines.versions(stored)]

    def open_alone(scan_id: str) -> None:
        st.session_state[_choice_key(key)] = [[each.scan_id for each in series].index(scan_id)]

    notices = st.container(gap="xsmall")
    with _chosen(series, (named or corrected)[:1], key) as titled:
        (title, stored), *others = titled.items()
        if others:
            show_viewer(site, titled, on_edit=open_alone)
        else:
            marks = {"point": point if stored.id == report.analysis_id else None}
            show_editor(site, reviewer, stored, title=title, marks=marks)
    names = _names(series)
    for index in dict.fromkeys([*(named if point else []), *corrected]):
        name, other = names[index], series[index]
        if list(titled) == [name]:
            continue
        with notices.container(horizontal=True, vertical_alignment="center"):
            is_unopened = index not in named and site.outlines.is_unopened(reviewer, other)
            st.caption((UNOPENED if is_unopened else MARKED).format(name), width="stretch")
            opening = partial(open_alone, other.scan_id)
            st.button(f"Open {name}", f"open-{key}-{index}", on_click=opening)


def _names(series: list[StoredAnalysis]) -> list[str]:
    analyses = [stored.analysis for stored in series]
    return [series_name(analyses, index) if series[1:] else "" for index in range(len(series))]


def _choice_key(key: str) -> str:
    return f"series-{key}"


@contextmanager
def _chosen(
    series: list[StoredAnalysis], first: list[int], key: str
) -> Iterator[dict[str, StoredAnalysis]]:
    """Offer the choice of series, yield the chosen ones by title, and then describe them."""
    names, best = _names(series), SeriesChoice.of([stored.analysis for stored in series]).best
    shown = first or list(best[:MOST_PANELS]) or [0]
    if series[1:]:
        st.session_state.setdefault(_choice_key(key), shown)
        chosen = st.multiselect(
            f"This study has {len(series)} series. In the viewer:",
            range(len(series)),
            format_func=names.__getitem__,
            key=_choice_key(key),
            max_selections=MOST_PANELS,
        )
        shown = chosen or shown
    try:
        yield {names[index]: series[index] for index in shown}
    except DamagedScanError as error:
        st.error(str(error))
    st.caption("; ".join(series_words(series[index].analysis.facts) for index in shown))
