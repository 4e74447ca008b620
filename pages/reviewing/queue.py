"""The list of reports, with its filters, beside the open one."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from candidscan.data.vocabulary import Sequence
from candidscan.pages.reviewing.report import show_report
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import act
from candidscan.review.reports.decisions import Seen, change_each
from candidscan.review.reports.queue import NOBODY, Backlog, Filters
from candidscan.service.accounts.user import User
from candidscan.service.vocabulary import DECIDED, Priority, ReportKind, ReportStatus

PAGE_SIZE = 100
CHOOSE = (
    "Click a report, or press N for the first. Opening one shows you the model's answer, so you "
    "can then no longer read that study blind."
)
ORDER = (
    "By priority, then by risk: the model's own estimate that its finding is wrong. Answers "
    "without one come last, oldest first. Blind reads stay random."
)
ORIGINS = {"People": False, "Imports": True}
LATEST_FIRST = "The latest decision comes first."
COLUMNS = {
    "No.": st.column_config.TextColumn(width=54, help="● unread"),
    "Kind": st.column_config.TextColumn(width=112, help="↓ from an imported diagnosis"),
    "Priority": st.column_config.TextColumn(width=58),
    "Risk": st.column_config.TextColumn(width=54),
}
Action = Callable[[User, Seen], object]


def show_queue(site: Site, reviewer: User) -> None:
    filters = _ask_for_filters(site, reviewer)
    _show_backlog(site.queue.backlog(reviewer))
    total = site.queue.count(reviewer, filters)
    listing, detail = st.container(key="queue").columns([6, 19])
    with listing:
        heading, table, pages = st.container(), st.container(), math.ceil(total / PAGE_SIZE)
        skip = PAGE_SIZE * (st.pagination(pages, max_visible_pages=5) - 1) if pages > 1 else 0
        rows = site.queue.listed(reviewer, filters, skip=skip, count=PAGE_SIZE)
        numbers = rows.id.tolist()
        number = _open_number()
        with heading:
            _offer_steps(numbers, number, f"{total:,} {filters.statuses[0]}")
        if numbers:
            with table:
                _offer_bulk_actions(site, reviewer, _show_table(rows, number))
                st.caption(LATEST_FIRST if filters.statuses[0] in DECIDED else ORDER)
    with detail:
        report = site.reports.numbered(number) if number else None
        if report:
            following = _neighbour(numbers, number, 1) if number in numbers else None
            show_report(site, reviewer, report, partial(_open, following))
        else:
            nothing = CHOOSE if numbers else "No report matches."
            st.info(f"Report {number} no longer exists." if number else nothing)


def _ask_for_filters(site: Site, reviewer: User) -> Filters:
    people = {"Me": reviewer.id, "Nobody": NOBODY}
    people |= {name: each.id for name, each in site.triage.assignees(reviewer).items()}

    def choose(label: str, options: list[str]) -> str | None:
        return st.selectbox(
            label, options, None, placeholder=label, label_visibility="collapsed", on_change=_open
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        status = st.segmented_control(
            "Status",
            list(ReportStatus),
            default=ReportStatus.OPEN,
            required=True,
            format_func=str.capitalize,
            label_visibility="collapsed",
            on_change=_open,
        )
        kind, priority = choose("Kind", list(ReportKind)), choose("Priority", list(Priority))
        sequence, person = choose("Sequence", list(Sequence)), choose("Assigned to", list(people))
        origin = choose("From", list(ORIGINS))
    return Filters(
        statuses=(status,),
        kinds=(ReportKind(kind),) if kind else (),
        priorities=(Priority(priority),) if priority else (),
        assignee_id=people[person] if person else None,
        sequence=sequence,
        imported=ORIGINS[origin] if origin else None,
    )


def _show_backlog(backlog: Backlog) -> None:
    """The list shows one status, so this tells of the undecided reports that are not open."""
    place = st.empty()  # so that what follows keeps its place, and its viewer
    badges = {
        f":orange-badge[{backlog.disputed:,} disputed]": backlog.disputed,
        f":gray-badge[{backlog.awaiting_second_read:,} awaiting a second read]": (
            backlog.awaiting_second_read
        ),
    }
    if any(badges.values()):
        place.markdown(" ".join(badge for badge, count in badges.items() if count))


def _open(number: int | None = None) -> None:
    if number:
        st.query_params["report"] = str(number)
    else:
        st.query_params.pop("report", None)


def _open_number() -> int | None:
    """From the link, so that other people's work never swaps the report under the reader."""
    asked = st.query_params.get("report", "")
    return int(asked) if asked.isdecimal() and len(asked) < 10 else None


