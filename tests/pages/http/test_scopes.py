"""Every route of the app, asked with a token of each scope."""

import re

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from candidscan.pages import server
from candidscan.pages.http.api.app import api
from candidscan.pages.http.authentication import LOGIN_COOKIE
from candidscan.pages.http.scan_routes import scan_routes
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.vocabulary import Role, TokenScope
from tests.builders import PASSWORD, make_admin, open_site


@pytest.fixture(scope="module")
def site(pipeline, tmp_path_factory):
    return open_site(pipeline, tmp_path_factory.mktemp("scopes"))


@pytest.fixture(scope="module")
def app(site):
    return Starlette(routes=server.routes(site), middleware=server.middleware(site))


def open_to(site, app, scope):
    """The requests that an admin's token of this scope is not refused."""
    robot = site.accounts.for_token(OPERATOR, "robot", Role.ADMIN)
    token = site.logins.new_api_token(robot, "test", 1, scope)
    client = TestClient(app, headers={"Authorization": f"Bearer {token}"})
    paths = api(site).openapi()["paths"]
    requests = [(method.upper(), f"/api/v1{path}") for path in paths for method in paths[path]]
    requests += [("GET", route.path) for route in scan_routes(site)]
    requests += [("GET", "/metrics"), ("GET", "/media/a"), ("PUT", "/_stcore/upload_file/a/b")]
    asked = [each for each in requests if scope is TokenScope.STORE or each[0] != "GET"]
    return {
        (method, path)
        for method, path in asked
        if client.request(method, re.sub("{.*?}", "1", path)).status_code != 403
    }, client


def test_a_store_token_opens_stow_rs_and_nothing_else(site, app):
    stow = "/api/v1/dicomweb/studies"
    assert open_to(site, app, TokenScope.STORE)[0] == {
        ("POST", stow),
        ("POST", stow + "/{study_uid}"),
    }


def test_a_read_token_reads_and_searches_and_changes_nothing(site, app):
    changing, client = open_to(site, app, TokenScope.READ)
    assert changing == {("POST", "/api/v1/cases/search")}
    assert [client.get(path).status_code for path in ("/api/v1/reports", "/metrics")] == [200] * 2


def test_wrong_passwords_from_the_same_address_do_not_lock_the_owners_browser_out(site, app):
    make_admin(site)
    owner, other = (TestClient(app, follow_redirects=False) for _ in range(2))

    def sign_in(browser, password):
        return browser.post("/login", data={"name": "admin", "password": password}).status_code

    assert sign_in(owner, PASSWORD) == 303
    owner.cookies.delete(LOGIN_COOKIE)
    assert owner.get("/api/v1/reports").status_code == 401
    assert [sign_in(other, "a guess") for _ in range(6)] == [400] * 5 + [429]
    assert (sign_in(owner, PASSWORD), sign_in(other, PASSWORD)) == (303, 429)
