"""Two app processes on one PostgreSQL database and one scan folder."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import psycopg
import pytest

from candidscan.data.vocabulary import Label
from candidscan.experiments.simulation.replay import simulated_account
from candidscan.pages.http.authentication import GUEST_COOKIE, LOGIN_COOKIE
from candidscan.service.vocabulary import Role
from tests.builders import sample_png
from tests.command_line import run
from tests.received import wait_until
from tests.scripted import Clinic
from tests.server import serve

API = "/api/v1"
FORMULA = '=HYPERLINK("http://127.0.0.1:1")'


@pytest.fixture(scope="module")
def clinic(pipeline, postgres, tmp_path_factory):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        made = Clinic(
            pipeline,
            tmp_path_factory.mktemp("shared"),
            f"{postgres}?options=-csearch_path%3D{name}",
        )
        made.stranger = simulated_account(made.site, "stranger", Role.CLINICIAN)
        yield made
        connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture(scope="module")
def servers(clinic):
    with ExitStack() as stack:
        both = [
            stack.enter_context(
                serve(clinic.home, log_name=name, CANDIDSCAN_DATABASE_URL=clinic.url)
            )
            for name in ("one.log", "two.log")
        ]
        yield both
        assert not any("Traceback" in server.log.read_text() for server in both)


@pytest.fixture
def as_(clinic, servers):
    def client(user, process=0):
        return servers[process].client(clinic.site.logins.new_api_token(user, "test", 1))

    return client


def upload(client, **fields):
    return client.post(f"{API}/analyses", files=[("files", ("a.png", sample_png()))], data=fields)


def test_every_route_against_every_role_and_anothers_scan(clinic, servers, as_):
    stored, given = clinic.upload(Label.GLIOMA), clinic.upload(Label.GLIOMA)
    number, key = clinic.report(stored).id, stored.analysis.models[0].weights_sha256
    decision = {"version": 9, "status": "confirmed", "true_label": None}
    report = {"analysis_id": stored.id, "kind": "other"}
    # By the answer to: another clinician, the owner, a reviewer, an admin.
    routes = {
        ("GET", "/analyses"): (None, "200 200 200 200"),
        ("POST", "/analyses"): (None, "422 422 422 422"),
        ("GET", "/analyses/{analysis_id}"): (None, "404 200 200 200"),
        ("POST", "/analyses/{analysis_id}/confirmation"): (None, "404 422 403 403"),
        ("PATCH", "/analyses/{analysis_id}"): ({"sequence": None}, "404 200 404 404"),
        ("GET", "/analyses/{analysis_id}/outlines"): (None, "404 200 200 200"),
        ("POST", "/analyses/{analysis_id}/outlines"): (None, "422 422 422 422"),
        ("GET", "/cases/{case_id}/study"): (None, "404 200 404 404"),
        ("GET", "/cases/{case_id}/results"): (None, "404 200 404 200"),
        ("POST", "/cases/{case_id}/results"): (None, "403 403 403 422"),
        ("GET", "/cases/{case_id}/study/export/{kind}"): (None, "404 200 404 404"),
        ("GET", "/reports"): (None, "200 200 200 200"),
        ("POST", "/reports"): (report, "404 201 403 403"),
        ("GET", "/reports/{number}"): (None, "404 200 200 200"),
        ("POST", "/reports/{number}/decision"): (decision, "404 403 409 409"),
        ("DELETE", "/reports/{number}"): (None, "404 204 404 404"),
        ("GET", "/cards"): (None, "200 200 200 200"),
        ("GET", "/cards/{key}"): (None, "200 200 200 200"),
        ("GET", "/exports/{table}.csv"): (None, "403 403 403 200"),
        ("GET", "/governance/report.{kind}"): (None, "403 403 403 200"),
        ("GET", "/jobs/{job_id}"): (None, "404 200 404 404"),
        ("DELETE", "/jobs/{job_id}"): (None, "404 409 404 404"),
        ("GET", "/cases"): (None, "422 422 422 422"),
        ("POST", "/cases/search"): (None, "422 422 422 422"),
        ("POST", "/dicomweb/studies"): (None, "415 415 415 415"),
        ("POST", "/dicomweb/studies/{study_uid}"): (None, "415 415 415 415"),
        ("DELETE", "/cases/{case_id}"): (None, "404 204 404 404"),
    }
    described = servers[0].client(None).get(f"{API}/openapi.json").json()["paths"]
    assert set(routes) == {(verb.upper(), path) for path in described for verb in described[path]}

    names = {"analysis_id": stored.id, "number": number, "key": key, "table": "patterns"}
    names |= {"case_id": clinic.upload().case_id, "kind": "json", "study_uid": "1.2"}
    names["job_id"] = upload(owner := as_(clinic.clinician), wait=False).json()["id"]
    wait_until(lambda: owner.get(f"{API}/jobs/{names['job_id']}").json()["state"] == "done")
    withdrawn = {"number": clinic.report().id}
    asked = {
        (verb, API + path.format(**names | (withdrawn if verb == "DELETE" else {}))): each
        for (verb, path), each in routes.items()
    }
    for scan, pixels, answer in (
        (stored, "404 200 200 200", "404 200 200 200"),
        (given, "404 200 200 200", "404 200 404 404"),
    ):
        asked |= {
            ("GET", f"/scans/{scan.id}/{part}"): (None, pixels)
            for part in ("voxels/0/1", "thumbnail.png")
        }
        asked |= {
            ("GET", f"/scans/{scan.id}/{part}"): (None, answer)
            for part in ("outline", "export/json")
        }
    asked["GET", f"{API}/analyses/{given.id}"] = (None, "404 200 404 404")
    clients = [as_(v) for v in (clinic.stranger, clinic.clinician, clinic.reviewer, clinic.admin)]
    for (verb, path), (body, expected) in asked.items():
        assert servers[0].ask(path, verb).status == 401
        assert servers[0].ask(path, verb, Authorization="Bearer made-up").status == 401
        assert servers[0].ask(path, verb, Cookie=f"{GUEST_COOKIE}=a").status == (
            401 if API in path else 404
        )
        answers = (client.request(verb, path, json=body).status_code for client in clients)
        assert " ".join(map(str, answers)) == expected, path
    assert [
        clients[0].get(f"{API}/{kind}").json()["total"] for kind in ("analyses", "reports")
    ] == [0, 0]


def test_what_one_process_stores_the_other_serves_in_pages(clinic, as_):
    owner = simulated_account(clinic.site, "pager", Role.CLINICIAN)
    one, two = as_(owner), as_(owner, 1)
    sent = [upload(one, consent="review", sequence="FLAIR").json()["analyses"][0] for _ in range(3)]
    first = two.get(f"{API}/analyses", params={"limit": 2}).json()
    last = two.get(f"{API}/analyses", params={"limit": 2, "offset": first["next_offset"]}).json()
    assert (first["items"] + last["items"], last["total"], last["next_offset"]) == (sent, 3, None)
    assert (sent[0]["result"]["sequence"], sent[0]["result"]["rows"]) == ("FLAIR", 256)
    assert two.get(f"/scans/{sent[0]['id']}/export/pdf").content.startswith(b"%PDF")
    assert two.get(f"{API}/analyses", params={"limit": 0}).status_code == 422


def test_an_unreadable_upload_names_its_cause(clinic, as_):
    answer = as_(clinic.clinician).post(
        f"{API}/analyses", files=[("files", ("a.png", sample_png()[:500]))]
    )
    assert (answer.status_code, answer.json()["detail"]) == (
        422,
        "a.png: the picture is cut short or damaged",
    )


def test_reviewers_on_different_processes_do_not_overwrite_each_other(clinic, as_):
    path = f"{API}/reports/{clinic.report().id}/decision"
    clients = [as_(clinic.reviewer), as_(clinic.colleague, 1)] * 3
    body = {"version": 0, "status": "confirmed", "true_label": "glioma"}
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda client: client.post(path, json=body).status_code, clients)
        assert sorted(answers) == [200] + [409] * 5


def test_a_comment_is_flagged_and_stays_text_in_a_spreadsheet(clinic, as_):
    claim = {"analysis_id": clinic.upload().id, "kind": "other", "comment": f"{FORMULA} 00482133"}
    sent = as_(clinic.clinician).post(f"{API}/reports", json=claim).json()
    assert "an ID or phone number" in sent["possible_identifiers"]
    table = as_(clinic.admin).get(f"{API}/exports/reports.csv").content.decode("utf-8-sig")
    assert list(csv.DictReader(io.StringIO(table)))[-1]["comment"] == f"'{claim['comment']}"
    assert "downloaded,reports" in as_(clinic.admin).get(f"{API}/exports/audit-log.csv").text


def test_a_report_names_a_diagnosis_and_only_its_owner_withdraws_it(clinic, as_):
    owner, reviewer = as_(clinic.clinician), as_(clinic.reviewer)
    claim = {"analysis_id": clinic.upload().id, "kind": "other", "stated_label": "metastasis"}
    path = f"{API}/reports/{owner.post(f'{API}/reports', json=claim).json()['id']}"
    decision = {"version": 0, "status": "confirmed", "true_label": "abscess"}
    assert reviewer.post(f"{path}/decision", json=decision).status_code == 200
    read = owner.get(path).json()
    assert (read["stated_label"], read["true_label"]) == ("metastasis", "abscess")
    assert [each.delete(path).status_code for each in (reviewer, owner, owner)] == [403, 204, 404]


def test_a_login_cookie_changes_nothing_from_another_site(clinic, servers):
    cookie = f"{LOGIN_COOKIE}={clinic.site.logins.start(clinic.clinician)}"
    path = f"{API}/cases/{clinic.upload().case_id}"
    assert servers[0].ask(path, "DELETE", Cookie=cookie, Origin="http://127.0.0.1:1").status == 403
    assert servers[0].ask(path, "DELETE", Cookie=cookie, Origin=servers[0].url).status == 204


def test_an_upload_past_the_limit_is_refused_unread(clinic, servers):
    token = clinic.site.logins.new_api_token(clinic.clinician, "test", 1)
    headers = {"Authorization": f"Bearer {token}", "Content_Length": str(3 * 2**30)}
    assert servers[0].ask(f"{API}/analyses", "POST", **headers).status == 413


def test_a_backup_of_the_live_app_restores_to_a_working_one(clinic, as_, tmp_path, monkeypatch):
    client, file = as_(clinic.clinician), tmp_path / "backup.zip"
    before = upload(client).json()["analyses"][0]
    monkeypatch.setenv("CANDIDSCAN_HOME", str(clinic.home))
    monkeypatch.setenv("CANDIDSCAN_DATABASE_URL", clinic.url)
    with ThreadPoolExecutor(1) as pool:
        backing_up = pool.submit(run, "backup", file)
        while not backing_up.done():
            (meanwhile,) = upload(client).json()["analyses"]
            assert client.delete(f"{API}/cases/{meanwhile['case_id']}").status_code == 204
    assert backing_up.result().exit_code == 0

    monkeypatch.setenv("CANDIDSCAN_HOME", str(home := tmp_path / "restored"))
    monkeypatch.delenv("CANDIDSCAN_DATABASE_URL")
    assert [run("restore", file).exit_code for _ in range(2)] == [0, 1]
    with serve(home) as restored:
        again = restored.client(client.headers["Authorization"].split()[1])
        listed = again.get(f"{API}/analyses").json()["items"]
        assert before in listed
        assert {again.get(f"/scans/{each['id']}/voxels/0/1").status_code for each in listed} == {
            200
        }


def test_a_report_is_about_a_case_and_may_name_a_series_or_an_earlier_result(clinic, as_):
    first, owner = clinic.study("glioma", "none"), as_(clinic.clinician)
    clinic.redo(clinic.site.results.series_of(first)[1], "none", child=True)

    def send(client=owner, **fields):
        return client.post(f"{API}/reports", json={"kind": "other"} | fields)

    whole, again = (send(case_id=first.case_id).json() for _ in range(2))
    assert (whole, whole["names_series"]) == (again, False)
    assert whole["result_id"] == clinic.site.results.served(first.case_id).id != first.id
    reviewer = as_(clinic.reviewer)
    assert reviewer.get(f"{API}/reports/{whole['id']}").json()["case_id"] == first.case_id
    assert reviewer.get(f"{API}/analyses/{whole['analysis_id']}").status_code == 200
    earlier = send(case_id=first.case_id, result_id=first.id, lesion=1).json()
    series = send(analysis_id=first.analysis_ids[1]).json()
    assert (earlier["result_id"], earlier["lesion"]) == (first.id, 1)
    assert (series["result_id"], series["names_series"]) == (first.id, True)
    refused = (
        send(),
        send(case_id=first.case_id, result_id="unknown"),
        send(case_id=first.case_id, analysis_id=first.analysis_ids[1]),
        send(reviewer, case_id=first.case_id),
    )
    assert [each.status_code for each in refused] == [422, 422, 422, 404]
