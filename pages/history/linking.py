"""Linking one of a user's cases to a patient."""

from datetime import timedelta

import streamlit as st

from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import current_user
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.patients.pseudonyms import EARLIEST_STUDY
from candidscan.service.storage.tables import now

NOT_STORED = (
    "Cases with the same reference are one patient. Only a keyed pseudonym of it is stored, with "
    "the date shifted by a secret number of days."
)


@st.dialog("Link this case to a patient")
def ask_for_link(site: Site, case: UserCase) -> None:
    if (user := current_user(site)) is None:
        return
    patients = _patient_names(site, user)
    st.caption(NOT_STORED)
    with st.form("link", border=False):
        reference = st.text_input(
            "Your reference for the patient", max_chars=100, autocomplete="off"
        )
        same_as = None
        if patients:
            same_as = st.selectbox("Or the patient of", patients, None, patients.__getitem__)
        is_linked = bool(site.links.visits(user, case.row.id))
        studied = st.date_input(
            "Study date" + " (empty: as it is)" * is_linked,
            None,
            EARLIEST_STUDY,
            now().date() + timedelta(days=1),
        )
        beside_calendar = st.container(horizontal_alignment="right")
        if not beside_calendar.form_submit_button("Link", type="primary"):
            return
    if reference.strip() and same_as:
        st.error("Type a reference or choose a patient, not both.")
        return
    try:
        site.links.link(user, case.row.id, studied, reference=reference, same_as=same_as)
    except FAULTS as error:
        st.error(escaped(fault_words(error)))
    else:
        st.rerun()


def _patient_names(site: Site, user: User) -> dict[str, str]:
    """By the ID of each patient's first case."""
    firsts = site.cases.among(user, {own[0] for own in site.links.patients(user)})
    return {
        each.row.id: " · ".join(filter(None, [f"Case {each.row.code}", each.row.label]))
        for each in reversed(firsts)
    }
