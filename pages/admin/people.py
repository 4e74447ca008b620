"""Accounts and invitations."""

from functools import partial
from urllib.parse import urlsplit

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import time_words
from candidscan.pages.widgets.stored_values import Form
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.accounts import INVITATION_LIFETIME, SERVICE
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import Account
from candidscan.service.vocabulary import ACCOUNT_ROLES, Role

ROLES = (
    "A **clinician** uploads and reports. A **reviewer** also decides reports and reads blind. An "
    "**admin** also sees this page."
)


def show_people(site: Site, admin: User) -> None:
    accounts = {account.name: account for account in site.accounts.listed(admin)}
    listing, actions = st.columns([3, 2], gap="large")
    with listing:
        st.dataframe([_row(account) for account in accounts.values()], hide_index=True)
        st.caption(ROLES)
        name = st.selectbox("Change an account", list(accounts), None)
        if name:
            _offer_changes(site, admin, accounts[name])
    with actions:
        _offer_invitation(site, admin)


def _row(account: Account) -> dict[str, object]:
    secret = "API tokens only" if account.password_hash == SERVICE else "password"
    ways = (account.password_hash and secret, account.identity and "single sign-on")
    return {
        "Name": account.name,
        "Role": account.role,
        "Active": account.active,
        "Signs in with": ", ".join(filter(None, ways)),
        "Since": account.created_at.date(),
    }


def _show_link(site: Site, path: str, token: str, lasts: str) -> None:
    own = urlsplit(st.context.url or "")
    st.code(
        site.url(f"/{path}?token={token}", own=f"{own.scheme}://{own.netloc}"),
        None,
        wrap_lines=True,
    )
    st.caption(f"Send it yourself. It works once, for {lasts}, and is not shown again.")


def _offer_invitation(site: Site, admin: User) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        role = st.selectbox("Invite a", ACCOUNT_ROLES)
        wanted = st.button("Make invitation", type="primary")
    if wanted:
        _show_link(
            site, "join", site.accounts.invite(admin, role), f"{INVITATION_LIFETIME.days} days"
        )
    for link in site.accounts.invitations(admin):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(f"Unused: {link.role}, until {time_words(link.expires_at)}", width="stretch")
            withdraw = act(site, partial(site.accounts.withdraw, invitation=link))
            st.button("Withdraw", link.token_hash, on_click=withdraw)


def _offer_changes(site: Site, admin: User, account: Account) -> None:
    form = Form(account.id, {"role": account.role, "active": account.active})
    role, active = form.keys.values()

    def save(by: User) -> str:
        latest = next(each for each in site.accounts.listed(by) if each.id == account.id)
        wanted = latest.model_dump(include=set(form.keys)) | form.edits()
        site.accounts.change(by, account.name, **wanted)
        return "Saved."

    def sign_out(by: User) -> str:
        site.accounts.sign_out_everywhere(by, account.name)
        return "All their logins and tokens are ended."

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox("Role", ACCOUNT_ROLES, ACCOUNT_ROLES.index(Role(account.role)), key=role)
        st.checkbox("Active", account.active, active)
        st.button("Save", on_click=act(site, save))
    with st.container(horizontal=True):
        wanted = st.button("Make a password reset link")
        st.button("End all logins and tokens", on_click=act(site, sign_out))
    if wanted:
        _show_link(site, "reset", site.accounts.offer_reset(admin, account.name), "a day")
