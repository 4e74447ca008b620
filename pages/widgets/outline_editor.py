"""The viewer with its outline editor, and the way through 3D Slicer or ITK-SNAP."""

from collections.abc import Iterable
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from candidscan.data.readers.files import InputFile
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import time_words
from candidscan.pages.widgets.user import act, current_user
from candidscan.pages.widgets.viewer import (
    mount_viewer,
    note_stored_copies,
    panel_data,
    viewer_key,
)
from candidscan.pages.widgets.viewer_data import Draft, Encoding, size_unit, widest_place
from candidscan.review.reports.outlines import MODELS_OWN, latest_number, passed_over
from candidscan.service.accounts.user import User
from candidscan.service.storage.review_tables import OutlineVersion
from candidscan.service.storage.tables import StoredAnalysis
from candidscan.service.vocabulary import DECIDED, OutlineSource

NOT_REPORTED = "Your outline is saved. Reviewers see it once you send it with **Report Incorrect**."
NOT_APPROVED = "Version {} is not approved. For that, a reviewer reopens and confirms the report."
PASSED_OVER = "Version {} lacks the changes of version {}, which {} saved at the same time."
HOW = (
    "Open the scan there, and add the outline as a segmentation. The face is removed from the "
    "scan, unless you uploaded it."
)
UPLOAD = "Upload your outline as NIfTI, NRRD or DICOM SEG"
SOURCES = {OutlineSource.FILE: ", from a file", OutlineSource.COMBINED: ", combined"}


def show_editor(
    site: Site,
    user: User,
    stored: StoredAnalysis,
    *,
    title: str = "",
    marking: bool = False,
    marks: dict[str, Any] | None = None,
) -> Any:
    """Show one series, whose answer the user may see. Raises DamagedScanError.

    `marks` are someone's, to be shown. With `marking`, the user sets their own: those come back.
    """
    versions, key = site.outlines.versions(stored), viewer_key(stored.scan_id)
    approved = site.outlines.approved(stored) if versions else None

    def save(by: User) -> None:
        if draft := st.session_state[key].get("save"):
            _save(site, by, stored, draft)

    state = mount_viewer(
        [panel_data(site, stored, title)],
        None,
        key=stored.scan_id,
        marking=marking,
        marks=marks,
        editing=_settings(site, user, stored, versions, approved),
        on_save=act(site, save),
    )
    st.session_state[_draft_key(user, stored)] = state.draft  # it outlasts the viewer
    with st.container(gap="xsmall"):
        _offer_combining(site, stored, versions)
        if versions:
            _say_if_unreviewed(site, stored, versions[-1], approved)
        note_stored_copies(site, [stored])
        _offer_files(site, stored, latest_number(versions))
    return state.marks


def save_drafts(site: Site, user: User, series: Iterable[StoredAnalysis]) -> None:
    """Save what the user drew on these series in this tab, as a report is sent or decided."""
    for stored in series:
        kept = st.session_state.get(_draft_key(user, stored))
        if draft := st.session_state.get(viewer_key(stored.scan_id), {}).get("draft", kept):
            _save(site, user, stored, draft)
        st.session_state.pop(_draft_key(user, stored), None)


def _draft_key(user: User, stored: StoredAnalysis) -> str:
    return f"outline-draft-{user.id}-{stored.scan_id}"


def _save(site: Site, user: User, stored: StoredAnalysis, sent: object) -> None:
    draft = Draft.model_validate(sent)
    base = site.outlines.mask(stored, draft.based_on)
    mask = draft.on(base, Encoding.of(base.shape, site.scans.header(stored.scan_id).window))
    site.outlines.save(
        user, stored, mask, OutlineSource.EDITOR, based_on=draft.based_on, version_id=draft.id
    )


def _author(version: OutlineVersion) -> str:
    return version.author or "a guest"


