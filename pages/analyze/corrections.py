"""What a user can tell the model of an open case, and analysing it again with that."""

from functools import partial

import streamlit as st

from candidscan.data.limits import COARSEST_MM, FINEST_MM
from candidscan.data.vocabulary import Plane, Sequence
from candidscan.inference.analysis import SequenceBasis
from candidscan.inference.wording import sequence_question
from candidscan.pages.analyze.options import AFTER_TREATMENT, CHILD
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.stored_values import Form, bound
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.storage.tables import StoredAnalysis

BASIS_WORDS = {
    SequenceBasis.USER: "your choice",
    SequenceBasis.HEADER: "from the header",
    SequenceBasis.NAME: "from the file's name",
    SequenceBasis.PIXELS: "recognized from the images",
}
TICKS = {"after_treatment": AFTER_TREATMENT, "child": CHILD}
SCALE = {"pixel_mm", "slice_mm", "plane"}
"""Like the keys of `TICKS`, these are fields of `Supplied`."""
SEQUENCE_HELP = "T1c is T1 after contrast. If this is wrong, choose the right one to analyse again."
PACS_KEEPS = "Everyone who opens this case sees the new answer. The PACS keeps the earlier one."
NOT_APPLIED = "**The answer below does not follow your last change.** {}"
NOT_BUILT = "**This case's result could not be brought up to date.** {}"


def catch_up(site: Site, user: User, case: UserCase) -> str | None:
    """Wait for a worker to bring the case's result up to date. Return a warning if it could not."""
    with st.spinner("Analysing again" if case.behind else "Building this case's result"):
        place = st.empty()

        def draw(_job: object) -> None:
            place.empty()  # Streamlit heeds a click only when the script draws something

        try:
            site.update_case(user, case.row.id, draw)
        except FAULTS as error:
            return (NOT_APPLIED if case.behind else NOT_BUILT).format(escaped(fault_words(error)))
    return None


def offer_context(site: Site, case: UserCase) -> None:
    """Offer the ticks about the patient. Loose pictures have their own, once they are opened."""
    opened = case.numbered(st.query_params.get("series", ""))
    series = case.of_one_patient(opened)
    for field, choice in TICKS.items() if series else ():
        ticked, save = case.is_ticked(field, opened), partial(_correct, site, series, field)
        options = bound(site, f"{field}-{series[0].scan_id}", ticked, save)
        st.checkbox(choice.label, ticked, help=choice.help, **options)


def offer_sequences(site: Site, case: UserCase, stored: StoredAnalysis) -> None:
    def save(sequence: Sequence, user: User) -> None:
        site.analyses.correct_sequence(user, stored, sequence)

    analysis = stored.analysis
    question, basis = sequence_question(analysis), analysis.sequence_basis or SequenceBasis.PIXELS
    shown = stored.supplied.sequence or (None if question else analysis.sequence)
    st.segmented_control(
        f"**{question}**" if question else f"Sequence ({BASIS_WORDS[basis]})",
        list(Sequence),
        default=shown,
        required=True,
        help=f"{SEQUENCE_HELP} {PACS_KEEPS}" if case.is_received else SEQUENCE_HELP,
        **bound(site, f"sequence-{stored.scan_id}", shown, save),
    )


def offer_scale(site: Site, stored: StoredAnalysis) -> None:
    fields = stored.supplied.model_dump(include=SCALE)
    form = Form(f"scale-{stored.scan_id}", fields)

    def distance(label: str, part: str) -> None:
        key = form.clearable(part)
        st.number_input(label, FINEST_MM, COARSEST_MM, None, format="%.3f", key=key)

    def apply(_owner: User) -> None:
        if edits := form.edits():
            site.analyses.correct([stored], **edits)

    with (
        st.expander("Supply scale and orientation", icon=":material/straighten:"),
        st.form(f"scale-{stored.scan_id}", border=False),
    ):
        distance("Size of one of this picture's pixels, in mm", "pixel_mm")
        if stored.analysis.facts.slices > 1:
            distance("Step between slices, in mm", "slice_mm")
        st.segmented_control("Plane", list(Plane), key=form.clearable("plane"))
        st.caption(
            "Choose a plane only if the patient's right, or on a sagittal slice the face, is on "
            "the picture's left. Phone cameras can mirror a picture."
        )
        st.form_submit_button("Apply", on_click=act(site, apply))


def offer_current_models(site: Site, series: list[StoredAnalysis]) -> None:
    outdated = [stored for stored in series if site.analyses.retired(stored.analysis)]
    if outdated:
        again = act(site, lambda _owner: site.analyses.correct(outdated))
        st.button("Analyse again with today's models", f"again-{outdated[0].id}", on_click=again)


def _correct(
    site: Site, series: list[StoredAnalysis], field: str, value: object, _owner: User
) -> None:
    site.analyses.correct(series, **{field: value})