def _neighbour(numbers: list[int], number: int | None, step: int) -> int | None:
    index = numbers.index(number) + step if number in numbers else 0
    return numbers[index] if 0 <= index < len(numbers) else None


def _offer_steps(numbers: list[int], number: int | None, words: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"**{escaped(words)}**", width="stretch")
        for label, step in (("Previous", -1), ("Next", 1)):
            to = _neighbour(numbers, number, step)
            st.button(
                label,
                on_click=_open,
                args=(to,),
                shortcut=label[0],
                disabled=to is None,
                type="tertiary",
            )


def _show_table(rows: pd.DataFrame, number: int | None) -> list[Seen]:
    """A click on a row opens it. Returns the ticked ones."""
    numbers = rows.id.tolist()
    key = f"queue-{hash(tuple(numbers))}"  # ticks go by position, so they end when the list changes
    shown = pd.DataFrame(
        {
            "No.": [
                f"{n} ●" if new and n != number else str(n)
                for n, new in zip(numbers, rows.unread, strict=True)
            ],
            "Kind": rows.kind.where(~rows.imported, "↓ " + rows.kind),
            "Priority": rows.priority,
            "Risk": ["" if pd.isna(risk) else f"{risk:.0%}" for risk in rows.error_risk],
            "Sequence": rows.sequence,
            "Assigned to": rows.assignee.fillna(""),
        }
    )

    def open_clicked() -> None:
        cells = st.session_state[key]["selection"]["cells"]
        if cells and st.session_state.get("clicked") != (key, cells):
            st.session_state.clicked = (key, cells)
            _open(numbers[cells[0][0]])

    def highlight(row: pd.Series) -> list[str]:
        return ["background-color: #3b86c940" if numbers[row.name] == number else ""] * len(row)

    chosen = st.dataframe(
        shown.style.apply(highlight, axis=1),
        height=min(35 * len(shown) + 38, 493),
        hide_index=True,
        column_config=COLUMNS,
        key=key,
        on_select=open_clicked,
        selection_mode=["multi-row", "single-cell"],
    )
    return [Seen(numbers[row], int(rows.version[row])) for row in chosen.selection.rows]


def _offer_bulk_actions(site: Site, reviewer: User, ticked: list[Seen]) -> None:
    if not ticked:
        st.caption("Click a row to open it. Tick several to change them together.")
        return
    triage, decide = site.triage, site.triage.decide_as_implied
    actions: dict[str, Action] = {
        "Confirm as reported": partial(decide, status=ReportStatus.CONFIRMED),
        "Dismiss": partial(decide, status=ReportStatus.DISMISSED),
        "Reopen": triage.reopen,
        **{f"Priority: {each}": partial(triage.prioritize, priority=each) for each in Priority},
        "Unassign": partial(triage.assign, assignee=None),
    }
    for name, account in triage.assignable(reviewer).items():
        actions[f"Assign to {name}"] = partial(triage.assign, assignee=account)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(f"With the {len(ticked)} ticked", list(actions), None)
        apply = act(site, partial(change_each, actions[chosen], ticked)) if chosen else None
        st.button("Apply", on_click=apply, disabled=chosen is None)
