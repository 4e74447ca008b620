"""Who is looking at a page. Asked on every rerun and click, so a revoked login ends at once."""

from collections.abc import Callable

import streamlit as st

from candidscan.pages.http.authentication import identify
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.service.accounts.user import User
from candidscan.service.errors import AlreadyDoneError
from candidscan.service.vocabulary import Role


def current_user(site: Site) -> User | None:
    return identify(site, st.context.cookies, st.context.headers)


def user_with(site: Site, role: Role, otherwise: str) -> User | None:
    user = current_user(site)
    if user and user.is_at_least(role):
        return user
    ask_to_sign_in(site, otherwise)
    return None


def act(site: Site, deed: Callable[[User], object]) -> Callable[[], None]:
    """A callback, bound to what the user saw when they clicked. Text that it returns is shown."""

    def callback() -> None:
        try:
            user = current_user(site)
            done = deed(user) if user else "Your login has ended. Sign in again."
        except AlreadyDoneError as done_before:
            st.toast(escaped(str(done_before)))
        except FAULTS as error:
            st.toast(escaped(fault_words(error)), icon=":material/error:", duration="infinite")
        else:
            if isinstance(done, str):
                st.toast(escaped(done))

    return callback


def ask_to_sign_in(site: Site, why: str) -> None:
    st.info(why, icon=":material/lock:")
    if site.accounts.has_admin():
        st.html('<a href="/login">Sign in</a>')  # Streamlit's own links open a new tab
    else:
        st.markdown("There is no admin yet. Open the one-time link that the app printed at start.")
