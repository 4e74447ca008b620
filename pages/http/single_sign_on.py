"""Signing in through an OpenID Connect provider: the code flow with PKCE, ending in our own login.

`st.login` would do for pages, but its cookie cannot be revoked and the scan routes cannot read it.
"""

import logging
from collections.abc import Mapping
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from httpx2 import HTTPError
from joserfc.errors import JoseError
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from candidscan.pages.http.faults import FAULTS, fault_words
from candidscan.pages.http.sign_in import form_page, signed_in
from candidscan.pages.site import Site
from candidscan.service.accounts.accounts import digest
from candidscan.service.accounts.provider import SHARED_ISSUER, TENANT_PLACEHOLDER, Provider

CALLBACK = "/oidc/callback"
FLOW_SECONDS = 600
FAILED = "Your organization's sign-in did not go through. Try again, or ask an admin."
PROVIDER_ERRORS = (AuthlibBaseError, HTTPError, JoseError, KeyError, ValueError)


def single_sign_on_routes(site: Site, provider: Provider) -> list[Route]:
    """`/oidc/start` and its callback. The provider is first contacted when someone signs in."""
    if provider.is_shared_endpoint:
        logging.getLogger(__name__).error(SHARED_ISSUER)
    client = OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256"},
    )

    def shared_issuer(request: Request) -> Response:
        logging.getLogger(__name__).error(SHARED_ISSUER)
        return form_page(site, request, 400, form="login", error=SHARED_ISSUER)

    def failed(request: Request, error: Exception) -> Response:
        # From 1.10, authlib rejects such metadata itself, and quotes the issuer in its error.
        if TENANT_PLACEHOLDER in str(error):
            return shared_issuer(request)
        logging.getLogger(__name__).warning("Single sign-on failed: %s", type(error).__name__)
        return form_page(site, request, 400, form="login", error=FAILED)

    async def start(request: Request) -> Response:
        request.session["invitation"] = request.query_params.get("token", "")
        try:
            if TENANT_PLACEHOLDER in (await client.load_server_metadata()).get("issuer", ""):
                return shared_issuer(request)
            back = site.url(CALLBACK, own=str(request.base_url))
            response: Response = await client.authorize_redirect(request, back)
        except PROVIDER_ERRORS as error:
            return failed(request, error)
        return response

    async def callback(request: Request) -> Response:
        try:
            claims = (await client.authorize_access_token(request))["userinfo"]
        except PROVIDER_ERRORS as error:
            return failed(request, error)
        return await run_in_threadpool(enter, request, claims)

    def enter(request: Request, claims: Mapping[str, Any]) -> Response:
        name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
        identity = f"{claims['iss']} {claims['sub']}"
        try:
            user = site.accounts.of_identity(
                identity,
                name,
                invitation=request.session.pop("invitation", ""),
                admit=provider.admits(claims),
                is_member=provider.is_member(claims),
            )
            return signed_in(site, user)
        except FAULTS as error:
            return form_page(site, request, 403, form="login", error=fault_words(error))

    # Streamlit's own session key differs between processes, and any of them may get the callback.
    flow = Middleware(
        SessionMiddleware,
        secret_key=digest(f"flow cookie {provider.client_secret}"),
        session_cookie="candidscan_flow",
        max_age=FLOW_SECONDS,
        path="/oidc",
        https_only=site.is_secure,
    )
    return [
        Route("/oidc/start", start, middleware=[flow]),
        Route(CALLBACK, callback, middleware=[flow]),
    ]
