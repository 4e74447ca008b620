"""Files from and to the browser: uploads within their limits, and downloads inside the page."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from candidscan.data.limits import MAX_BYTES, MAX_FILES
from candidscan.data.readers.files import InputFile

ASSETS = Path(__file__).parents[1] / "assets"
PACKING_JS = (ASSETS / "packing.js").read_text("utf-8")
TOO_MUCH = f"An upload holds at most {MAX_FILES:,} files and {MAX_BYTES >> 30} GB."
DOWNLOADS_JS = (ASSETS / "downloads.js").read_text("utf-8")


def as_input_files(uploads: list[UploadedFile]) -> list[InputFile]:
    """Convert uploaded files, or show why there are too many.

    Call it once, below a page's uploaders: it also mounts the script that packs many files.
    """
    packing = st.components.v2.component("packing", html='<div role="status"></div>', js=PACKING_JS)
    packing(data={"files": MAX_FILES, "bytes": MAX_BYTES, "refusal": TOO_MUCH})
    if len(uploads) > MAX_FILES or sum(upload.size for upload in uploads) > MAX_BYTES:
        st.error(TOO_MUCH)
        return []
    return [InputFile.from_bytes(upload.name, upload.getvalue()) for upload in uploads]


@dataclass(frozen=True)
class Download:
    label: str
    name: str
    content: bytes


def offer_downloads(files: Iterable[Download]) -> None:
    """Hand files over inside the page, since Streamlit's download URLs check no owner."""
    data = [
        {"label": file.label, "name": file.name, "base64": base64.b64encode(file.content).decode()}
        for file in files
    ]
    st.components.v2.component("downloads", html="<div></div>", js=DOWNLOADS_JS)(data=data)
