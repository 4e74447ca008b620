import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from candidscan.pages.http.single_sign_on import single_sign_on_routes
from candidscan.service.accounts.provider import Provider
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.vocabulary import Role
from candidscan.settings import Settings
from tests.builders import open_site
from tests.command_line import json_lines, run
from tests.identity_provider import identity_provider
from tests.server import serve

ADMITTED, UNKNOWN, FAILED = (303, "/", 200), (403, None, 401), (400, None, 401)
COLLEAGUE = {"email": "a@Clinic.example", "email_verified": True}
GOOGLE = {"iss": "https://accounts.google.com"}


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as running:
        yield running


@pytest.fixture(scope="module")
def server(provider, tmp_path_factory):
    bounds = {
        "CANDIDSCAN_OIDC_ADMIT_ALL": "true",
        "CANDIDSCAN_OIDC_ALLOWED_DOMAINS": "other.example, clinic.example",
    }
    with serve(
        tmp_path_factory.mktemp("home"), workers=0, **provider.settings(), **bounds
    ) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture
def enter(provider, server):
    def sign_in(start="/oidc/start", finishing=None, **claims):
        client = server.client(None)
        back = provider.approve(client.get(start).headers["location"], **claims)
        answer = (client := finishing or client).get(back)
        reports = client.get("/api/v1/reports")
        return answer.status_code, answer.headers.get("location"), reports.status_code

    return sign_in


def test_an_outsider_needs_an_invitation_once(enter, server, pipeline):
    assert enter(sub="reader") == UNKNOWN
    token = open_site(pipeline, server.log.parent).accounts.invite(OPERATOR, Role.REVIEWER)
    assert f"/oidc/start?token={token}" in server.client(None).get(f"/join?token={token}").text
    invited = enter(f"/oidc/start?token={token}", sub="reader")
    assert invited == enter(sub="reader") == (303, "/review", 200)


def test_only_the_allowed_domain_needs_no_invitation(enter):
    assert enter(sub="colleague", **COLLEAGUE) == ADMITTED
    assert enter(sub="anyone", email="a@gmail.example", email_verified=True) == UNKNOWN


def test_a_member_who_no_longer_matches_the_lists_is_refused(enter):
    assert enter(sub="leaver", **COLLEAGUE) == ADMITTED
    assert enter(sub="leaver", email="a@gmail.example", email_verified=True) == UNKNOWN


def test_it_needs_the_browser_that_began_it(enter, server):
    assert enter(finishing=server.client(None), sub="colleague", **COLLEAGUE) == FAILED


@pytest.mark.parametrize(
    "wrong", [{"iss": "another"}, {"aud": "another"}, {"nonce": "a"}, {"exp": 1}]
)
def test_a_token_for_something_else_is_refused(enter, wrong):
    assert enter(sub="colleague", **COLLEAGUE, **wrong) == FAILED


@pytest.mark.parametrize(
    ("bounds", "claims", "admitted"),
    [
        ({"domains": ("@CLINIC.example",)}, COLLEAGUE, True),
        ({"domains": ("clinic.example",)}, COLLEAGUE | {"email_verified": False}, False),
        ({"domains": ("clinic.example",)}, {"email": "a@clinic.example"}, False),
        ({"domains": ("clinic.example",)}, COLLEAGUE | {"email": "a@myclinic.example"}, False),
        ({"domains": ("clinic.example",)}, COLLEAGUE | GOOGLE, False),
        ({"domains": ("clinic.example",)}, GOOGLE | {"hd": "clinic.example"}, True),
        ({"groups": ("radiology",)}, {"groups": ["staff", "radiology"]}, True),
        ({"groups": ("radiology",)}, {"groups": "radiology"}, True),
        ({"groups": ("radiology",)}, {"groups": "not radiology"}, False),
        ({"groups": ("radiology",)}, {}, False),
        ({"tenants": ("AB-12",)}, {"tid": "ab-12"}, True),
        ({"tenants": ("AB-12",)}, {"tid": "cd-34"}, False),
        ({"tenants": ("t",), "groups": ("g",)}, {"tid": "t", "groups": ["g"]}, True),
        ({"tenants": ("t",), "groups": ("g",)}, {"tid": "u", "groups": ["g"]}, False),
    ],
)
def test_each_list_that_is_set_must_match(bounds, claims, admitted):
    assert Provider("issuer", "id", "secret", True, **bounds).admits(claims) is admitted
    assert not Provider("issuer", "id", "secret", False, **bounds).admits(claims)


def test_admitting_all_without_a_bound_stops_the_start(provider, monkeypatch):
    unbounded = {"CANDIDSCAN_OIDC_ADMIT_ALL": "true", "CANDIDSCAN_OIDC_ALLOWED_GROUPS": " , "}
    for name, value in (provider.settings() | unbounded).items():
        monkeypatch.setenv(name, value)
    result = run("serve")
    assert (result.exit_code, "CANDIDSCAN_OIDC_ALLOWED_DOMAINS" in result.stderr) == (1, True)


def test_entras_common_issuer_is_named_with_what_to_set(provider, monkeypatch, tmp_path, pipeline):
    for name, value in provider.settings("/common/v2.0").items():
        monkeypatch.setenv(name, value)
    routes = single_sign_on_routes(open_site(pipeline, tmp_path), Settings().provider())
    answer = TestClient(Starlette(routes=routes)).get("/oidc/start", follow_redirects=False)
    assert (answer.status_code, "TENANT_ID/v2.0" in answer.text) == (400, True)
    (check,) = [line for line in json_lines(run("doctor", "--json")) if line["check"] == "sign-on"]
    assert (check["ok"], "TENANT_ID/v2.0" in check["detail"]) == (False, True)
