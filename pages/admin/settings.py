"""The site's policy, and deleting a case on request."""

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import time_words
from candidscan.pages.widgets.stored_values import Form
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.policy import Accessions, Linking, Policy
from candidscan.service.storage.erasure import CaseExtent

AUDIT_HELP = "It applies to earlier uploads too. Reads outside a lowered share no longer count."
BASELINE_HELP = "The baseline is the first finished weeks from then on that hold 100 cases."
LINKING = {
    Linking.OFF: "Off: no pseudonym and no date is stored",
    Linking.REFERENCE: "By a reference that the user types",
    Linking.PATIENT_ID: "By the patient ID in DICOM files, or by a reference",
}
ACCESSIONS = {
    Accessions.NONE: "Of no study",
    Accessions.RECEIVED: "Of studies from the PACS",
    Accessions.ALL: "Of studies from the PACS, and of DICOM uploads",
}


def show_settings(site: Site, admin: User) -> None:
    policy = site.policies.current
    with st.container(width=640):
        _offer_policy(site, admin, policy)
        _offer_linking(site, admin, policy.linking)
        _offer_accessions(site, admin, policy.accessions)
        st.subheader("Delete a case", anchor=False)
        st.caption(
            "Anyone's, for good, with its reports, reads and place in any training set. "
            "The site's figures keep an anonymous count of it."
        )
        with (
            st.form("deletion", border=False),
            st.container(horizontal=True, vertical_alignment="bottom"),
        ):
            code, wanted = st.text_input("Case code"), st.form_submit_button("Delete")
        if wanted:
            try:
                _confirm_deletion(site, site.erasure.extent(admin, code))
            except SiteError as error:
                st.error(str(error))
        state = "are encrypted" if policy.sealed_for else "are not encrypted; see `candidscan key`"
        st.caption(f"New scans and backups {state}.")


@st.dialog("Delete this case?")
def _confirm_deletion(site: Site, case: CaseExtent) -> None:
    def delete(by: User) -> str:
        if not site.erasure.by_code(by, case.code):
            raise SiteError("No case has this code.")
        return "The case is deleted."

    st.markdown(
        f"Case **{case.code}**, uploaded at {time_words(case.uploaded_at)}, goes for good. "
        f"Series: {case.series}. Reports: {case.reports}. Its uploader is not told."
    )
    with st.container(horizontal=True):
        if st.button("Delete for good", type="primary"):
            act(site, delete)()
            st.rerun()
        if st.button("Cancel"):
            st.rerun()


def _offer_linking(site: Site, admin: User, current: Linking) -> None:
    st.subheader("Link the studies of a patient", anchor=False)
    st.caption("A link is a keyed pseudonym and a shifted date. Only a case's owner sees it.")
    chosen = st.radio(
        "Linking",
        LINKING,
        list(LINKING).index(current),
        LINKING.__getitem__,
        key=f"linking-{current}",
        label_visibility="collapsed",
    )
    linked = site.links.count(admin) if chosen == Linking.OFF else 0
    if linked:
        st.warning(f"Links that this will remove for good: {linked:,}. Their cases stay.")
    apply = act(site, lambda by: site.links.set_linking(by, chosen))
    st.button("Change linking", disabled=chosen == current, on_click=apply)


def _offer_accessions(site: Site, admin: User, current: Accessions) -> None:
    st.subheader("Keep a hash of the accession number", anchor=False)
    st.caption("By this keyed hash a study is found, and matched with an imported diagnosis.")
    chosen = st.radio(
        "Accession numbers",
        ACCESSIONS,
        list(ACCESSIONS).index(current),
        ACCESSIONS.__getitem__,
        key=f"accessions-{current}",
        label_visibility="collapsed",
    )
    going = site.finder.forgotten_by(admin, chosen) if chosen != current else 0
    if going:
        st.warning(f"Studies that will lose their hash for good: {going:,}. Their cases stay.")
    apply = act(site, lambda by: site.finder.set_accessions(by, chosen))
    st.button("Change what is kept", disabled=chosen == current, on_click=apply)


def _offer_policy(site: Site, admin: User, policy: Policy) -> None:
    percent = round(100 * policy.audit_share)
    stored = policy.model_dump(include={"retention_days", "baseline_from"})
    form = Form("policy", stored | {"percent": percent})
    st.number_input(
        "Unreported uploads drawn for a blind read, in %",
        0,
        100,
        percent,
        key=form.keys["percent"],
        help=AUDIT_HELP,
    )
    days = st.number_input(
        "Delete every case after this many days",
        1,
        36_500,
        None,
        key=form.clearable("retention_days"),
        placeholder="Never",
    )
    st.date_input(
        "Drift baseline from (empty: the first upload)",
        None,
        key=form.clearable("baseline_from"),
        help=BASELINE_HELP,
    )
    due = site.erasure.older_than(admin, days) if days and days != policy.retention_days else 0
    if due:
        st.warning(f"Cases that saving this will delete for good: {due:,}.")

    def save(by: User) -> str:
        edits = form.edits()
        typed = edits.get("retention_days")
        if typed not in (None, days) and site.erasure.older_than(by, typed):
            return "Not saved yet: read the warning, then save again."
        if "percent" in edits:
            edits["audit_share"] = edits.pop("percent") / 100
        site.policies.change(by, **edits)
        return "Saved."

    st.button("Save", type="primary", on_click=act(site, save))
