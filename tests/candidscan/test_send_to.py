import pytest
from sqlalchemy import select

from candidscan.commands.sending import SILENT, UNENCRYPTED
from candidscan.service.pacs.sending import delivering
from candidscan.service.storage.review_tables import Event
from candidscan.settings import Settings
from tests.command_line import run
from tests.destinations import storage_node, web_service


@pytest.fixture(autouse=True)
def _own_site(monkeypatch, tmp_path):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))


def test_a_site_is_silent_until_told_and_each_change_is_logged():
    assert run("send-to").stdout.strip() == SILENT
    with storage_node(["pdf", "images"]) as pacs:
        result = run("send-to", pacs.url)
    assert (pacs.seen, "does not take: seg, sr" in result.stderr) == ([], True)
    assert run("send-to").stdout.strip() == f"Results go to {pacs.url}"
    assert run("send-to", "--silent").stdout.strip() == SILENT
    logged = Settings().open_database().frame(select(Event)).to_csv()
    assert f"send_to: None to {pacs.url}" in logged
    assert f"send_to: {pacs.url} to None" in logged


def test_a_destination_that_fails_its_check_changes_nothing():
    with web_service() as pacs:
        pacs.answer = lambda: (401, {}, "")
        result = run("send-to", pacs.url)
    assert (result.exit_code, "refused the credentials" in result.stderr) == (1, True)
    assert run("send-to").stdout.strip() == SILENT


def test_no_check_contacts_nobody_and_warns_of_a_plain_connection(monkeypatch):
    monkeypatch.setattr(delivering, "check_destination", None)
    result = run("send-to", "dicom://PACS@pacs.example", "--no-check")
    assert (result.exit_code, result.stderr.strip()) == (0, UNENCRYPTED)
    assert run("send-to", "dicom://PACS@pacs.example", "--no-check", "--silent").exit_code == 2
