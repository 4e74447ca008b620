"""The viewer, on series or on a whole study. It runs in the browser, so no step reruns the page."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from candidscan.inference.fusion.answer import Region, StudyResult
from candidscan.inference.fusion.marks import box_corners
from candidscan.pages.site import Site
from candidscan.pages.widgets.viewer_data import (
    Encoding,
    Link,
    compared_data,
    lesion_centres,
    link_between,
    series_data,
)
from candidscan.service.intake.cases import UserCase
from candidscan.service.storage.tables import StoredAnalysis, StoredResult

ASSETS = Path(__file__).parents[1] / "assets" / "viewer"
# A component is one module, so its files are joined, each after those that it uses.
SCRIPTS = (
    *("volume", "contour", "view", "marks", "shapes", "draft", "editor"),
    *("gestures", "panel", "viewer"),
)
HTML, CSS = ((ASSETS / f"viewer.{kind}").read_text("utf-8") for kind in ("html", "css"))
JS = "\n".join((ASSETS / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
CORE_BIT, WHOLE_BIT = 1, 2
CORRECTED = "{} has a corrected outline. Press **Edit outline** under that series to see it."
OnEdit = Callable[[str], None]
"""Opens the series with this scan ID alone, when its panel's Edit outline is pressed."""


def show_viewer(
    site: Site,
    titled: Mapping[str, StoredAnalysis],
    *,
    hidden: bool = False,
    on_edit: OnEdit | None = None,
) -> None:
    """One series, or two side by side. With `hidden`, the browser is told nothing of the answer."""
    series = list(titled.values())
    panels = [panel_data(site, stored, title, hidden=hidden) for title, stored in titled.items()]
    link = link_between(*series) if len(series) == 2 else None
    key = "-".join(stored.scan_id for stored in series)
    mount_viewer(panels, link, key=key, on_edit=on_edit)
    note_stored_copies(site, series)


def show_outlines(
    site: Site, stored: StoredAnalysis, outlines: Mapping[str, NDArray[np.bool_] | None]
) -> None:
    """One series with one or two named outlines, each in its colour, in place of the model's.

    The masks lie on the series' displayed grid, and None marks nothing. They travel with the page,
    so the caller must check that the user may see them. Raises DamagedScanError.
    """
    scan = stored.analysis.supplied.applied_to(site.scans.load(stored.scan_id))
    panel = panel_data(site, stored, "", hidden=True)
    panel |= compared_data(scan, stored.analysis, outlines, panel["window"])
    mount_viewer([panel], None, key=f"outlines-{stored.scan_id}")
    note_stored_copies(site, [stored])


def panel_data(
    site: Site, stored: StoredAnalysis, title: str, *, hidden: bool = False
) -> dict[str, Any]:
    """What `mount_viewer` needs of one series. Its values are shared: replace, never edit."""
    data = _series_data(site, stored, stored.id, hidden=hidden)
    return data | {"title": title, "scan": stored.scan_id}


def viewer_key(key: str) -> str:
    """Return the name under which the session holds a mounted viewer's state."""
    return f"viewer-{key}"


def mount_viewer(
    panels: list[dict[str, Any]],
    link: Link | None,
    *,
    key: str,
    marking: bool = False,
    marks: dict[str, Any] | None = None,
    editing: dict[str, Any] | None = None,
    on_save: Callable[[], None] = lambda: None,
    on_edit: OnEdit | None = None,
) -> Any:
    """Panels side by side. Linked by position, they share a crosshair through `toMillimetres`.

    With `editing`, the one panel has the editor. Returns the state, with `marks` and `draft`.
    """

    def open_editor() -> None:
        if on_edit and (scan_id := st.session_state[viewer_key(key)].get("edit")):
            on_edit(scan_id)

    viewer = st.components.v2.component("scan_viewer", html=HTML, css=CSS, js=JS)
    shown = {"series": panels, "link": link, "marks": marks, "opensEditor": on_edit is not None}
    return viewer(
        data={"shown": shown, "marking": marking, "editing": editing},
        key=viewer_key(key),
        on_marks_change=lambda: None,
        on_draft_change=lambda: None,
        on_save_change=on_save,
        on_edit_change=open_editor,
    )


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


