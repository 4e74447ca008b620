"""One patient's studies, and their lesions' sizes over time."""

from collections.abc import Callable

import streamlit as st

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Verdict
from candidscan.inference.follow.words import RANO, RANO_PRODUCT, RANO_VOLUME
from candidscan.pages.history.linking import ask_for_link
from candidscan.pages.history.plots import course
from candidscan.pages.site import Site
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User
from candidscan.service.patients.links import Visit
from candidscan.service.patients.timeline import Point, timelines

BANDS = (
    "These are automatic outlines, not an assessment of the disease. The volume's band is the "
    "model's typical error against reference outlines, on the source where it was largest; many "
    "errors are larger. The product's band is how much it varies when a scan is only moved and "
    "resliced. Where there is no band, nothing was measured."
)


def show_patient(site: Site, user: User, open_case: Callable[[str], None]) -> None:
    """The patient is named by one of their cases, so that no pseudonym reaches a link."""
    visits = site.links.visits(user, st.query_params["patient"])
    st.button("Your cases", icon=":material/arrow_back:", on_click=st.query_params.clear)
    if not visits:
        st.info("This link does not lead to a linked case of yours.")
        return
    st.subheader(f"The patient of case {visits[0].case.row.code}", anchor=False)
    if lines := timelines(visits, site.analyses.cards_of):
        for tab, (sequence, points) in zip(st.tabs(list(lines)), lines.items(), strict=True):
            with tab:
                _show_timeline(sequence, points)
    else:
        st.info("No study with a date has an answer to show.")
    for number, visit in enumerate(visits):
        _show_visit(site, visits, visit, visits[number - 1] if number else None, open_case)


def _show_timeline(sequence: Sequence, points: list[Point]) -> None:
    days, volumes = [each.day for each in points], [each.volume_ml for each in points]
    products = [each.product_mm2 for each in points]
    charts = (
        course(days, volumes, "Volume, ml", "Typical error", RANO_VOLUME),
        course(days, products, "Products of diameters, mm²", "Measurement noise", RANO_PRODUCT),
    )
    for number, (column, figure) in enumerate(zip(st.columns(2), charts, strict=True)):
        column.plotly_chart(
            figure, key=f"{sequence}-{number}", height=360, config={"displayModeBar": False}
        )
    if len({each.analysis.models[-1] for each in points}) > 1:
        st.warning("Different models drew these outlines. Analyse the older cases again.")
    st.dataframe([_row(each) for each in points], hide_index=True, placeholder="")
    st.caption(f"Outlined: {points[-1].analysis.outline or 'nothing'}. {BANDS} {RANO}")


def _row(point: Point) -> dict[str, object]:
    lesions = point.analysis.lesions
    sized = [each for each in lesions if each.longest_mm and each.perpendicular_mm]
    notes = {
        "Calls for caution": point.analysis.verdict is Verdict.CAUTION,
        "Reaches the edge of the scan": any(each.reaches_edge for each in lesions),
        "No lesion marked": not point.analysis.finding,
    }
    return {
        "Day": point.day,
        "Case": point.code,
        "Lesions": len(lesions),
        "Volume, ml": point.volume_ml.value and round(point.volume_ml.value, 2),
        "Diameters, mm": ", ".join(f"{e.longest_mm:.0f} × {e.perpendicular_mm:.0f}" for e in sized),
        "Notes": ". ".join(note for note, applies in notes.items() if applies),
    }


def _show_visit(
    site: Site,
    visits: list[Visit],
    visit: Visit,
    prior: Visit | None,
    open_case: Callable[[str], None],
) -> None:
    row = visit.case.row

    def unlink(by: User) -> None:
        site.links.unlink(by, [row.id])
        others = [each.case.row.id for each in visits if each is not visit]
        st.query_params.from_dict({"patient": others[0]} if others else {})

    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        when = "No date" if visit.day is None else f"Day {visit.day:,}"
        with st.container(gap=None):
            st.text(" · ".join(filter(None, [when, f"Case {row.code}", row.label])))
            st.caption(("Answer hidden · " if row.answer_hidden else "") + visit.case.contents)
        if prior and visit.day is not None:
            pair = {"first": prior.case.row.id, "second": row.id}
            st.button(
                "Compare with the prior",
                f"prior-{row.id}",
                on_click=st.query_params.from_dict,
                args=(pair,),
            )
        if st.button("Open", f"open-{row.id}"):
            open_case(row.id)
        if st.button("Change link", f"link-{row.id}"):
            ask_for_link(site, visit.case)
        gone = "Its pseudonym and date are removed for good. The case stays."
        st.button("Unlink", f"unlink-{row.id}", gone, on_click=act(site, unlink))
