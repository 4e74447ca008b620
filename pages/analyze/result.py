"""An open case: the viewer, the stored result beside it, and a row for each series."""

import streamlit as st

from candidscan.inference.analysis import Verdict
from candidscan.inference.presentation import Presentation
from candidscan.pages.analyze.case_header import offer_answer
from candidscan.pages.analyze.corrections import offer_current_models, offer_scale, offer_sequences
from candidscan.pages.analyze.exporting import show_exports
from candidscan.pages.analyze.report_form import is_reporting, show_report_form, show_reports
from candidscan.pages.analyze.series_rows import series_line, show_rows
from candidscan.pages.analyze.versions import show_versions
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import (
    result_columns,
    show_caveats,
    show_evidence,
    show_glance,
)
from candidscan.pages.widgets.outline_editor import show_editor
from candidscan.pages.widgets.viewer import show_study_viewer, show_viewer
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase, takes_scale
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import StoredAnalysis, StoredResult

MOST_PANELS = 3
LOOSE_FILES = "These files name no patient. They are shown as one study because they came together."
PICTURES = "Nothing says that pictures show the same patient, so each is read on its own."


def show_case(
    site: Site, user: User, case: UserCase, result: StoredResult, opened: StoredAnalysis | None
) -> None:
    """Show the whole study, or only the series that is `opened`. A lone series is always open."""
    if opened or case.answered_volumes:
        _show_result(site, user, case, result, opened)
    elif case.row.answer_hidden:
        offer_answer(site, case)
    else:
        st.subheader(result.headline, anchor=False)
        show_reports(site, user, case)
        with st.container(horizontal=True, gap="xsmall", key="actions", width=640):
            show_report_form(site, user, case, result)
        show_versions(site, result)
    if opened is None:
        _show_series_lists(site, case)


def _show_result(
    site: Site, user: User, case: UserCase, result: StoredResult, opened: StoredAnalysis | None
) -> None:
    is_part = opened is not None and len(case.series) > 1
    series = [opened] if opened else case.series
    analyses = [stored.analysis for stored in series]
    words = (
        Presentation.of_series(analyses[0]) if is_part else Presentation(result.answer, analyses)
    )
    main = [series[index] for index in words.main]
    picture, answer = result_columns()
    marks = None
    with picture:
        try:
            if opened:
                marks = _show_series(site, user, case, opened)
            else:
                _show_study(site, case, result, words.main)
        except DamagedScanError as error:  # the result is stored apart from the scan
            st.error(str(error), icon=":material/error:")
    with answer:
        if case.row.answer_hidden:
            offer_answer(site, case)
            return
        with st.container(gap="xsmall"):  # its length varies, which must not move the forms below
            show_glance(site, words)
            _ask_for_sequences(case, main, "under the scan" if opened else "in the list below")
            show_reports(site, user, case)
        with st.container(horizontal=True, gap="xsmall", key="actions"):
            show_report_form(site, user, case, result, opened, marks)
            show_exports(site, case, result, opened)
        with st.container(gap="xsmall"):
            show_caveats(words)
            show_evidence(site, {case.series_names[each.position]: each.analysis for each in main})
            show_versions(site, result)
            if not case.is_received:
                offer_current_models(site, series)
        if opened and not case.is_received and takes_scale(opened):
            offer_scale(site, opened)


def _show_series(site: Site, user: User, case: UserCase, stored: StoredAnalysis) -> object:
    """Return the point that the user has set on it for a report."""
    hidden = case.row.answer_hidden
    if case.series[1:]:
        with st.container(horizontal=True, vertical_alignment="center"):
            back = "All pictures" if case.is_loose_pictures else "Whole study"
            st.button(back, icon=":material/arrow_back:", on_click=_close_series)
            st.markdown(f"**{case.series_names[stored.position]}**")
    marks = None
    if hidden:
        show_viewer(site, {"": stored}, hidden=True)
    else:
        marks = show_editor(site, user, stored, marking=is_reporting(case))
    with st.container(horizontal=True, vertical_alignment="bottom", key="series-line"):
        if not (hidden or stored.analysis.verdict is Verdict.REFUSED):
            offer_sequences(site, case, stored)
        st.text(series_line(stored), width="stretch")
    return marks


def _close_series() -> None:
    st.query_params.pop("series", None)


def _show_study(site: Site, case: UserCase, result: StoredResult, main: list[int]) -> None:
    hidden, volumes = case.row.answer_hidden, case.answered_volumes
    preferred = [*case.choice.best, *([] if hidden else main), *volumes]
    shown = [index for index in dict.fromkeys(preferred) if index in volumes][:2]
    viewer = st.container(key="viewer-place")
    if case.volumes[1:]:
        chosen = st.multiselect(
            "Series in the viewer",
            case.volumes,
            shown,
            format_func=case.series_names.__getitem__,
            max_selections=MOST_PANELS,
            label_visibility="collapsed",
            key=f"shown-{case.row.id}-{'-'.join(case.series_names)}",
        )
        shown = chosen or shown
    with viewer:
        show_study_viewer(site, case, None if hidden else result, shown)


def _ask_for_sequences(case: UserCase, main: list[StoredAnalysis], place: str) -> None:
    unsure = [case.series_names[each.position] for each in main if each.analysis.sequence_choices]
    if unsure:
        names = " and ".join(unsure)
        st.markdown(f":orange-badge[Which sequence is this?] {names}: please choose, {place}.")


def _show_series_lists(site: Site, case: UserCase) -> None:
    answered, pictures = sorted(case.answered_volumes), case.pictures
    folded = [index for index in case.volumes if index in case.choice.folded]
    if answered:
        st.markdown("**Each series on its own**")
        if case.has_loose_files and case.volumes[1:]:
            st.caption(LOOSE_FILES)
        show_rows(site, case, answered, "answered")
    if folded:
        with st.expander(f"Series set aside: {len(folded)}", expanded=not answered):
            show_rows(site, case, folded, "folded")
    if pictures:
        st.subheader(f"{len(pictures)} picture{'s' * (len(pictures) > 1)}", anchor=False)
        st.caption(PICTURES)
        show_rows(site, case, pictures, "pictures")
