"""Plain HTML forms for all that takes a password. Streamlit cannot set cookies."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.templating import Jinja2Templates

from candidscan.pages.http.authentication import LOGIN_COOKIE, from_this_site, identify
from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.site import Site
from candidscan.service.accounts.accounts import SHORTEST_PASSWORD
from candidscan.service.accounts.logins import LOGIN_LIFETIME
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.vocabulary import Role

TEMPLATES = Jinja2Templates(Path(__file__).parents[1] / "assets")
HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "Referrer-Policy": "same-origin"}
LARGEST_FORM_BYTES = 8192
BROWSER_COOKIE, BROWSER_SECONDS = "candidscan_browser_", 365 * 24 * 3600
"""Followed by the start of an account's ID, since people share workstations."""
LANDING = {Role.ADMIN: "/admin", Role.REVIEWER: "/review"}

Fields = Mapping[str, str]
Form = tuple[dict[str, object], Callable[[Fields], User]]
"""What the template is told, and what sending the form does."""
Prepare = Callable[[Site, Request], Form | None]


def sign_in_routes(site: Site) -> list[Route]:
    """`/login`, `/setup`, `/join`, `/reset` and `/password`."""

    async def serve(prepare: Prepare, request: Request) -> Response:
        if request.method != "POST":
            return await run_in_threadpool(_answer, site, request, prepare, None)
        if not from_this_site(site, request):
            return PlainTextResponse("This form was sent from another site.", 403)
        if not 0 < int(request.headers.get("content-length", 0)) <= LARGEST_FORM_BYTES:
            return PlainTextResponse("The form is empty or too large.", 413)
        sent = await request.form(max_files=0)
        fields = defaultdict(str, {key: str(value) for key, value in sent.items()})
        return await run_in_threadpool(_answer, site, request, prepare, fields)

    forms = {"login": _login, "setup": _join, "join": _join, "reset": _reset, "password": _change}
    return [
        Route(f"/{path}", partial(serve, form), methods=["GET", "POST"])
        for path, form in forms.items()
    ]


def signed_in(site: Site, user: User) -> Response:
    """Starts a login, and redirects with its cookie. Raises SiteError if they are disabled."""
    response = RedirectResponse(LANDING.get(user.role, "/"), 303)
    response.set_cookie(
        LOGIN_COOKIE,
        site.logins.start(user),
        max_age=int(LOGIN_LIFETIME.total_seconds()),
        httponly=True,
        secure=site.is_secure,
    )
    response.set_cookie(
        BROWSER_COOKIE + user.id[:8],
        site.logins.browser_proof(user),
        max_age=BROWSER_SECONDS,
        path="/login",
        httponly=True,
        secure=site.is_secure,
    )
    return response


def form_page(site: Site, request: Request, status: int, **values: object) -> Response:
    """Render the sign-in page. `values` go to the template: which `form`, and any `error`."""
    context = {
        "shortest_password": SHORTEST_PASSWORD,
        "has_provider": site.provider is not None,
        "simulated": site.simulated,
    }
    return TEMPLATES.TemplateResponse(request, "sign_in.html", context | values, status, HEADERS)


def _answer(site: Site, request: Request, prepare: Prepare, fields: Fields | None) -> Response:
    shown: dict[str, object] = {"form": "login"}
    try:
        form = prepare(site, request)
        if form is None:
            return form_page(site, request, 410, form="spent")
        shown, send = form
        if fields is None:
            return form_page(site, request, 200, **shown)
        shown = {"name": fields["name"]} | shown
        if shown["form"] != "login" and fields["password"] != fields["again"]:
            raise SiteError("The two passwords differ.")
        return signed_in(site, send(fields))
    except FAULTS as error:
        refused = 429 if isinstance(error, ThrottledError) else 400
        status = refused if isinstance(error, SiteError) else 503
        return form_page(site, request, status, error=fault_words(error), **shown)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _login(site: Site, request: Request) -> Form:
    proofs = [value for name, value in request.cookies.items() if name.startswith(BROWSER_COOKIE)]
    return {"form": "login"}, lambda f: site.logins.prove(
        f["name"], f["password"], _address(request), proofs
    )


def _join(site: Site, request: Request) -> Form | None:
    token = request.query_params.get("token", "")
    role = site.accounts.invited_role(token)
    if role is None:
        return None
    shown = {"form": request.url.path.strip("/"), "role": role, "token": token}
    return dict(shown), lambda f: site.accounts.join(token, f["name"], f["password"])


def _reset(site: Site, request: Request) -> Form | None:
    token = request.query_params.get("token", "")
    name = site.accounts.name_to_reset(token)
    if name is None:
        return None
    return {"form": "reset", "name": name}, lambda f: site.accounts.reset(token, f["password"])


def _change(site: Site, request: Request) -> Form:
    user = identify(site, request.cookies, request.headers)
    if user is None or user.role is Role.GUEST:
        return _login(site, request)

    def change(fields: Fields) -> User:
        proven = site.logins.prove(
            user.name, fields["old"], proofs=[site.logins.browser_proof(user)]
        )
        return site.accounts.change_password(proven, fields["password"])

    return {"form": "password", "name": user.name}, change
