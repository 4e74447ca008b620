"""A case of several series: one answer for the study, and a row for each series or picture."""

import streamlit as st

from candidscan.pages.analyze.case_header import offer_answer
from candidscan.pages.analyze.series_rows import show_rows
from candidscan.pages.analyze.study_answer import show_study_answer
from candidscan.pages.site import Site
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase

LOOSE_FILES = "These files name no patient. They are shown as one study because they came together."
PICTURES = "Nothing says that pictures show the same patient, so each is read on its own."


def show_study(site: Site, user: User, case: UserCase) -> None:
    pictures, study = case.pictures, case.study
    volumes = [index for index in range(len(case.series)) if index not in pictures]
    if best := [index for index in (*study.best, *study.others) if index in volumes]:
        show_study_answer(site, user, case, best)
    elif case.row.answer_hidden:
        offer_answer(site, case)
    elif volumes:
        st.subheader(case.headline, anchor=False)
    if answered := [index for index in volumes if index not in study.folded]:
        st.markdown("**Each series on its own**")
        if case.has_loose_files and volumes[1:]:
            st.caption(LOOSE_FILES)
        show_rows(site, case, answered, "answered", with_reports=False)
    if folded := [index for index in volumes if index in study.folded]:
        with st.expander(f"Series set aside: {len(folded)}", expanded=not best):
            show_rows(site, case, folded, "folded")
    if pictures:
        st.subheader(f"{len(pictures)} picture{'s' * (len(pictures) > 1)}", anchor=False)
        st.caption(PICTURES)
        show_rows(site, case, pictures, "pictures")
