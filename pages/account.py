"""The Account page: one's own password, logins and API tokens."""

from functools import partial

import streamlit as st

from candidscan.pages.http.authentication import API_DESCRIPTION, LOGIN_COOKIE
from candidscan.pages.site import Site
from candidscan.pages.widgets.review_words import time_words
from candidscan.pages.widgets.user import act, user_with
from candidscan.service.accounts.accounts import LONGEST_NAME, digest
from candidscan.service.accounts.logins import LONGEST_TOKEN_DAYS
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import Login
from candidscan.service.vocabulary import Role, TokenScope

SCOPES = {TokenScope.FULL: "Do all that you may", TokenScope.READ: "Only read"}
"""A store token marks its account as a PACS, so only the command line makes one."""


def account_page(site: Site) -> None:
    if not (user := user_with(site, Role.CLINICIAN, "You are not signed in.")):
        return
    this = digest(st.context.cookies.get(LOGIN_COOKIE, ""))
    with st.container(horizontal_alignment="center"), st.container(width=800):
        st.header("Account", anchor=False)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(f"Signed in as {user.name} ({user.role})", width="stretch")
            st.html('<a href="/password">Change password</a>', width="content")
            st.button("Sign out", on_click=act(site, partial(site.logins.revoke, token_hash=this)))
        _offer_token(site, user)
        st.subheader("Logins and tokens", anchor=False)
        for login in site.logins.of(user):
            _show_login(site, login, is_this=login.token_hash == this)


def _offer_token(site: Site, user: User) -> None:
    st.subheader("New API token", anchor=False)
    st.caption(f"It acts with your role on the [HTTP API]({API_DESCRIPTION}), and opens no page.")
    with (
        st.form("token", border=False, clear_on_submit=True),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        name = st.text_input("What it is for", max_chars=LONGEST_NAME)
        scope = st.selectbox("It may", list(SCOPES), format_func=SCOPES.__getitem__, width=200)
        days = st.number_input("Days", 1, LONGEST_TOKEN_DAYS, 90, width=140)
        wanted = st.form_submit_button("Make token")
    if wanted and not name.strip():
        st.error("Say what the token is for.")
    elif wanted:
        st.code(site.logins.new_api_token(user, name, days, scope), None)
        st.caption("Copy it now: it is not shown again. Send it as `Authorization: Bearer TOKEN`.")


def _show_login(site: Site, login: Login, *, is_this: bool) -> None:
    browser = "This browser" if is_this else "Another browser"
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        what = f"API token: {login.token_name} ({login.scope})" if login.token_name else browser
        st.text(f"{what}, until {time_words(login.expires_at)}", width="stretch")
        revoke = act(site, partial(site.logins.revoke, token_hash=login.token_hash))
        st.button("Revoke", f"revoke-{login.token_hash}", on_click=revoke)
