"""The export menu of a result."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.vocabulary import Export, FileKind
from candidscan.inference.analysis import Result
from candidscan.inference.exports.kinds import ExportFile, export
from candidscan.inference.fusion.answer import StudyResult
from candidscan.pages.analyze.uploader import as_input_files
from candidscan.pages.http.scan_routes import file_stem
from candidscan.pages.site import Site
from candidscan.pages.widgets.downloads import Download, offer_downloads
from candidscan.pages.widgets.tab_memory import tab_memory
from candidscan.pages.widgets.user import current_user
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.intake.receiving import find_origin
from candidscan.service.storage.tables import StoredAnalysis


def show_exports(site: Site, stored: StoredAnalysis, case_code: str) -> None:
    facts, outlined = stored.analysis.facts, stored.analysis.outline is not None
    is_flat = stored.space is None and facts.slices == 1 and facts.file_kind is not FileKind.NIFTI
    labels = {Export.PDF: "PDF", Export.JSON: "JSON"}
    if outlined:
        labels |= {
            Export.OVERLAY: "Overlay PNG",
            Export.MASK: f"{'PNG' if is_flat else 'NIfTI'} mask",
        }

    def build(origin: Origin) -> list[ExportFile]:
        return export(Export.DICOM, _identified(site.analyses.result_of(stored), origin), (), "")

    with _menu(labels, f"/scans/{stored.id}/export", stored):
        if outlined:
            _offer_dicom(site, stored, build, file_stem(stored, case_code))


def show_study_exports(site: Site, case: UserCase, study: StudyResult) -> None:
    """The label map, the SEG and the SR lie on the reference series."""
    reference, labels = study.answer.reference, {Export.PDF: "PDF", Export.JSON: "JSON"}
    stored = case.series[reference or 0]
    if reference is not None:
        labels[Export.MASK] = "NIfTI label map"

    def build(origin: Origin) -> list[ExportFile]:
        series = list(study.series)
        series[stored.position] = _identified(series[stored.position], origin)
        return export(Export.DICOM, replace(study, series=tuple(series)), (), "")

    with _menu(labels, f"/scans/{stored.id}/study-export", stored):
        if reference is not None:
            _offer_dicom(site, stored, build, f"{case.row.code}-study")


def _menu(labels: dict[Export, str], route: str, stored: StoredAnalysis) -> DeltaGenerator:
    menu = st.expander("Export", icon=":material/download:", key=f"export-{stored.id}")
    with menu, st.container(horizontal=True, gap="xsmall"):
        for kind, label in labels.items():
            st.link_button(label, f"{route}/{kind}")
    return menu


def _identified(result: Result, origin: Origin) -> Result:
    return replace(result, scan=replace(result.scan, origin=origin))


def _offer_dicom(
    site: Site, stored: StoredAnalysis, build: Callable[[Origin], list[ExportFile]], stem: str
) -> None:
    user = current_user(site)
    if user is None or stored.analysis.facts.file_kind is not FileKind.DICOM:
        return
    if stored.space is None:
        st.caption("These images state no position, so a PACS could not place a DICOM SEG.")
        return
    origin = tab_memory().origins.get(stored.scan_id) or _ask_for_files(site, user, stored)
    if origin is None:
        return
    st.caption("SEG and SR carry the patient's identifiers, so that a PACS files them correctly.")
    if not st.button("Build DICOM SEG and SR", key=f"dicom-{stored.id}"):
        return
    try:
        with site.turn_to_export(user, stored):
            files = build(origin)
    except UnreadableError as error:
        st.error(f"Sorry, {error.cause}.")
        return
    offer_downloads(
        Download(f"Save the {file.field.upper()}", stem + file.suffix, file.content)
        for file in files
    )


def _ask_for_files(site: Site, user: User, stored: StoredAnalysis) -> Origin | None:
    with (slot := st.empty()).container():
        st.caption("DICOM SEG and SR need the patient's identifiers, which were not kept.")
        uploads = st.file_uploader(
            "Add this series' files, or a zip of the study, again",
            accept_multiple_files=True,
            key=f"again-{stored.scan_id}",
        )
        if not (files := as_input_files(uploads)):
            return None
        origin = find_origin(site, user, stored.scan_id, files)
        if origin is None:
            st.error("These files do not hold this series, or not all of it.")
            return None
    tab_memory().origins[stored.scan_id] = origin
    slot.empty()
    return origin