def show_study_viewer(
    site: Site, case: UserCase, result: StoredResult | None, shown: list[int]
) -> None:
    """`shown` are series by index. Without `result`, the browser is told nothing of the answer."""
    series, panels, fused = [case.series[index] for index in shown], [], []
    for index, stored in zip(shown, series, strict=True):
        panel = panel_data(site, stored, case.series_names[index], hidden=result is None)
        if result and stored.id in result.registrations:
            panel |= _cached_panel(site, result, result.id, index, panel["window"])
            panel["studyOutlines"] = f"{panel['url']}/study-outlines?result={result.id}"
            fused.append(index)
        panels.append(panel)
    link: Link | None = "position" if shown[1:] and fused == shown else None
    if len(shown) == 2 and not link:
        link = link_between(*series)
        link = "step" if link and result else link  # a poor fit speaks against the header

    def open_alone(scan_id: str) -> None:
        st.query_params["series"] = str(1 + [each.scan_id for each in case.series].index(scan_id))

    mount_viewer(panels, link, key=case.row.id, on_edit=open_alone if result else None)
    for index, stored in zip(shown, series, strict=True):
        if result and site.outlines.versions(stored):
            st.caption(CORRECTED.format(case.series_names[index]))
    note_stored_copies(site, series)


def outline_bits(study: StudyResult, index: int) -> NDArray[np.uint8] | None:
    """On a series' displayed grid; None if it is no part of the study's answer."""
    if (labels := study.labels_on(index)) is None:
        return None
    whole = 0 if study.answer.whole_series is None else WHOLE_BIT
    bits = np.zeros(len(Region) + 1, np.uint8)
    bits[Region.CORE], bits[Region.AROUND] = CORE_BIT | whole, WHOLE_BIT
    return bits[labels]


def study_panel(study: StudyResult, index: int, window: tuple[float, float]) -> dict[str, Any]:
    """As `series_data`, with the study's lesions, and placed in the reference's millimetres."""
    result, labels = study.series[index], study.labels_on(index)
    stride = Encoding.of(result.scan.voxels.shape, window).stride
    last = np.subtract(result.scan.voxels.shape, 1)
    own = {
        source: lesion_centres(study.series[source].analysis, mask, 1)
        for source in {lesion.measured_on for lesion in study.answer.lesions}
        if (mask := study.series[source].mask) is not None
    }

    def moved(voxels: ArrayLike, source: int) -> NDArray[np.float64]:
        link = study.between(source, index)
        assert link
        return np.asarray(apply_affine(link.index_matrix, voxels))

    centres, doubtful = [], []
    for lesion in study.answer.lesions:
        voxel = moved(own[lesion.measured_on][lesion.measured_lesion], lesion.measured_on)
        centres.append((voxel.round().clip(0, last) // [1, stride, stride]).astype(int).tolist())
    for mark in study.answer.doubtful:
        source = study.series[mark.measured_on]
        corners = box_corners(source.scan, source.analysis.marks[mark.measured_lesion])
        doubtful.append(moved(corners, mark.measured_on))
    mask = None if labels is None else labels > 0
    data = series_data(result.scan, result.analysis, mask, window, centres, doubtful)
    to_mm = np.vstack([data["toMillimetres"], [0, 0, 0, 1]])
    to_mm = np.linalg.inv(study.registrations[index].fixed_to_moving_mm) @ to_mm
    placed = {"toMillimetres": to_mm, "toVoxels": np.linalg.inv(to_mm)}
    return data | {name: matrix[:3].tolist() for name, matrix in placed.items()}


@st.cache_resource(max_entries=64, ttl="1h", show_spinner=False)
def _cached_panel(
    _site: Site, _result: StoredResult, result_id: str, index: int, window: tuple[float, float]
) -> dict[str, Any]:
    return study_panel(_site.results.load(_result), index, window)
