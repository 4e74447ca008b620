"""The parts that make up the app: its navigation, routes, middleware and start-up message."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route

from inference.wording import RESEARCH_ONLY
from pages.access import Door
from pages.admin import admin_page
from pages.analyze import analyze_page
from pages.audit import audit_page
from pages.history import history_page
from pages.scan_routes import scan_routes
from pages.sign_in import sign_in_routes
from pages.site import Site
from pages.transparency.files import evidence_route
from pages.transparency.page import transparency_page

EVERY_INTERFACE = (None, "0.0.0.0", "::")
LOGO = (Path(__file__).parent / "assets" / "logo.svg").read_text("utf-8")
# Streamlit leaves room for a title, which would push the scan off a laptop's screen.
COMPACT_LAYOUT = "<style>.stMainBlockContainer { padding: 4.5rem 2.5rem 2rem; }</style>"


def navigate(site: Site) -> None:
    st.set_page_config(page_title="CandidScan", page_icon="🧠", layout="wide")
    st.html(COMPACT_LAYOUT)
    st.logo(LOGO)

    def page(show: Callable[[Site], None], title: str, icon: str) -> st.Page:
        run, path = partial(show, site), title.split()[0].lower()
        return st.Page(run, title=title, url_path=path, icon=f":material/{icon}:")

    def open_case(case_id: str) -> None:
        st.switch_page(pages[0], query_params={"case": case_id})

    pages = [
        page(analyze_page, "Analyze", "neurology"),
        page(partial(history_page, open_case), "History", "history"),
        page(transparency_page, "Transparency", "visibility"),
        page(audit_page, "Audit a model", "fact_check"),
        page(admin_page, "Admin", "rule"),
    ]
    st.navigation(pages, position="top").run()
    st.caption(f"CandidScan. {RESEARCH_ONLY}", text_alignment="center")


def routes(site: Site) -> list[Route]:
    health = Route("/healthz", lambda _request: JSONResponse({"status": "ok"}))
    return [health, evidence_route(site), *scan_routes(site), *sign_in_routes(site)]


def middleware(site: Site) -> list[Middleware]:
    return [Middleware(Door, site=site)]


@asynccontextmanager
async def announce_setup(site: Site, _app: object) -> AsyncIterator[None]:
    if token := site.accounts.new_setup_token():
        link = f"{(site.public_url or _own_url()).rstrip('/')}/setup?token={token}"
        print(
            f"\n  Create the admin with this one-time link:\n  {link}\n",
            file=sys.stderr,
            flush=True,
        )
    yield


def _own_url() -> str:
    address = st.get_option("server.address")
    host = "localhost" if address in EVERY_INTERFACE else address
    return f"http://{f'[{host}]' if ':' in host else host}:{st.get_option('server.port')}"
