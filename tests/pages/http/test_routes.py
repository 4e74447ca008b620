import pytest

from candidscan.pages.http.authentication import GUEST_COOKIE
from tests.builders import add_sample, open_site

OWNER = f"{GUEST_COOKIE}=owner"


@pytest.mark.parametrize("cookie", ["", OWNER, "candidscan_login=made-up"])
@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/api/v1/analyses"), ("GET", "/api/v1/reports"), ("GET", "/media/x.png")],
)
def test_the_api_and_media_need_a_login(server, method, path, cookie):
    assert server.ask(path, method, Cookie=cookie).status == 401


@pytest.fixture(scope="module")
def stored(server, pipeline):
    site = open_site(pipeline, server.log.parent)
    return add_sample(site, site.logins.user(login_token=None, guest_token="owner"))


@pytest.mark.parametrize(
    "part",
    ["voxels/0/1", "thumbnail.png", "export/pdf", "export/json", "export/mask", "export/overlay"],
)
def test_a_scan_is_served_to_its_owner_alone(server, stored, part):
    path = f"/scans/{stored.id}/{part}"
    own = server.ask(path, Cookie=OWNER)
    assert (own.status, own.headers["Cache-Control"]) == (200, "no-store")
    assert server.ask(path, Cookie=f"{GUEST_COOKIE}=another").status == 404
    assert server.ask(path).status == 401
    assert server.ask(path, X_Candidscan_Guest="owner").status == 401
    assert server.ask(path, Cookie=OWNER, X_Forwarded_For="127.0.0.2").status == 401
    assert server.ask(path, Cookie=OWNER, Host="scans.example").status == 401


@pytest.mark.parametrize("part", ["voxels/1/1", "outline", "export/dicom", "export/other"])
def test_what_a_scan_does_not_have_is_not_found(server, stored, part):
    assert server.ask(f"/scans/{stored.id}/{part}", Cookie=OWNER).status == 404


def test_a_browser_on_loopback_gets_a_guest_cookie_that_scripts_cannot_read(server):
    cookies = server.ask("/", Accept="text/html").headers.get_all("Set-Cookie")
    (guest,) = [cookie for cookie in cookies if cookie.startswith(GUEST_COOKIE)]
    assert "HttpOnly" in guest
    assert "SameSite=lax" in guest


def test_a_sign_in_form_from_another_site_is_refused(server):
    form = {"body": "name=a&password=b", "Content_Type": "application/x-www-form-urlencoded"}
    assert server.ask("/login", "POST", Origin="http://elsewhere.example", **form).status == 403
    assert server.ask("/login", "POST", Origin=server.url, **form).status == 400
