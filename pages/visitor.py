"""Who is looking at a page. Asked on every rerun, so that a revoked login ends at once."""

import streamlit as st

from pages.access import LOGIN_COOKIE, identify
from pages.site import Site
from review.accounts import Visitor


def current_visitor(site: Site) -> Visitor | None:
    return identify(site, st.context.cookies, st.context.headers)


def sign_out(site: Site) -> None:
    site.accounts.sign_out(st.context.cookies.get(LOGIN_COOKIE, ""))


def ask_to_sign_in(site: Site, why: str) -> None:
    st.info(why, icon=":material/lock:")
    if site.accounts.has_admin():
        st.html('<a href="/login">Sign in</a>')  # Streamlit's own links open a new tab
    else:
        st.markdown("There is no admin yet. Open the one-time link that the app printed at start.")
