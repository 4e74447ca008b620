"""The Analyze page: an upload, and each series' result."""

import streamlit as st

from data.vocabulary import Sequence
from inference.analysis import SequenceBasis, Verdict
from inference.wording import headline, series_words
from pages.cards import show_short_card
from pages.finding import show_finding
from pages.report_form import show_report_form
from pages.site import Site
from pages.upload import UploadNotes, take_upload
from pages.viewer import show_viewer
from pages.visitor import ask_to_sign_in, current_visitor
from review.accounts import Visitor
from review.tables import StoredAnalysis

BASIS_WORDS = {
    SequenceBasis.USER: "your choice",
    SequenceBasis.HEADER: "from the header",
    SequenceBasis.PIXELS: "recognized from the images",
}
WELCOME = """
### Find and type brain tumours on MRI, and see how far to trust the answer

- **Works best on** contrast T1, which also gives a type, and on axial FLAIR.
- **DICOM or NIfTI** give sizes and the side. A PNG or JPEG gives only the outline.
- **Kept on this server:** the pixels and the result, but no file name and no identifying tag.
  Text burned into a picture is kept with it, so crop it off first.
"""


def analyze_page(site: Site) -> None:
    visitor = current_visitor(site)
    if visitor is None:
        ask_to_sign_in(site, "Sign in to analyse a scan.")
        return
    take_upload(site, visitor)
    upload_id = st.query_params.get("upload")
    notes = st.session_state.get("upload_notes") or UploadNotes()
    if upload_id is None and notes.names:
        upload_id = st.query_params["upload"] = notes.upload_id  # back from another page
    if upload_id not in (None, notes.upload_id):
        notes = UploadNotes()
    _show_problems(notes)
    if upload_id is None:
        st.markdown(WELCOME)
    elif results := site.analyses.of_upload(visitor, upload_id):
        _show_result(site, visitor, _choose_series(results, notes))
    else:
        st.info("This link leads to no upload of yours.")


def _show_problems(notes: UploadNotes) -> None:
    if notes.errors:
        with st.container(border=True, gap="xsmall", height=220 if notes.errors[5:] else "content"):
            st.markdown(":red[:material/error: **Could not be read**]")
            st.text("\n".join(map(str, notes.errors)))
    if notes.skipped:
        with st.expander(f"Skipped, since they are not images: {len(notes.skipped)}"):
            st.text("\n".join(map(str, notes.skipped)))


def _choose_series(results: list[StoredAnalysis], notes: UploadNotes) -> StoredAnalysis:
    names = notes.names or ["Series"] * len(results)
    if len(results) == 1:
        if notes.names:
            st.text(names[0])
        return results[0]
    lines = [
        f"{number}. {name} · {stored.sequence} · {headline(stored.analysis)}"
        for number, (name, stored) in enumerate(zip(names, results, strict=True), start=1)
    ]
    marked = [index for index, stored in enumerate(results) if stored.analysis.finding]
    numbers = [str(number) for number in range(1, len(results) + 1)]
    asked = st.query_params.get("series")
    line = st.selectbox(
        f"**{len(results)} series, {len(marked)} with a lesion marked.** Choose one to see:",
        lines,
        index=numbers.index(asked) if asked in numbers else next(iter(marked), 0),
        key="series",
        on_change=lambda: st.query_params.update(series=st.session_state.series.partition(".")[0]),
    )
    st.query_params["series"] = numbers[lines.index(line)]
    return results[lines.index(line)]


def _show_result(site: Site, visitor: Visitor, stored: StoredAnalysis) -> None:
    analysis = stored.analysis
    picture, answer, cards = st.columns([5, 4, 3])
    with picture:
        show_viewer(site, stored)
        st.caption(series_words(analysis.facts))
    with answer:
        show_finding(analysis)
        if analysis.verdict is not Verdict.REFUSED:
            _offer_sequences(site, stored)
        show_report_form(site, visitor, stored)
    with cards:
        for card in site.analyses.cards_of(analysis):
            show_short_card(card, analysis.sequence)


def _offer_sequences(site: Site, stored: StoredAnalysis) -> None:
    analysis = stored.analysis
    basis = BASIS_WORDS[analysis.sequence_basis or SequenceBasis.PIXELS]
    chosen = st.segmented_control(
        f"Sequence ({basis})",
        list(Sequence),
        default=analysis.sequence,
        required=True,
        help="T1c is T1 after contrast. If this is wrong, choose the right one to analyse again.",
        key=f"sequence-{stored.id}",
    )
    if chosen != analysis.sequence:
        with st.spinner("Analysing again"):
            site.analyses.redo(stored, chosen)
        st.rerun()
