"""A study's one answer: its series in the viewer, and one list of lesions beside them."""

import streamlit as st

from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.presentation import (
    main_series,
    study_caveats,
    study_reliability,
    study_table,
    table_note,
)
from candidscan.pages.analyze.cards import show_metric_card
from candidscan.pages.analyze.case_header import offer_answer
from candidscan.pages.analyze.exporting import show_study_exports
from candidscan.pages.analyze.layout import action_row, result_columns
from candidscan.pages.analyze.report_form import show_report_form, show_reports
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import (
    show_caveats,
    show_lesions,
    show_reliability,
    show_small_print,
    trust_lines,
)
from candidscan.pages.widgets.study_viewer import show_study_viewer
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase

MOST_PANELS = 3


def show_study_answer(site: Site, user: User, case: UserCase, volumes: list[int]) -> None:
    """`volumes` are the series with an answer that are not pictures, the best first."""
    picture, answer = result_columns()
    study = None
    with answer, st.container(), st.spinner("Registering the series"):
        if not case.row.answer_hidden:
            study = site.studies.of(case.series)
    main = (study and main_series(study.answer)) or volumes[:1]
    with picture:
        best = [index for index in case.study.best if index in volumes]
        opening = list(dict.fromkeys([*best, *main, *volumes]))[:2]
        viewer = st.container(key="viewer-place")
        shown = _choose_series(case, opening)
        with viewer:
            show_study_viewer(site, case, study, shown)
    with answer:
        if study is None:
            offer_answer(site, case)
            return
        with st.container(gap="xsmall"):  # its length varies, which must not move the forms below
            _show_glance(site, case, study, main)
            for index in volumes:
                show_reports(site, case.series[index])
        with action_row():
            named = {case.series_names[index]: case.series[index] for index in main}
            show_report_form(site, user, named, may_confirm=not case.is_received)
            show_study_exports(site, case, study)
        show_caveats(study_caveats(study))
        for tab, stored in zip(st.tabs(list(named)), named.values(), strict=True):
            with tab:
                show_metric_card(site, stored.analysis)
                show_small_print(site, stored.analysis)


def _choose_series(case: UserCase, opening: list[int]) -> list[int]:
    viewable = [index for index in range(len(case.series)) if index not in case.pictures]
    if not viewable[1:]:
        return opening
    chosen = st.multiselect(
        "Series in the viewer",
        viewable,
        opening,
        format_func=case.series_names.__getitem__,
        max_selections=MOST_PANELS,
        label_visibility="collapsed",
        key=f"shown-{case.row.id}-{'-'.join(case.series_names)}",
    )
    return chosen or opening


def _show_glance(site: Site, case: UserCase, study: StudyResult, main: list[int]) -> None:
    answer, lines = study.answer, study_reliability(study)
    if answer.error_risk is None:
        lines = [*trust_lines(site, case.series[main[0]].analysis), *lines]
    st.subheader(answer.headline, anchor=False)
    show_lesions(study_table(answer), table_note(study))
    show_reliability(answer.verdict, lines, answer.warnings)
    unsure = [case.series_names[i] for i in main if case.series[i].analysis.sequence_choices]
    if unsure and not case.is_received:
        names = " and ".join(unsure)
        st.markdown(f":orange-badge[Which sequence?] {names}: please choose, in the list below.")
