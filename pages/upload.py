"""Taking files in, and analysing them with a progress bar."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import streamlit as st

from data.errors import UnreadableError
from data.files import InputFile, files_under
from data.limits import MAX_BYTES, MAX_FILES
from data.reading import Skipped, read_files
from data.sample import built_in_sample
from data.scan import Scan
from pages.site import Site
from review.accounts import Visitor
from review.tables import new_id


@dataclass
class UploadNotes:
    """File names can identify a patient, so these live only as long as the browser tab."""

    upload_id: str = field(default_factory=new_id)
    names: list[str] = field(default_factory=list)
    errors: list[UnreadableError] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def take_upload(site: Site, visitor: Visitor) -> None:
    files = _choose_files(site)
    if not files:
        return
    notes = _analyse(site, visitor, files)
    st.session_state.upload_notes = notes
    st.query_params.from_dict({"upload": notes.upload_id} if notes.names else {})
    st.rerun()


def _choose_files(site: Site) -> list[InputFile]:
    # A new key empties the uploader, which frees the files' memory.
    last = st.session_state.get("upload_notes")
    turn = last.upload_id if last else "first"
    left, middle, right = st.columns([5, 4, 3], vertical_alignment="bottom")
    uploads = left.file_uploader(
        "Slices, DICOM files, a zip or NIfTI", accept_multiple_files=True, key=f"files-{turn}"
    ) + middle.file_uploader(
        "Or a whole DICOM folder", accept_multiple_files="directory", key=f"folder-{turn}"
    )
    if site.samples:
        sample = right.selectbox(
            "Samples",
            sorted(path for path in site.samples.iterdir() if not path.name.startswith(".")),
            index=None,
            format_func=lambda path: path.name,
            placeholder="Choose a sample",
            label_visibility="collapsed",
            key=f"sample-{turn}",
        )
        if sample:
            return [_named_within(site.samples, file) for file in files_under(sample)]
    if right.button("Try the built-in sample", width="stretch"):
        return [built_in_sample()]
    if len(uploads) > MAX_FILES or sum(upload.size for upload in uploads) > MAX_BYTES:
        st.error(f"An upload holds at most {MAX_FILES:,} files and {MAX_BYTES >> 30} GB.")
        return []
    return [InputFile.from_bytes(upload.name, upload.getvalue()) for upload in uploads]


def _named_within(folder: Path, file: InputFile) -> InputFile:
    return InputFile(Path(file.name).relative_to(folder).as_posix(), file.opener, file.chosen)


def _analyse(site: Site, visitor: Visitor, files: list[InputFile]) -> UploadNotes:
    notes, bar = UploadNotes(), st.progress(0.0, "Reading the files")

    def advance(series: int, done: int, total: int) -> None:
        bar.progress(done / total, f"Analysing series {series}: slice {done} of {total}")

    for reading in read_files("The upload", files):
        if isinstance(reading, Scan):
            position = len(notes.names)
            progress = partial(advance, position + 1)
            site.analyses.add(
                visitor, reading, upload_id=notes.upload_id, position=position, progress=progress
            )
            notes.names.append(reading.description or reading.source)
        elif isinstance(reading, Skipped):
            notes.skipped.append(reading)
        else:
            notes.errors.append(reading)
    return notes
