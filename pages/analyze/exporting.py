"""The export menu of a result."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.vocabulary import Export, FileKind
from candidscan.inference.exports.kinds import ExportFile, export
from candidscan.inference.fusion.alone import study_alone
from candidscan.pages.analyze.tab_memory import tab_memory
from candidscan.pages.http.exporting import file_stem
from candidscan.pages.site import Site
from candidscan.pages.widgets.file_transfer import Download, as_input_files, offer_downloads
from candidscan.pages.widgets.user import current_user
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.intake.receiving import find_origin
from candidscan.service.storage.tables import StoredAnalysis, StoredResult


def show_exports(
    site: Site, case: UserCase, result: StoredResult, opened: StoredAnalysis | None
) -> None:
    """Offer the files of the opened series, or else those of the study.

    A study's label map, SEG and SR lie on its reference series.
    """
    reference = result.answer.reference
    stored = opened or case.series[reference or 0]
    is_outlined = stored.analysis.outline is not None if opened else reference is not None
    labels = {Export.PDF: "PDF", Export.JSON: "JSON"}
    if is_outlined:
        labels[Export.OVERLAY] = "Overlay PNG"
        labels[Export.MASK] = _mask_label(opened) if opened else "NIfTI label map"

    def build(origin: Origin) -> list[ExportFile]:
        if opened and case.series[1:]:
            study, index = study_alone(site.analyses.result_of(opened)), 0
        else:
            study, index = site.results.load(result), stored.position
        series = list(study.series)
        series[index] = replace(series[index], scan=replace(series[index].scan, origin=origin))
        return export(Export.DICOM, replace(study, series=tuple(series)), (), "")

    route = "export/{}" if opened else f"study-export/{{}}?result={result.id}"
    with st.expander("Export", icon=":material/download:", key=f"export-{stored.id}"):
        with st.container(horizontal=True, gap="xsmall"):
            for kind, label in labels.items():
                st.link_button(label, f"/scans/{stored.id}/{route.format(kind)}")
        if is_outlined:
            _offer_dicom(site, stored, build, file_stem(case.row.code, opened))


def _mask_label(stored: StoredAnalysis) -> str:
    facts = stored.analysis.facts
    is_flat = stored.space is None and facts.slices == 1 and facts.file_kind is not FileKind.NIFTI
    return "PNG mask" if is_flat else "NIfTI mask"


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
    slot = st.empty()
    with slot.container():
        st.caption("DICOM SEG and SR need the patient's identifiers, which were not kept.")
        uploads = st.file_uploader(
            "Add this series' files, or a zip of the study, again",
            accept_multiple_files=True,
            key=f"again-{stored.scan_id}",
        )
        files = as_input_files(uploads)
        if not files:
            return None
        origin = find_origin(site, user, stored.scan_id, files)
        if origin is None:
            st.error("These files do not hold this series, or not all of it.")
            return None
    tab_memory().origins[stored.scan_id] = origin
    slot.empty()
    return origin
