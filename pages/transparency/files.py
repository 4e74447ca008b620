"""Downloads of the cards and the stored results, and the public route that serves them."""

import streamlit as st
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from candidscan.bench.cards.evidence.downloads import public_files
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.pages.site import Site

ROUTE = "/evidence"
ABOUT = (
    "Every figure on this page can be recomputed from these files. A `chai` file is the card in "
    "the sections of the applied model card of the Coalition for Health AI, which has not "
    "reviewed it."
)


def show_files(evidence: Evidence) -> None:
    st.markdown(ABOUT)
    rows = [
        {"Of": title, "Files": ", ".join(f"[`{name}`]({ROUTE}/{name})" for name in files)}
        for title, files in public_files(evidence).items()
    ]
    st.table(rows, hide_index=True, border="horizontal")


def evidence_route(site: Site) -> Route:
    def send(request: Request) -> Response:
        name = request.path_params["name"]
        for files in public_files(Evidence(site.pipeline.bundles)).values():
            if name in files:
                saved = {"content-disposition": f'attachment; filename="{name}"'}
                return Response(files[name](), headers=saved, media_type="application/octet-stream")
        raise HTTPException(404)

    return Route(ROUTE + "/{name}", send)
