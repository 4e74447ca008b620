"""Nothing acknowledged is lost, nothing is half stored, and the message says what to do."""

import resource
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import timedelta

import httpx2
import pytest
from sqlalchemy import event

from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Label
from candidscan.models.bundle import SHIPPED
from candidscan.pages.http.faults import DISK_FULL, FAULTS, NO_DATABASE, fault_words
from candidscan.review.reports.queue import Filters
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.storage import erasure
from candidscan.service.storage.tables import now
from tests import postgres
from tests.builders import GUEST, dicom_files, head_volume, open_site, sample_png
from tests.command_line import json_lines, run
from tests.pages.driving import expect_text
from tests.scripted import Clinic
from tests.server import serve
from tests.service.released import released_home

DIE_AT = """
import os, sys, sqlalchemy as sa
from candidscan.service.storage.database import Database
def die(_connection, _cursor, statement, *_):
    if "CREATE TABLE leftover" in statement:
        os._exit(9)
sa.event.listen(sa.Engine, "after_cursor_execute", die)
Database(sys.argv[1])
"""


def token_of(clinic):
    return clinic.site.logins.new_api_token(clinic.clinician, "test", 1)


def send_report(client, stored):
    return client.post("/api/v1/reports", json={"analysis_id": stored.id, "kind": "other"})


@pytest.fixture(scope="module")
def clinic(pipeline, tmp_path_factory):
    return Clinic(pipeline, tmp_path_factory.mktemp("clinic"))


@pytest.fixture(scope="module")
def server(clinic):
    with serve(clinic.home, workers=0) as running:
        yield running


def test_a_damaged_scan_is_named_and_can_still_be_deleted(clinic, server, visit):
    client, stored = server.client(token_of(clinic)), clinic.upload(Label.GLIOMA)
    for path in (clinic.home / "scans" / stored.scan_id).iterdir():
        path.write_bytes(path.read_bytes()[:60])
    for part in ("voxels/0/1", "outline", "thumbnail.png", "export/pdf"):
        assert "Upload it again" in client.get(f"/scans/{stored.id}/{part}").json()["detail"]
    page = visit(f"{server.url}/?case={stored.case_id}", clinic.site.logins.start(clinic.clinician))
    expect_text(page, "missing or damaged. Upload it again")
    assert client.delete(f"/api/v1/cases/{stored.case_id}").status_code == 204


def test_a_server_killed_while_storing_reports_keeps_each_one_it_acknowledged(clinic, server):
    uploads, acknowledged = [clinic.upload() for _ in range(40)], []
    client = server.client(token_of(clinic))

    def send(share):
        with suppress(httpx2.TransportError):
            for stored in share:
                acknowledged.append(send_report(client, stored).json()["id"])
                if len(acknowledged) >= 12:
                    server.process.kill()

    senders = [threading.Thread(target=send, args=(uploads[n::4],)) for n in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, senders))
    site = open_site(clinic.model, clinic.home)
    stored = set(site.queue.listed(clinic.admin, Filters()).id)
    assert 12 <= len(acknowledged) <= len(stored) < 40
    assert set(acknowledged) <= stored
    assert len(site.audit_log.search(clinic.admin, "reported")) == len(stored)


def test_a_kill_during_a_migration_leaves_the_released_database(pipeline, tmp_path, monkeypatch):
    url = f"sqlite:///{released_home(tmp_path)}/candidscan.db"
    assert subprocess.call([sys.executable, "-c", DIE_AT, url]) == 9
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))
    assert "revision 0001, to become" in run("doctor").stdout
    assert open_site(pipeline, tmp_path).cases.count(GUEST, "follow-up") == 1


def test_an_upload_cut_off_by_a_crash_is_never_shown_and_later_removed(
    pipeline, tmp_path, monkeypatch
):
    clinic = Clinic(pipeline, tmp_path)
    intake = Intake(clinic.site.analyses, GUEST, arriving=True)
    intake.add(clinic.scan())
    monkeypatch.setattr("candidscan.service.intake.analyses._store", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        intake.add(clinic.scan())
    clinic.site.tidy()
    assert (clinic.site.cases.count(GUEST, ""), len(list(tmp_path.glob("scans/*")))) == (0, 2)
    monkeypatch.setattr(erasure, "now", lambda: now() + timedelta(hours=7))
    clinic.site.tidy()
    assert list(tmp_path.glob("scans/*")) == []


def test_a_full_disk_stores_nothing_and_says_so(pipeline, tmp_path):
    clinic = Clinic(pipeline, tmp_path)
    site, stored, limits = clinic.site, clinic.upload(), resource.getrlimit(resource.RLIMIT_FSIZE)
    files = [InputFile.from_bytes(*each) for each in dicom_files(head_volume(40)).items()]
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(FAULTS) as scan_error:
            receive(site, Intake(site.analyses, GUEST), files)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    def no_more_pages(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    event.listen(site.database.engine, "checkout", no_more_pages)
    with pytest.raises(FAULTS) as database_error:
        clinic.report(stored, comment="\N{BRAIN}" * 2000)
    assert {fault_words(each.value) for each in (scan_error, database_error)} == {DISK_FULL}
    assert (site.cases.count(GUEST, ""), site.reports.on_case(stored.case_id)) == (0, [])
    clinic.site = open_site(clinic.model, tmp_path)
    assert clinic.report(stored).id == 1


@pytest.mark.skipif(not postgres.PG_CTL, reason="PostgreSQL is not installed")
def test_the_app_outlives_a_crash_of_postgresql(pipeline, tmp_path):
    with postgres.cluster() as database:
        clinic = Clinic(pipeline, tmp_path, database.url)
        first, second = clinic.upload(), clinic.upload()
        with serve(tmp_path, CANDIDSCAN_DATABASE_URL=database.url) as server:
            client = server.client(token_of(clinic))
            assert send_report(client, first).status_code == 201
            database.crash()
            refused = send_report(client, second)
            assert (refused.status_code, refused.json()["detail"]) == (503, NO_DATABASE)
            database.start()
            assert send_report(client, second).status_code == 201
            assert client.get("/api/v1/reports").json()["total"] == 2
            sent = client.post("/api/v1/analyses", files={"files": ("a.png", sample_png())})
            assert sent.status_code == 201


def test_a_damaged_model_stops_commands_with_what_to_do(tmp_path, monkeypatch):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tumour/model.onnx").write_bytes(b"cut")
    (picture := tmp_path / "a.png").write_bytes(sample_png())
    monkeypatch.setenv("CANDIDSCAN_BUNDLES", str(tmp_path))
    analysed, examined = run("analyze", picture), run("doctor", "--json")
    assert (analysed.exit_code, examined.exit_code) == (1, 1)
    assert "install it again" in analysed.stderr
    assert [line["check"] for line in json_lines(examined) if not line["ok"]] == [
        "provider",
        "bundles",
    ]
