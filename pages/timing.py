"""Timing the reviewers' and admins' pages on the server, from their queries to their charts."""

import logging
from collections.abc import Iterator
from typing import Any

from streamlit.testing.v1 import AppTest

from candidscan.pages.admin import page as admin
from candidscan.pages.reviewing import page as reviewing
from candidscan.pages.site import Site
from candidscan.service.accounts.user import User


def time_sections(site: Site, user: User, repeats: int) -> Iterator[tuple[str, list[float]]]:
    """These pages cache nothing, so every run is a first opening."""
    logging.disable(logging.WARNING)  # Streamlit warns each time that no server is running
    for name, show in (reviewing.SECTIONS | admin.SECTIONS).items():
        seconds = []
        for _ in range(repeats):
            app = AppTest.from_function(_script, args=(show, site, user), default_timeout=120)
            if failures := app.run().exception:
                raise RuntimeError(f"{name}: {failures[0].message}")
            seconds.append(app.session_state["seconds"])
        yield name, seconds


def _script(show: "Any", site: "Site", user: "User") -> None:
    """Timed from inside, since AppTest's own start is no part of a page."""
    import time  # AppTest runs this function's source alone

    import streamlit as st

    start = time.perf_counter()
    show(site, user)
    st.session_state["seconds"] = time.perf_counter() - start
