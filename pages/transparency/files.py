"""The public route that serves the evidence: all in one zip, or a file alone."""

import streamlit as st
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from candidscan.bench.cards.evidence.downloads import ARCHIVE_FILE, evidence_archive, public_files
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.pages.site import Site

ROUTE = "/evidence"


def evidence_route(site: Site) -> Route:
    def send(request: Request) -> Response:
        name, evidence = request.path_params["name"], Evidence(site.pipeline.bundles)
        if name == ARCHIVE_FILE:
            content = _archive(evidence, [card.model_dump_json() for card in evidence.cards])
        elif read := public_files(evidence).get(name):
            content = read()
        else:
            raise HTTPException(404)
        saved = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(content, headers=saved, media_type="application/octet-stream")

    return Route(ROUTE + "/{name}", send)


@st.cache_resource(max_entries=1, show_spinner=False)
def _archive(_evidence: Evidence, cards: list[str]) -> bytes:
    """Anyone may ask for it, so it is packed again only when the `cards` change."""
    return evidence_archive(_evidence)
