"""Plain HTML forms to sign in and to create the first admin. Streamlit cannot set cookies."""

from pathlib import Path
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.templating import Jinja2Templates

from pages.access import LOGIN_COOKIE
from pages.site import Site
from review.accounts import LOGIN_LIFETIME, SHORTEST_PASSWORD, AccountError

TEMPLATES = Jinja2Templates(Path(__file__).parent / "assets")
HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "Referrer-Policy": "same-origin"}
LARGEST_FORM_BYTES = 8192


def sign_in_routes(site: Site) -> list[Route]:
    async def form(request: Request) -> Response:
        token = request.query_params.get("token", "") if request.url.path == "/setup" else None
        if token is not None and not await run_in_threadpool(site.accounts.is_setup_token, token):
            return _page(request, 410, spent=True)
        if request.method != "POST":
            return _page(request, 200, setup=token is not None)
        if not _from_this_site(site, request):
            return PlainTextResponse("This form was sent from another site.", 403)
        if not 0 < int(request.headers.get("content-length", 0)) <= LARGEST_FORM_BYTES:
            return PlainTextResponse("The form is empty or too large.", 413)
        fields = {key: str(value) for key, value in (await request.form(max_files=0)).items()}
        try:
            return await run_in_threadpool(_enter, site, token, fields)
        except AccountError as error:
            name = fields.get("name", "")
            return _page(request, 400, setup=token is not None, error=str(error), name=name)

    return [Route(path, form, methods=["GET", "POST"]) for path in ("/login", "/setup")]


def _enter(site: Site, setup_token: str | None, fields: dict[str, str]) -> Response:
    name, password = fields.get("name", ""), fields.get("password", "")
    if setup_token is not None:
        if password != fields.get("again"):
            raise AccountError("The two passwords differ.")
        site.accounts.create_admin(setup_token, name, password)
    response = RedirectResponse("/admin", 303)
    response.set_cookie(
        LOGIN_COOKIE,
        site.accounts.sign_in(name, password),
        max_age=int(LOGIN_LIFETIME.total_seconds()),
        httponly=True,
        secure=(site.public_url or "").startswith("https:"),
    )
    return response


def _from_this_site(site: Site, request: Request) -> bool:
    origin = request.headers.get("origin")
    own = {request.url.netloc, urlsplit(site.public_url or str(request.url)).netloc}
    return origin is None or urlsplit(origin).netloc in own


def _page(request: Request, status: int, **values: object) -> Response:
    context = {"shortest_password": SHORTEST_PASSWORD, **values}
    return TEMPLATES.TemplateResponse(request, "sign_in.html", context, status, HEADERS)
