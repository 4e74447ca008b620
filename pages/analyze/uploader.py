"""From Streamlit's uploaders to input files, within the limits on an upload."""

from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from candidscan.data.limits import MAX_BYTES, MAX_FILES
from candidscan.data.readers.files import InputFile

PACKING_JS = (Path(__file__).parents[1] / "assets" / "packing.js").read_text("utf-8")
TOO_MUCH = f"An upload holds at most {MAX_FILES:,} files and {MAX_BYTES >> 30} GB."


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
