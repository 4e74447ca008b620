"""Two of a user's cases in register: their lesions matched, side by side or subtracted."""

from typing import Any

import numpy as np
import streamlit as st

from candidscan.inference.follow import words
from candidscan.inference.follow.follow_up import FollowUp
from candidscan.inference.measure.comparison import (
    NOT_A_VERDICT,
    ONE_SCAN_ERROR,
    Withheld,
    volume_change,
)
from candidscan.inference.presentation import Presentation
from candidscan.inference.registration.volume import Matrix
from candidscan.models.figures import metric_words
from candidscan.pages.history.plots import product_changes
from candidscan.pages.site import Site
from candidscan.pages.widgets.finding import show_finding
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.viewer import mount_viewer, note_stored_copies, panel_data
from candidscan.pages.widgets.viewer_data import SUBTRACTION_WINDOW, Encoding, link_between
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase, answers_hidden
from candidscan.service.patients.follow_ups import follow_up_of
from candidscan.service.storage.tables import StoredAnalysis

WITHIN_ERROR = "Two typical errors of the model could add up to this change."
TWO_PEOPLE = "No change is given between the scans of two people."
SIDE_BY_SIDE, SUBTRACTION = "Side by side", "Subtraction"
SUBTRACTED = (
    "Grey is unchanged, white is brighter in B, and black is darker. Thin rims along every edge "
    "come from reslicing. Where A does not reach, it is grey too."
)


def show_comparison(site: Site, user: User) -> None:
    ids = [st.query_params.get(key, "") for key in ("first", "second")]
    cases = [case for each in ids if (case := site.cases.get(user, each))]
    with st.container(horizontal=True):
        st.button("Your cases", icon=":material/arrow_back:", on_click=st.query_params.clear)
        if len(cases) < 2:
            st.info("This link does not lead to two cases of yours.")
            return
        swapped = {"first": ids[1], "second": ids[0]}
        st.button("Swap sides", on_click=st.query_params.update, kwargs=swapped)
        shared = {each.sequence for each in cases[1].series}
        usable = (cases[0].series[index].sequence for index in cases[0].comparable())
        first = _choose_series(cases[0], "A", next((s for s in usable if s in shared), None))
        second = _choose_series(cases[1], "B", first.sequence)
        with st.spinner("Registering the two scans"):
            follow_up = follow_up_of(site, user, first, second)
        view = follow_up.has_subtraction and st.segmented_control(
            "View",
            (SIDE_BY_SIDE, SUBTRACTION),
            default=SIDE_BY_SIDE,
            required=True,
            label_visibility="collapsed",
        )
    hidden = answers_hidden(cases)
    are_two_people = _show_relation(site, user, cases, follow_up)
    panels = [
        panel_data(site, stored, _title(side, case, stored), hidden=hidden)
        for side, case, stored in zip("AB", cases, (first, second), strict=True)
    ]
    _show_scans(panels, first, second, follow_up, subtracted=view == SUBTRACTION)
    note_stored_copies(site, [first, second])
    if hidden:
        st.info("The answers stay hidden while either case is set to “Read first”.")
        return
    if are_two_people:
        st.info(TWO_PEOPLE)
    else:
        with st.container(border=True):
            _show_lesions(follow_up)
        with st.container(border=True):
            _show_total(site, first, second)
    for column, stored in zip(st.columns(2), (first, second), strict=True):
        with column:
            show_finding(site, Presentation.of_series(stored.analysis))


def _choose_series(case: UserCase, side: str, sequence: str | None) -> StoredAnalysis:
    indices = case.comparable(sequence)
    if len(indices) == 1:
        return case.series[indices[0]]
    chosen = st.selectbox(
        f"Series {side}",
        indices,
        format_func=lambda index: f"{side}: {case.series_names[index]}",
        label_visibility="collapsed",
        key=f"series-{side}-{case.row.id}-{sequence}",
        width=260,
    )
    return case.series[chosen]


def _title(side: str, case: UserCase, stored: StoredAnalysis) -> str:
    parts = [f"{side}: case {case.row.code}", case.row.label, stored.sequence]
    return " · ".join(filter(None, parts))