def _settings(
    site: Site,
    user: User,
    stored: StoredAnalysis,
    versions: list[OutlineVersion],
    approved: OutlineVersion | None,
) -> dict[str, Any]:
    listed = [
        {
            "id": each.id,
            "number": each.number,
            "words": f"Version {each.number} by {_author(each)}, {time_words(each.created_at)}"
            + SOURCES.get(OutlineSource(each.source), "")
            + (", approved" if approved and approved.id == each.id else ""),
            "voxels": _voxel_count(site, stored, each.number, each.id),
        }
        for each in versions
    ]
    return {
        "storageKey": _draft_key(user, stored),
        "versions": listed,
        "opening": _most_changed(site, stored, stored.id, versions[-1].id) if versions else None,
        "modelVoxels": sum(lesion.voxels for lesion in stored.analysis.lesions),
        "unit": size_unit(site.outlines.scan(stored)),
    }


@st.cache_resource(max_entries=1024, ttl="1h", show_spinner=False)
def _voxel_count(_site: Site, _stored: StoredAnalysis, number: int, version_id: str) -> int:
    return int(_site.outlines.mask(_stored, number).sum())


@st.cache_resource(max_entries=1024, ttl="1h", show_spinner=False)
def _most_changed(
    _site: Site, _stored: StoredAnalysis, analysis_id: str, latest_id: str
) -> list[int] | None:
    """Return a voxel of the slice on which the latest version differs most from the model's."""
    latest = latest_number(_site.outlines.versions(_stored))
    changed = _site.outlines.mask(_stored, latest) != _site.outlines.mask(_stored, MODELS_OWN)
    encoding = Encoding.of(changed.shape, _site.scans.header(_stored.scan_id).window)
    return widest_place(encoding.thinned(changed))


def _say_if_unreviewed(
    site: Site, stored: StoredAnalysis, latest: OutlineVersion, approved: OutlineVersion | None
) -> None:
    reports = site.outlines.reports(stored)
    if not reports:
        st.caption(NOT_REPORTED)
    elif latest != approved and all(each.status in DECIDED for each in reports):
        st.caption(NOT_APPROVED.format(latest.number))


def _offer_combining(site: Site, stored: StoredAnalysis, versions: list[OutlineVersion]) -> None:
    if (other := passed_over(versions)) is None:
        return
    latest = latest_number(versions)
    combine = act(site, lambda by: site.outlines.combine(by, stored, latest))
    with st.container(horizontal=True, vertical_alignment="center"):
        words = PASSED_OVER.format(latest, other.number, escaped(_author(other)))
        st.warning(words, icon=":material/call_split:")
        st.button("Combine both", f"combine-{stored.scan_id}", on_click=combine)


def _offer_files(site: Site, stored: StoredAnalysis, latest: int) -> None:
    label, own = "Edit in 3D Slicer or ITK-SNAP", f"/scans/{stored.id}"
    files = st.expander(label, key=f"outline-files-{stored.scan_id}", on_change="rerun")
    if not files.open:
        return
    with files:
        with st.container(horizontal=True, gap="xsmall"):
            st.link_button("Download the scan", f"{own}/scan.nii.gz")
            which = f"version {latest}" if latest else "the model's outline"
            st.link_button(f"Download {which}", f"{own}/outlines/{latest}.nii.gz")
        st.caption(HOW)
        key, said = f"outline-file-{stored.scan_id}", f"outline-said-{stored.scan_id}"

        def upload() -> None:
            file, by = st.session_state[key], current_user(site)
            st.session_state[said] = file and by and _upload(site, by, stored, file, latest)

        if st.file_uploader(UPLOAD, key=key, on_change=upload) and st.session_state.get(said):
            is_saved, words = st.session_state[said]
            (st.success if is_saved else st.error)(escaped(words))


def _upload(
    site: Site, user: User, stored: StoredAnalysis, file: UploadedFile, latest: int
) -> tuple[bool, str]:
    """Return whether the file's outline is saved, and what to say of it."""
    content = InputFile.from_bytes(file.name, file.getvalue())
    try:
        with site.turn_to_export(user, stored):
            version, notes = site.outlines.upload(user, stored, content, based_on=latest)
    except FAULTS as error:
        return False, fault_words(error)
    return True, " ".join([f"The outline is saved as version {version.number}.", *notes])
