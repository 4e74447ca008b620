"""The API's application. Whoever has no login or token has already been turned away."""

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from candidscan.inference.product import VERSION
from candidscan.inference.wording import RESEARCH_ONLY
from candidscan.pages.http.api import (
    analyses,
    cards,
    exports,
    finding,
    jobs,
    outlines,
    reports,
    stow,
    studies,
)
from candidscan.pages.http.api.context import PREFIX
from candidscan.pages.http.faults import FAULTS, fault_response
from candidscan.pages.site import Site


def api(site: Site) -> FastAPI:
    app = FastAPI(
        title="CandidScan",
        version=VERSION,
        description=f"Make a token on the Account page. {RESEARCH_ONLY}",
        servers=[{"url": PREFIX}],
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_uncached)],
        docs_url=None,  # both viewers would load their scripts from another host
        redoc_url=None,
    )
    app.state.site = site
    for part in (analyses, jobs, finding, studies, reports, outlines, cards, exports, stow):
        app.include_router(part.router)
    for fault in FAULTS:
        app.add_exception_handler(fault, lambda _request, error: fault_response(error))
    app.add_exception_handler(RequestValidationError, _invalid)
    return app


def _uncached(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


def _invalid(_request: Request, error: Exception) -> Response:
    """Without the input that FastAPI would echo, which can be a whole file, or not valid JSON."""
    assert isinstance(error, RequestValidationError)
    causes = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
    return JSONResponse({"detail": causes}, 422)
