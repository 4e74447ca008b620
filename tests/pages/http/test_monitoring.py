import shutil
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.testclient import TestClient
from streamlit import net_util

from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import SHIPPED
from candidscan.pages import server
from candidscan.pages.http import monitoring
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.storage import disk
from candidscan.service.storage.queue_tables import Worker
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Role
from tests.builders import open_site
from tests.command_line import run

SCRAPER = "the scraper's own token"


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    for limit in ("READY_SECONDS", "SCRAPE_SECONDS"):
        monkeypatch.setattr(monitoring, limit, 60)


@pytest.fixture
def site(pipeline, tmp_path):
    return open_site(pipeline, tmp_path)


def client_of(site, metrics_token=SCRAPER):
    routes = server.routes(site, metrics_token)
    return TestClient(Starlette(routes=routes, middleware=server.middleware(site)))


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def token_of(site, role):
    return site.logins.new_api_token(site.accounts.for_token(OPERATOR, role, role), "test", 1)


def failed(client):
    answer = client.get("/readyz")
    assert answer.json().keys() == {"status", "failed"}
    assert answer.status_code == (503 if answer.json()["failed"] else 200)
    return answer.json()["failed"]


def scrape(client):
    text = client.get("/metrics", headers=bearing(SCRAPER)).raise_for_status().text
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_readyz_names_each_check_that_fails(tmp_path, monkeypatch):
    bundles = shutil.copytree(SHIPPED, tmp_path / "bundles")
    site = open_site(Pipeline(bundles), tmp_path / "home")
    with client_of(site) as client:
        assert failed(client) == ["workers"]
        with site.database.writing() as session:
            session.add(Worker(id="one", seen_at=now().replace(year=2999, day=1)))
        assert failed(client) == []
        (bundles / "gate/model.onnx").write_bytes(b"cut")
        assert failed(client) == ["models"]
        monkeypatch.setattr(disk, "WORKING_BYTES", 2**62)
        assert failed(client) == ["disk", "models"]
        shutil.rmtree(site.scans.files.folder)
        assert "data_folder" in failed(client)


def test_a_database_that_hangs_holds_up_no_answer_and_no_more_threads(site, monkeypatch):
    back, waiting, connect = threading.Event(), [], site.database.engine.raw_connection

    def hang():
        waiting.append(threading.get_ident())
        back.wait()
        return connect()

    for limit in ("READY_SECONDS", "SCRAPE_SECONDS"):
        monkeypatch.setattr(monitoring, limit, 0.1)
    monkeypatch.setattr(site.database.engine, "raw_connection", hang)
    with client_of(site) as client:
        try:
            for _ in range(4):
                assert {"database", "workers"} <= set(failed(client))
                assert scrape(client)["candidscan_site_up",] == 0
            assert len(waiting) <= 3
        finally:
            back.set()
        assert any(failed(client) == ["workers"] for _ in range(200))


def test_metrics_open_to_their_own_token_and_an_admins(site):
    tokens = [SCRAPER, token_of(site, Role.ADMIN), token_of(site, Role.REVIEWER), "wrong", ""]
    with client_of(site) as client, client_of(site, "") as without:
        answers = [client.get("/metrics", headers=bearing(token)) for token in tokens]
        assert [answer.status_code for answer in answers] == [200, 200, 403, 401, 401]
        assert client.get("/api/v1/cards", headers=bearing(SCRAPER)).status_code == 401
        for headers in ({}, bearing(""), bearing(SCRAPER)):
            assert without.get("/metrics", headers=headers).status_code == 401


def test_requests_are_counted_by_route_whatever_is_asked_for(site):
    headers = bearing(token_of(site, Role.CLINICIAN))
    counted = ("candidscan_http_requests_total", "GET", "/api/v1/analyses/{analysis_id}", "404")
    with client_of(site) as client:
        before = scrape(client).get(counted, 0)
        for number in range(3):
            client.get(f"/api/v1/analyses/SECRET{number}?accession=SECRET", headers=headers)
            client.get(f"/api/v1/SECRET{number}", headers=headers)
            client.request("SECRET", f"/SECRET{number}")
        after = scrape(client)
    assert (after[counted] - before, after["candidscan_site_up",]) == (3, 1)
    assert "SECRET" not in str(after)


def test_serve_keeps_streamlit_from_asking_for_the_public_address(monkeypatch):
    monkeypatch.setattr(net_util, "get_external_ip", lambda: "asked")
    monkeypatch.setattr(
        "streamlit.web.cli.main", lambda *_, **__: print(net_util.get_external_ip())
    )
    assert run("serve").stdout == "None\n"
