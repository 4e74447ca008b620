"""The choices on the upload form and on an open case, and changing what a case is kept for."""

from functools import partial
from typing import NamedTuple

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import WITHDRAWAL, time_words
from candidscan.pages.widgets.stored_values import bound
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import ConsentChange, UserCase
from candidscan.service.storage.erasure import BRIEF_HOURS
from candidscan.service.vocabulary import Consent


class Choice(NamedTuple):
    label: str
    help: str


AFTER_TREATMENT = Choice(
    "After treatment",
    "After surgery, radiation or chemotherapy. The result then calls for caution.",
)
CHILD = Choice("Under 18", "The result then calls for caution. A DICOM file's own age counts too.")
READ_FIRST = Choice("Read first", "Hides the model's answer until you ask for it.")
CONSENTS = {
    Consent.BRIEF: Choice(
        f"For {BRIEF_HOURS} hours",
        f"Only you see it, and it is deleted {BRIEF_HOURS} hours after the upload.",
    ),
    Consent.PRIVATE: Choice("For me only", "Only you see it, unless you report a result."),
    Consent.REVIEW: Choice(
        "For review",
        "This site's reviewers may read it, to measure how often the model is right here.",
    ),
    Consent.TRAINING: Choice(
        "For review and training",
        "Reviewers may read it, and it may then be used to train or test a model.",
    ),
}


def offer_consent(site: Site, user: User, case: UserCase) -> None:
    current, case_id = Consent(case.row.consent), case.row.id

    def change(consent: Consent, owner: User) -> None:
        if site.cases.consent_change(owner, case_id, consent).needs_asking:
            st.session_state.consent_asked = (case_id, consent)
        else:
            site.cases.set_consent(owner, case_id, consent)

    kept = f"Kept {CONSENTS[current].label.lower()}"
    asked_of, wanted = st.session_state.get("consent_asked", (None, current))
    if asked_of == case_id:
        st.button(kept, type="tertiary", disabled=True)  # an open popover would cover the dialog
        _ask(site, case, site.cases.consent_change(user, case_id, wanted))
        return
    with st.popover(kept, type="tertiary", key="consents"):
        st.radio(
            "This case may be kept",
            list(Consent),
            list(Consent).index(current),
            format_func=lambda each: CONSENTS[each].label,
            captions=[choice.help for choice in CONSENTS.values()],
            **bound(site, f"consent-{case_id}", current, change),
        )


def _end_question() -> None:
    st.session_state.pop("consent_asked", None)


@st.dialog("Change what this case is kept for?", width="medium", on_dismiss=_end_question)
def _ask(site: Site, case: UserCase, change: ConsentChange) -> None:
    def choose(label: str, *, withdraw_reports: bool) -> None:
        if st.button(label, type="primary" if withdraw_reports else "secondary"):
            keep = partial(site.cases.set_consent, case_id=case.row.id, consent=change.consent)
            act(site, partial(keep, withdraw_reports=withdraw_reports))()
            if change.deletes_now:
                st.query_params.clear()
            _end_question()
            st.rerun()

    st.markdown(_question(case, change))
    with st.container(horizontal=True):
        if change.may_keep_reports:
            reports = "reports" if change.reports[1:] else "report"
            choose(f"Withdraw the {reports} too", withdraw_reports=True)
            choose(f"Keep the {reports}", withdraw_reports=False)
        else:
            kept = f"Keep {CONSENTS[change.consent].label.lower()}"
            choose("Delete for good" if change.deletes_now else kept, withdraw_reports=True)
        if st.button("Cancel"):
            _end_question()
            st.rerun()


def _question(case: UserCase, change: ConsentChange) -> str:
    parts = []
    if change.deletes_at:
        when = "now" if change.deletes_now else f"at {time_words(change.deletes_at)}"
        parts.append(
            f"The {BRIEF_HOURS} hours count from the upload, at {time_words(case.row.created_at)}. "
            f"So case {case.row.code} will be **deleted for good {when}**, with all its results."
        )
    numbers = ", ".join(f"report {number}" for number in change.reports)
    if change.may_keep_reports:
        parts += [
            f"You have reported this case ({numbers}). Reviewers can see all of it for as long "
            "as a report stands. **Do you want to withdraw that too?**",
            WITHDRAWAL,
        ]
    elif change.reports:
        parts.append(f"A report cannot outlive its case, so this **withdraws {numbers}**.")
    return "\n\n".join(parts)
