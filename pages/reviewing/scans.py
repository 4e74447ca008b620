"""A study's series as a reviewer sees them, with or without the model's answer."""

from typing import Any

import streamlit as st

from candidscan.inference.series_choice import SeriesChoice
from candidscan.inference.wording import series_name, series_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.viewer import show_viewer
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import StoredAnalysis

MOST_PANELS = 2


def show_scans(
    site: Site,
    series: list[StoredAnalysis],
    *,
    key: str,
    hidden: bool = False,
    named: str | None = None,
    marks: dict[str, Any] | None = None,
) -> None:
    """Open the series with the ID `named`, on which `marks` lie, or else the best two."""
    analyses = [stored.analysis for stored in series]
    names = [series_name(analyses, index) if series[1:] else "" for index in range(len(series))]
    marked = [index for index, stored in enumerate(series) if stored.id == named]
    shown = marked or list(SeriesChoice.of(analyses).best[:MOST_PANELS]) or [0]
    if series[1:]:
        label = f"This study has {len(series)} series. In the viewer:"
        options = range(len(series))
        chosen = st.multiselect(
            label, options, shown, names.__getitem__, f"series-{key}", max_selections=MOST_PANELS
        )
        shown = chosen or shown
    titled = {names[index]: series[index] for index in shown}
    try:
        show_viewer(site, titled, hidden=hidden, marks=marks if shown == marked else None)
    except DamagedScanError as error:
        st.error(str(error))
    st.caption("; ".join(series_words(analyses[index].facts) for index in shown))
    if marks and shown == marked:
        st.caption("Pink: the reporter's marks; dashed areas are removed.")
    elif marks:
        st.caption(f"The reporter's marks show when {names[marked[0]]} is alone in the viewer.")
