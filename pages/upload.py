"""Taking files in, and analysing them with a progress bar."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from data.files import InputFile, files_under
from data.reading import Skipped, read_files
from data.sample import built_in_sample
from data.scan import Scan
from inference.supplied import Supplied
from pages.options import AFTER_TREATMENT, CHILD, READ_FIRST
from pages.site import Site
from pages.tab_memory import TabMemory, remember, tab_memory
from pages.uploader import as_input_files
from review.accounts import Visitor
from review.intake import Intake

TITLE = "Find and type brain tumours on MRI, and see how far to trust the answer"
WELCOME = """
- **Works best on** contrast T1, which also gives a type, and on axial FLAIR. Send the whole
  study: the best series are picked for you.
- **DICOM or NIfTI** give sizes and the side. A picture or screenshot gives only the outline.
- **Kept on this server,** until you delete it in History: the pixels and the result. No file name
  or identifying tag is kept, and burned-in text is blacked out where it is found.
"""


def show_upload(site: Site, visitor: Visitor) -> None:
    with st.container(horizontal_alignment="center"), st.container(width=1000):
        st.subheader(TITLE, anchor=False)
        with st.container(horizontal=True, gap="medium"):
            supplied = Supplied(
                after_treatment=st.checkbox(AFTER_TREATMENT.label, help=AFTER_TREATMENT.help),
                child=st.checkbox(CHILD.label, help=CHILD.help),
            )
            hidden = st.toggle(
                READ_FIRST.label, key="read_first", help=READ_FIRST.help, persist_state="session"
            )
        files = _choose_files(site)
        progress = st.empty()
        if not files and not tab_memory().names:
            show_problems()
        st.markdown(WELCOME)
    if files:
        intake = Intake(site.analyses, visitor, supplied, answer_hidden=hidden)
        try:
            with progress:
                remember(_analyse(intake, files))
        except BaseException:
            # A click or a closed tab stops the script, and half a study would mislead.
            for case in intake.cases.values():
                site.cases.delete(visitor, case.id)
            raise
        if intake.cases:
            st.query_params.from_dict({"case": next(iter(intake.cases.values())).id})
        st.rerun()


def show_problems() -> None:
    errors, skipped = tab_memory().errors, tab_memory().skipped
    if errors:
        with st.container(border=True, gap="xsmall", height=220 if errors[5:] else "content"):
            st.markdown(":red[:material/error: **Could not be read**]")
            st.text("\n".join(map(str, errors)))
    if skipped:
        with st.expander(f"Skipped, since they are not scans: {len(skipped)}", type="compact"):
            st.text("\n".join(map(str, skipped)))


def _choose_files(site: Site) -> list[InputFile]:
    turn = tab_memory().upload_id  # a new key empties the uploader
    left, right = st.columns(2)
    uploads = left.file_uploader(
        "Slices, DICOM files, a zip or NIfTI", accept_multiple_files=True, key=f"files-{turn}"
    ) + right.file_uploader(
        "Or a whole DICOM folder", accept_multiple_files="directory", key=f"folder-{turn}"
    )
    if left.button("Try the built-in sample"):
        return [built_in_sample()]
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
    return as_input_files(uploads)


def _named_within(folder: Path, file: InputFile) -> InputFile:
    return replace(file, name=Path(file.name).relative_to(folder).as_posix())


def _analyse(intake: Intake, files: list[InputFile]) -> TabMemory:
    memory, bar = TabMemory(intake.upload_id), st.progress(0.0, "Reading the files")

    def advance(done: int, total: int) -> None:
        series = len(memory.names) + 1
        bar.progress(done / total, f"Analysing series {series}: slice {done} of {total}")

    for reading in read_files("The upload", files):
        if isinstance(reading, Scan):
            scan_id = intake.add(reading, advance).scan_id
            memory.names[scan_id] = reading.description or reading.source
            if reading.origin:
                memory.origins[scan_id] = reading.origin
        elif isinstance(reading, Skipped):
            memory.skipped.append(reading)
        else:
            memory.errors.append(reading)
    return memory
