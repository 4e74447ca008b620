import json
import os

import pytest

from tests.builders import files_of, noise, open_site, zip_bytes
from tests.command_line import run
from tests.orthanc import orthanc, upload  # noqa: F401
from tests.received import (
    PLANTED,
    due_jobs,
    new_study,
    received_studies,
    series_of,
    spooled,
    wait_until,
)
from tests.server import Forked

URL = "http://127.0.0.1:1/dicom-web"


def start(tmp_path, *arguments):
    own = {"CANDIDSCAN_HOME": str(tmp_path / "home"), "CANDIDSCAN_DATABASE_URL": ""}
    return Forked(list(map(str, arguments)), tmp_path / "log", os.environ | own)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("receive", "--watch"),
        ("receive --port 11112", "--allow"),
        ("receive --port 11112 --allow LONGER_THAN_SIXTEEN", "ASCII"),
        ("receive --port 11112 --allow PACS --ae-title RÖNTGEN", "ASCII"),
        ("receive --port 11112 --allow PACS --quiet-seconds nan", "86400"),
        ("receive --port 11112 --allow PACS --delete-taken", "--watch"),
        (f"pull {URL}", "--accession"),
        (f"pull {URL} --days 2 --from 2026-03-01", "--days"),
        (f"pull {URL} --from 2026-03-02 --to 2026-03-01", "before"),
        ("pull 127.0.0.1 --days 1", "DICOMweb"),
        ("pull http://me:secret@127.0.0.1:1 --days 1", "password"),
    ],
)
def test_a_wrong_command_line_is_named(line, words):
    result = run(*line.split())
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_watched_folder_feeds_the_site_until_it_is_stopped(pipeline, tmp_path):
    site = open_site(pipeline, tmp_path / "home")
    (drop := tmp_path / "drop").mkdir()
    files = files_of(series_of(new_study(), noise(2, 16, 16)))
    (drop / "Zebulon.zip").write_bytes(zip_bytes(files | {"Zebulon.dcm": files["0"][:-5]}))
    process = start(tmp_path, "receive", "--watch", drop, "--workers", 0, "--quiet-seconds", 0.1)
    try:
        wait_until(lambda: len(spooled(site)) == 2 and due_jobs(site))
    finally:
        process.terminate()
    assert process.wait() == 0
    log = (tmp_path / "log").read_text()
    assert "cut short" in json.loads(log.splitlines()[1])["cause"]
    assert "Zebulon" not in log


def test_pull_analyses_what_it_fetched_before_it_ends(pipeline, tmp_path, orthanc):  # noqa: F811
    upload(orthanc, series_of(study := new_study()))
    wanted = ("--accession", study["AccessionNumber"], "--to", "2.3.2026")
    assert start(tmp_path, "pull", orthanc.dicomweb_url, *wanted, "--json").wait() == 0
    log = (tmp_path / "log").read_text()
    counts = {"found": 1, "fetched": 1, "unchanged": 0, "failed": 0, "waiting": 0}
    assert json.loads(log.splitlines()[-1]) == counts
    assert [word for word in (study["StudyInstanceUID"], *PLANTED.values()) if word in log] == []
    (received,) = received_studies(open_site(pipeline, tmp_path / "home"))
    assert (received.channel, received.outcome) == ("WADO-RS", "analysed")