def _show_relation(site: Site, user: User, cases: list[UserCase], follow_up: FollowUp) -> bool:
    """Show what is known of the two without their answers. Return whether they are two people."""
    if follow_up.different_people:
        st.error(follow_up.warnings[0], icon=":material/person_alert:")
    first, second = (site.links.visits(user, case.row.id) for case in cases)
    days = {visit.case.row.id: visit.day for visit in first}
    start, end = (days.get(case.row.id) for case in cases)
    are_linked_apart = bool(first and second) and cases[1].row.id not in days
    if are_linked_apart:
        st.warning("These cases are linked to different patients.")
    elif start is not None and end is not None and end < start:
        st.warning("By their dates, B is the earlier study. Swap the sides.")
    elif start is not None and end is not None:
        st.caption(f"Days from A to B: {end - start:,}.")
    return are_linked_apart or follow_up.different_people


def _show_scans(
    panels: list[dict[str, Any]],
    first: StoredAnalysis,
    second: StoredAnalysis,
    follow_up: FollowUp,
    *,
    subtracted: bool,
) -> None:
    (earlier, later), key = panels, f"{first.scan_id}-{second.scan_id}"
    if follow_up.later_to_earlier_mm is None:
        mount_viewer(panels, link_between(first, second), key=key)
    elif subtracted:
        mount_viewer([later, _subtraction(later, first)], "position", key=key)
        st.caption(SUBTRACTED)
    else:
        mount_viewer([_moved(earlier, follow_up.later_to_earlier_mm), later], "position", key=key)


def _moved(earlier: dict[str, Any], later_to_earlier_mm: Matrix) -> dict[str, Any]:
    """With its own voxels, but with the later scan's millimetres."""
    to_voxels = np.vstack([earlier["toVoxels"], [0, 0, 0, 1]]) @ later_to_earlier_mm
    to_mm = np.linalg.inv(to_voxels)
    return earlier | {"toMillimetres": to_mm[:3].tolist(), "toVoxels": to_voxels[:3].tolist()}


def _subtraction(later: dict[str, Any], earlier: StoredAnalysis) -> dict[str, Any]:
    thinned = {"stride": later["encoding"]["stride"]}
    return later | {
        "title": "B minus A",
        "scan": f"{later['scan']}-{earlier.scan_id}",
        "url": f"{later['url']}/minus/{earlier.id}",
        "window": SUBTRACTION_WINDOW,
        "encoding": vars(Encoding.of(later["shape"], SUBTRACTION_WINDOW)) | thinned,
    }


def _show_lesions(follow_up: FollowUp) -> None:
    st.subheader(words.headline(follow_up), anchor=False)
    if follow_up.lesions:
        rows = [
            {
                "Lesion": words.lesion_name(each),
                "From A to B": words.status_words(each),
                "Volume": words.volume_words(each),
                "Product of diameters": words.product_words(each),
            }
            for each in follow_up.lesions
        ]
        st.table(rows, hide_index=True)
    if follow_up.warnings:
        st.warning("\n".join(f"- {escaped(each)}" for each in follow_up.warnings))
    if figure := product_changes(follow_up):
        st.plotly_chart(figure, height=figure.layout.height, config={"displayModeBar": False})
    if follow_up.lesions:
        st.caption(f"{NOT_A_VERDICT} {words.SIMULATED_NOISE} {words.RANO}")


def _show_total(site: Site, first: StoredAnalysis, second: StoredAnalysis) -> None:
    card = site.analyses.cards_of(first.analysis)[0]
    change = volume_change(first.analysis, second.analysis, card)
    if isinstance(change, Withheld):
        st.markdown(f"**No change in the total volume is given.** {change.reason}")
        return
    left, right = st.columns(2)
    left.markdown(f"**All outlined volume, A to B ({first.analysis.outline})**")
    left.subheader(change.words, anchor=False)
    notes = [WITHIN_ERROR] if change.within_error else []
    left.markdown("\n".join(f"- {note}" for note in (*notes, *change.caveats, NOT_A_VERDICT)))
    right.markdown("**The model's measured volume error**")
    lines = (f"- {m.tier.capitalize()}: {escaped(metric_words(m))}" for m in change.errors)
    right.markdown("\n".join(lines))
    right.caption(ONE_SCAN_ERROR)
