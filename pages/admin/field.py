"""Field accuracy for each model version, and how well the readers agree."""

import pandas as pd
import streamlit as st

from candidscan.pages.admin.model_chooser import choose_model
from candidscan.pages.site import Site
from candidscan.pages.transparency.field import METHOD, figure_cells
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import TOO_FEW, share_words, shows_words
from candidscan.review.field_accuracy.accuracy import Accuracy, Field
from candidscan.review.field_accuracy.readers import agreement, count_other_diagnoses
from candidscan.review.statistics.models import (
    WITHOUT_NONE,
    AnswerCounts,
    models_without_none,
    read_model_studies,
)
from candidscan.service.accounts.user import User
from candidscan.service.vocabulary import Factor

NOTHING = (
    "No answered study has been given for review yet. Uploaders choose that above the upload "
    "form, and a random share of those goes to **Review, Blind reads**."
)


def show_field(site: Site, admin: User) -> None:
    chosen = choose_model(site)
    studies, without_none = (
        read_model_studies(site.database, chosen),
        models_without_none(site.database),
    )
    field = Field(studies)
    by_model = field.by(Factor.MODEL)
    if not by_model:
        st.info(NOTHING)
    for model, accuracy in by_model.items():
        st.subheader(escaped(model), anchor=False)
        about = AnswerCounts.of(studies) if chosen else _publication_words(accuracy)
        limit = WITHOUT_NONE if model in without_none else ""
        st.markdown(f"Reads still owed: **{accuracy.owed:,}**. {about} {limit}")
        groups = {"All": accuracy} | field.by(Factor.SEQUENCE, model=model)
        st.table([_row(*group) for group in groups.items()], hide_index=True, border="horizontal")
    st.caption(f"{site.policies.current.audit_share:.0%} of unreported studies are drawn. {METHOD}")
    _show_other_diagnoses(count_other_diagnoses(studies))
    _show_agreement(site, admin)


def _publication_words(accuracy: Accuracy) -> str:
    missing = accuracy.reads_missing()
    state = f"It is published after {missing} more reads" if missing else "It is published"
    return f"{state} on the Transparency page."


def _row(name: str, of: Accuracy) -> dict[str, str]:
    counts = {"Studies": of.studies, "Reported": of.reported, "Audited": of.audited}
    counts |= {"Owed": of.owed, "Unsettled": of.unsettled}
    return (
        {"Sequences": name}
        | {key: f"{count:,}" for key, count in counts.items()}
        | figure_cells(of)
    )


def _show_other_diagnoses(counts: pd.DataFrame) -> None:
    st.subheader("Diagnoses that the model has no name for", anchor=False)
    if counts.empty:
        st.caption("No blind read or decided report has named one yet.")
        return
    named = counts.assign(
        model=counts.model.map(escaped), diagnosis=counts.diagnosis.map(shows_words)
    )
    st.table(named.rename(columns=str.capitalize), hide_index=True, border="horizontal")
    st.caption("Studies from blind reads and decided reports. These counts are not error rates.")


def _show_agreement(site: Site, admin: User) -> None:
    found = agreement(site.reads.pairs(admin))
    lacking = "undefined, as every read had the same finding" if found.agreeing else TOO_FEW
    kappa = lacking if found.kappa is None else f"{found.kappa:.2f}"
    st.subheader("Reader agreement", anchor=False)
    st.markdown(
        f"Reports read twice: **{found.pairs}**. Same finding and type: "
        f"**{share_words(found.agreeing)}**. Cohen's kappa on the finding: **{kappa}**."
    )
    st.caption("These are hard cases, and the first reader has seen the report and the answer.")
