"""The parts that make up the app: its navigation, routes, middleware and upkeep."""

import gc
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import streamlit as st
from anyio import to_thread
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, Mount

from candidscan.inference.wording import RESEARCH_ONLY
from candidscan.pages.account import account_page
from candidscan.pages.admin.page import admin_page
from candidscan.pages.analyze.page import analyze_page
from candidscan.pages.evaluation import evaluation_page
from candidscan.pages.history.page import history_page
from candidscan.pages.http.api.app import api
from candidscan.pages.http.api.context import PREFIX
from candidscan.pages.http.authentication import Authentication
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.http.monitoring import monitoring_routes
from candidscan.pages.http.request_log import RequestLog
from candidscan.pages.http.scan_routes import scan_routes
from candidscan.pages.http.sign_in import sign_in_routes
from candidscan.pages.http.single_sign_on import single_sign_on_routes
from candidscan.pages.http.temporary_files import encrypt_uploads
from candidscan.pages.models.page import models_page
from candidscan.pages.reviewing.page import review_page
from candidscan.pages.site import Site
from candidscan.pages.transparency.files import evidence_route
from candidscan.pages.transparency.page import transparency_page
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import current_user
from candidscan.service.jobs.supervision import supervised_workers
from candidscan.service.records import UPKEEP_SECONDS
from candidscan.service.vocabulary import Role

EVERY_INTERFACE = (None, "0.0.0.0", "::")
ASSETS = Path(__file__).parent / "assets"
LOGO = (ASSETS / "logo.svg").read_text("utf-8")
SIMULATED = (
    "**Simulated.** This demonstration was filled from a replay. Its reports, reads and field "
    "figures come from no real user or site."
)


def navigate(site: Site) -> None:
    """One run of the page script: the menu, and the page that was asked for."""
    st.set_page_config(page_title="CandidScan", page_icon="🧠", layout="wide")
    st.html(ASSETS / "app.css")
    st.logo(LOGO)
    if site.simulated:
        st.warning(SIMULATED, icon=":material/science:")
    try:
        st.navigation(_pages(site), position="top").run()
    except FAULTS as error:
        st.error(escaped(fault_words(error)), icon=":material/error:")
    st.caption(f"CandidScan. {RESEARCH_ONLY}", text_alignment="center")
    st.html(ASSETS / "toasts.html", unsafe_allow_javascript=True)


def _pages(site: Site) -> list[st.Page]:
    """Return the menu's pages.

    Leaving a page off the menu guards nothing: each checks the role itself.
    """
    user = current_user(site)

    def page(
        show: Callable[[Site], None], title: str, icon: str, role: Role | None = None
    ) -> st.Page:
        listed = role is None or (user and user.is_at_least(role))
        return st.Page(
            partial(show, site),
            title=title,
            url_path=title.split()[0].lower(),
            icon=f":material/{icon}:",
            visibility="visible" if listed else "hidden",
        )

    def open_case(case_id: str) -> None:
        st.switch_page(pages[0], query_params={"case": case_id})

    pages = [
        page(analyze_page, "Analyze", "neurology"),
        page(partial(history_page, open_case), "History", "history"),
        page(transparency_page, "Transparency", "visibility"),
        page(evaluation_page, "Audit a model", "fact_check"),
        page(review_page, "Review", "rule", Role.REVIEWER),
        page(models_page, "Models", "deployed_code", Role.ADMIN),
        page(admin_page, "Admin", "monitoring", Role.ADMIN),
        page(account_page, "Account", "person"),
    ]
    return pages


def routes(site: Site, metrics_token: str = "") -> list[BaseRoute]:
    """All that is served beside Streamlit's pages."""
    encrypt_uploads()
    return [
        *monitoring_routes(site, metrics_token),
        Mount(PREFIX, api(site)),
        evidence_route(site),
        *scan_routes(site),
        *sign_in_routes(site),
        *(single_sign_on_routes(site, site.provider) if site.provider else ()),
    ]


def middleware(site: Site) -> list[Middleware]:
    """What every request and the pages' websocket pass through."""
    return [Middleware(RequestLog), Middleware(Authentication, site=site)]


@asynccontextmanager
async def lifespan(site: Site, workers: int, _app: object) -> AsyncIterator[None]:
    """Prints the set-up link if there is no admin, and runs the upkeep and the workers."""
    site.database.fill_reserve()
    try:
        _offer_setup(site)
    except FAULTS as error:
        print(f"No link to create the admin: {fault_words(error)}", file=sys.stderr, flush=True)
    # A request holds a thread while it waits for its turn, and must leave the others theirs.
    to_thread.current_default_thread_limiter().total_tokens += site.admission.places
    # Streamlit collects garbage after every page run, and would walk all that was imported.
    gc.freeze()
    stopping = threading.Event()
    threading.Thread(target=_keep_tidy, args=(site, stopping), daemon=True).start()
    with supervised_workers(workers):
        yield
    stopping.set()


def _offer_setup(site: Site) -> None:
    if token := site.accounts.new_setup_token():
        link = site.url(f"/setup?token={token}", own=_own_url())
        message = f"\n  Create the admin with this one-time link:\n  {link}\n"
        print(message, file=sys.stderr, flush=True)


def _keep_tidy(site: Site, stopping: threading.Event) -> None:
    while not stopping.is_set():
        site.tidy()
        stopping.wait(UPKEEP_SECONDS)


def _own_url() -> str:
    address = st.get_option("server.address")
    host = "localhost" if address in EVERY_INTERFACE else address
    return f"http://{f'[{host}]' if ':' in host else host}:{st.get_option('server.port')}"
