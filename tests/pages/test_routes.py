import io

import numpy as np
import pytest
from PIL import Image

from pages.access import GUEST_COOKIE
from pages.site import Site
from pages.slices import outline_paths
from tests.builders import add_sample

OWNER = f"{GUEST_COOKIE}=owner"


@pytest.mark.parametrize("cookie", ["", OWNER, "candidscan_login=made-up"])
@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/api/v1/analyses"), ("GET", "/api/v1/reports"), ("GET", "/media/x.png")],
)
def test_the_api_and_media_need_a_login(server, method, path, cookie):
    assert server.ask(path, method, Cookie=cookie).status == 401


def test_a_slice_is_served_to_its_owner_alone(server, pipeline):
    home = server.log.parent
    site = Site.open(
        pipeline, database_url=f"sqlite:///{home}/candidscan.db", scan_folder=home / "scans"
    )
    stored = add_sample(site, site.accounts.visitor(login_token=None, guest_token="owner"))
    path = f"/scans/{stored.id}/0.png"

    assert Image.open(io.BytesIO(server.ask(path, Cookie=OWNER).body)).size == (256, 256)
    assert server.ask(path.replace("0.png", "1.png"), Cookie=OWNER).status == 404
    assert server.ask(path, Cookie=f"{GUEST_COOKIE}=another").status == 404
    assert server.ask(path).status == 401
    assert server.ask(path, X_Candidscan_Guest="owner").status == 401
    assert server.ask(path, Cookie=OWNER, X_Forwarded_For="127.0.0.2").status == 401
    assert server.ask(path, Cookie=OWNER, Host="scans.example").status == 401


def test_a_browser_on_loopback_gets_a_guest_cookie_that_scripts_cannot_read(server):
    cookies = server.ask("/", Accept="text/html").headers.get_all("Set-Cookie")
    (guest,) = [cookie for cookie in cookies if cookie.startswith(GUEST_COOKIE)]
    assert "HttpOnly" in guest
    assert "SameSite=lax" in guest


def test_a_sign_in_form_from_another_site_is_refused(server):
    form = {"body": "name=a&password=b", "Content_Type": "application/x-www-form-urlencoded"}
    assert server.ask("/login", "POST", Origin="http://elsewhere.example", **form).status == 403
    assert server.ask("/login", "POST", Origin=server.url, **form).status == 400


def test_an_outline_runs_along_the_edges_of_its_pixels():
    mask = np.zeros((2, 9, 9), bool)
    mask[1, 3, 5] = True
    ((index, path),) = outline_paths(mask).items()
    assert (index, set(path.strip("MZ").split("L"))) == (1, {"5 3.5", "6 3.5", "5.5 3", "5.5 4"})
