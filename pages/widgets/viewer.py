"""The viewer. It runs in the browser, so that no step through a scan reruns the page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st

from candidscan.inference.fusion.marks import box_corners
from candidscan.pages.site import Site
from candidscan.pages.widgets.viewer_data import Link, link_between, series_data
from candidscan.service.storage.tables import StoredAnalysis

ASSETS = Path(__file__).parents[1] / "assets" / "viewer"
# A component is one module, so its files are joined, each after those that it uses.
SCRIPTS = ("volume", "contour", "view", "marks", "gestures", "panel", "viewer")
HTML, CSS = ((ASSETS / f"viewer.{kind}").read_text("utf-8") for kind in ("html", "css"))
JS = "\n".join((ASSETS / f"{name}.js").read_text("utf-8") for name in SCRIPTS)


def show_viewer(
    site: Site,
    titled: Mapping[str, StoredAnalysis],
    *,
    hidden: bool = False,
    marking: bool = False,
    marks: dict[str, Any] | None = None,
) -> Any:
    """One series, or two side by side. With `hidden`, the browser is told nothing of the answer.

    `marks` are someone's, to be shown. With `marking`, the user draws their own: those come back.
    """
    series = list(titled.values())
    panels = [panel_data(site, stored, title, hidden=hidden) for title, stored in titled.items()]
    link = link_between(*series) if len(series) == 2 else None
    key = "-".join(stored.scan_id for stored in series)
    drawn = mount_viewer(panels, link, key=key, marking=marking, marks=marks)
    note_stored_copies(site, series)
    return drawn


def panel_data(
    site: Site, stored: StoredAnalysis, title: str, *, hidden: bool = False
) -> dict[str, Any]:
    """What `mount_viewer` needs of one series. Its values are shared: replace, never edit."""
    data = _series_data(site, stored, stored.id, hidden=hidden)
    return data | {"title": title, "scan": stored.scan_id}


def mount_viewer(
    panels: list[dict[str, Any]],
    link: Link | None,
    *,
    key: str,
    marking: bool = False,
    marks: dict[str, Any] | None = None,
) -> Any:
    """Panels side by side. Linked by position, they share a crosshair through `toMillimetres`."""
    viewer = st.components.v2.component("scan_viewer", html=HTML, css=CSS, js=JS)
    shown = {"series": panels, "link": link, "marks": marks}
    data = {"shown": shown, "marking": marking}
    return viewer(data=data, key=f"viewer-{key}", on_marks_change=lambda: None).marks


def note_stored_copies(site: Site, series: list[StoredAnalysis]) -> None:
    """Says where what is shown differs from what was uploaded."""
    headers = [site.scans.header(stored.scan_id) for stored in series]
    if any(header.text_blacked_out for header in headers):
        st.caption("What looks like burned-in text is blacked out in the stored copy.")
    if any(header.preview for header in headers):
        st.caption("Only a preview of this refused scan is stored. To analyse it, upload it again.")


@st.cache_resource(max_entries=64, ttl="1h", show_spinner=False)
def _series_data(
    _site: Site, _stored: StoredAnalysis, analysis_id: str, *, hidden: bool
) -> dict[str, Any]:
    result = _site.analyses.result_of(_stored)
    mask = result.mask if result.analysis.lesions and not hidden else None
    window = _site.scans.header(_stored.scan_id).window
    doubtful = [] if hidden else [box_corners(result.scan, m) for m in result.analysis.doubtful]
    data = series_data(result.scan, result.analysis, mask, window, doubtful=doubtful)
    return data | {"url": f"/scans/{analysis_id}"}
