"""Importing diagnoses in bulk, and how the model agrees with them."""

from pathlib import Path

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.spreadsheet import WORKBOOK_SUFFIXES
from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import act
from candidscan.review.diagnoses.concordance import APART, by_source, read_diagnosed
from candidscan.review.diagnoses.importing import Summary
from candidscan.review.diagnoses.rows import MOST_BYTES, read_entries
from candidscan.review.diagnoses.wording import (
    SOURCES,
    concordance_words,
    row_ranges,
    summary_lines,
)
from candidscan.service.accounts.user import User

COLUMNS = (
    "A CSV or a workbook, with a column **accession** or **reference**, and a column **diagnosis** "
    "or **report** (in English). Only a label for each case is kept: no number and no text."
)
METHOD = (
    "Each study counts once, and the 95% intervals resample patients. “Same type” covers tumours "
    "of a named kind that the model gave one of its three types. Reviewers' decisions change none "
    "of these figures."
)
HELD = (
    "Disagreements that wait for their blind read before they go to review: {:,}. "
    "The others are under Review, marked “imported”."
)
REMOVAL = "Every imported diagnosis goes, with the reports made from them, decided or not."


def show_concordance(site: Site, admin: User) -> None:
    model = choose_model(site)
    figures, importing = st.columns(2, gap="large")
    with importing:
        _offer_import(site, admin)
    with figures:
        _show_figures(site, model)


def _show_figures(site: Site, model: str | None) -> None:
    st.subheader("Concordance with imported diagnoses", anchor=False)
    rows = read_diagnosed(site.database, model=model)
    if rows.empty:
        st.info(f"No diagnosis has been imported yet{' for this version' * bool(model)}.")
        st.caption(APART)
        return
    figures = by_source(rows)
    st.table(
        pd.DataFrame({SOURCES[s]: concordance_words(c) for s, c in figures.items() if c.cases})
    )
    st.markdown(f"**This is not the model's accuracy.** {APART}")
    st.caption(METHOD)
    if model is None:
        st.caption(HELD.format((rows.disagrees & ~rows.is_sent).sum()))

    def remove(by: User) -> str:
        st.session_state.pop("truth-imported", None)
        return f"Diagnoses removed: {site.diagnoses.forget_all(by):,}."

    with st.popover("Remove all imported diagnoses", type="tertiary"):
        st.text(REMOVAL, width=380)
        st.button("Remove for good", on_click=act(site, remove))


def _offer_import(site: Site, admin: User) -> None:
    st.subheader("Import diagnoses or reports", anchor=False)
    st.caption(COLUMNS)
    turn = st.session_state.setdefault("truth-turn", 0)
    file = st.file_uploader(
        "Table",
        [".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES],
        key=f"truth-table-{turn}",
        max_upload_size=MOST_BYTES // 10**6,
        label_visibility="collapsed",
    )
    if file is None:
        done = st.session_state.get("truth-imported")
        if done:
            st.success("The table is imported.", icon=":material/check:")
            _show_summary(done)
        return
    st.session_state.pop("truth-imported", None)
    try:
        with st.spinner("Checking the table"):
            trial = _take(site, admin, file, dry_run=True)
    except UnreadableError as error:
        st.error(escaped(f"This table cannot be used: {error.cause}."))
        return

    def store(by: User) -> None:
        st.session_state["truth-imported"] = _take(site, by, file, dry_run=False)
        st.session_state["truth-turn"] = turn + 1  # a new uploader lets go of the table

    _show_summary(trial)
    changes = trial.new + trial.corrected
    st.button("Import", type="primary", disabled=not changes, on_click=act(site, store))


def _take(site: Site, admin: User, file: UploadedFile, *, dry_run: bool) -> Summary:
    entries = read_entries(Path(file.name), file.getvalue())
    return site.diagnoses.take(admin, entries, dry_run=dry_run)


def _show_summary(summary: Summary) -> None:
    st.text("\n".join(summary_lines(summary)))
    for reason, rows in summary.left_out.items():
        with st.expander(f"**{len(rows):,} left out.** {reason.value}."):
            st.text(f"Row{'s' * (len(rows) > 1)} {row_ranges(rows)}")
