"""What stands above an open case: its code and label, its options, and notes on its upload."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.pages.analyze.corrections import offer_context
from candidscan.pages.analyze.options import READ_FIRST, offer_consent
from candidscan.pages.analyze.tab_memory import show_problems, tab_memory
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import time_words
from candidscan.pages.widgets.stored_values import bound
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import LONGEST_LABEL, UserCase

SEVERAL_CASES = (
    "This upload mixes patients, studies or folders. It was split into {} cases, kept apart."
)


def show_case_header(site: Site, user: User, case: UserCase) -> DeltaGenerator:
    """Returns a place in the header for a sign of progress."""
    row = case.row
    if case.is_received:
        return _show_received_header(case)

    def relabel(label: str, owner: User) -> None:
        site.cases.set_label(owner, row.id, label)

    def hide(hidden: bool, owner: User) -> None:
        site.cases.hide_answer(owner, row.id, hidden=hidden)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Case {row.code}**", width="content")
        st.text_input(
            "Label",
            row.label,
            max_chars=LONGEST_LABEL,
            placeholder="Add a label (no names or IDs)",
            label_visibility="collapsed",
            width=260,
            **bound(site, f"label-{row.id}", row.label, relabel),
        )
        offer_context(site, case)
        hiding = bound(site, f"hidden-{row.id}", row.answer_hidden, hide)
        st.toggle(READ_FIRST.label, row.answer_hidden, help=READ_FIRST.help, **hiding)
        progress = st.empty()
        st.space("stretch")
        offer_consent(site, user, case)
        st.button("New upload", icon=":material/upload:", on_click=st.query_params.clear)
    _offer_siblings(site.cases.of_upload(user, row.upload_id), case)
    show_problems(row.problems, of_this_tab=tab_memory().upload_id == row.upload_id)
    return progress


def _show_received_header(case: UserCase) -> DeltaGenerator:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Case {case.row.code}** :gray-badge[From the PACS]", width="content")
        st.caption(f"Analysed at {time_words(case.row.created_at)}", width="content")
        progress = st.empty()
        st.space("stretch")
        st.button("New upload", icon=":material/upload:", on_click=st.query_params.clear)
    show_problems(case.row.problems, of_this_tab=False)
    return progress


def offer_answer(site: Site, case: UserCase) -> None:
    st.info(
        "The model's answer is hidden, so that you can read first.",
        icon=":material/visibility_off:",
    )
    show = act(site, partial(site.cases.hide_answer, case_id=case.row.id, hidden=False))
    st.button("Show the model's answer", type="primary", on_click=show)


def _offer_siblings(cases: list[UserCase], shown: UserCase) -> None:
    if len(cases) < 2:
        return
    left, right = st.columns([2, 1], vertical_alignment="center")
    left.warning(SEVERAL_CASES.format(len(cases)), icon=":material/group:")
    names = {case.row.id: f"Case {case.row.code}: {len(case.series)} series" for case in cases}
    chosen = right.selectbox(
        "Case",
        list(names),
        list(names).index(shown.row.id),
        format_func=names.__getitem__,
        label_visibility="collapsed",
    )
    if chosen != shown.row.id:
        st.query_params.from_dict({"case": chosen})
        st.rerun()
