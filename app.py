"""CandidScan's web app. Start it with `streamlit run app.py` or `candidscan serve`."""

from functools import partial

import streamlit as st

from candidscan.settings import Settings
from pages import server
from pages.site import Site

settings = Settings()
settings.make_data_folder()
site = Site.open(
    settings.pipeline(),
    database_url=settings.database,
    scan_folder=settings.data_folder / "scans",
    samples=settings.samples,
    public_url=settings.public_url,
)


def main() -> None:
    server.navigate(site)


app = st.App(
    main,
    routes=server.routes(site),
    middleware=server.middleware(site),
    lifespan=partial(server.announce_setup, site),
)
