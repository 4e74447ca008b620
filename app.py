"""CandidScan's web app. Start it with `streamlit run app.py` or `candidscan serve`."""

from functools import partial

import streamlit as st

from candidscan.data.errors import CandidScanError
from candidscan.data.process import silence_libraries
from candidscan.models.bundle import BundleError
from candidscan.pages import server
from candidscan.pages.launch import stop_address_lookup
from candidscan.settings import Settings

silence_libraries()
stop_address_lookup()
try:
    settings = Settings()
    settings.start_logging()
    site = settings.site()
except (CandidScanError, BundleError, OSError) as error:
    raise SystemExit(str(error)) from error  # `streamlit run` would print a traceback


def main() -> None:
    server.navigate(site)


app = st.App(
    main,
    routes=server.routes(site, settings.metrics_token.get_secret_value()),
    middleware=server.middleware(site),
    lifespan=partial(server.lifespan, site, settings.workers),
)
