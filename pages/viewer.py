"""The slice viewer. It scrolls in the browser, with no rerun for each slice."""

from pathlib import Path

import streamlit as st

from data.vocabulary import Plane
from pages.site import Site
from pages.slices import outline_paths
from review.tables import StoredAnalysis

ASSETS = Path(__file__).parent / "assets"
SOURCES = {kind: (ASSETS / f"viewer.{kind}").read_text("utf-8") for kind in ("html", "css", "js")}
# At the top, right, bottom and left of the picture.
EDGE_LETTERS = {Plane.AXIAL: "ALPR", Plane.CORONAL: "SLIR", Plane.SAGITTAL: "SPIA"}


def show_viewer(site: Site, stored: StoredAnalysis) -> None:
    analysis, header = stored.analysis, site.scans.header(stored.scan_id)
    slices, rows, cols = site.scans.voxels(stored.scan_id).shape
    plane = analysis.facts.plane
    data = {
        "url": f"/scans/{stored.id}",
        "slices": slices,
        "rows": rows,
        "cols": cols,
        "pixelAspect": header.spacing.pixel_aspect,
        "imageNumbers": header.image_numbers,
        "letters": EDGE_LETTERS[plane] if plane else "",
        "outlineName": analysis.outline,
        "paths": outline_paths(site.scans.mask(stored.scan_id, stored.id))
        if analysis.finding
        else {},
        "lesionSlices": [lesion.viewer_slice for lesion in analysis.lesions],
    }
    viewer = st.components.v2.component(
        "slice_viewer", html=SOURCES["html"], css=SOURCES["css"], js=SOURCES["js"]
    )
    viewer(data=data, key=f"viewer-{stored.id}")
