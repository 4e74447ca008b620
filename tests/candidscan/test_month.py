import base64
import hashlib
import io
import json
import os
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from pydicom import dcmread

from candidscan.experiments.benchmark import orthanc, postgres
from candidscan.experiments.benchmark.month import checks, planted
from candidscan.experiments.benchmark.month.figures import Figures
from candidscan.experiments.benchmark.month.studies import Studies
from candidscan.experiments.benchmark.month.usage import OURS
from candidscan.experiments.simulation.ledger import Totals
from tests.command_line import run

NAME = planted.WORD.title()


def kinds_in(folder, content, name="file"):
    (folder / name).write_bytes(content)
    return planted.search([folder]).get(folder / name, set())


@pytest.mark.parametrize(
    "content",
    [
        f"patient {NAME.lower()}^x".encode(),
        NAME.encode("utf-16"),
        NAME.encode().hex().upper().encode(),
        *(base64.b64encode(pickle.dumps("x" * before + NAME)) for before in range(3)),
        bytes(planted.CHUNK_BYTES - 4) + NAME.encode(),
    ],
    ids=["lower case", "UTF-16", "hex", "base64 0", "base64 1", "base64 2", "across two reads"],
)
def test_the_search_finds_a_name_however_it_was_stored(tmp_path, content):
    assert kinds_in(tmp_path, content) == {"text"}


def test_the_search_finds_dates_and_file_names_but_no_digits_of_a_fraction(tmp_path):
    assert kinds_in(tmp_path, b"", f"{planted.planted_uid(3)}.dcm") == {"UID"}
    assert kinds_in(tmp_path, f"0.5{planted.BORN:%Y%m%d}".encode()) == set()
    assert kinds_in(tmp_path, f"born {planted.BORN:%Y%m%d}".encode()) == {"date"}
    assert kinds_in(tmp_path, f"{planted.STUDIED}T12:00".encode()) == {"date"}


def test_studies_share_no_pixels_or_uids_and_change_scanner_half_way(corpus):
    studies = Studies(corpus, count=4, matrix_px=128)
    images = [dcmread(io.BytesIO(file)) for study in range(4) for file in studies.files(study)]
    assert len({hashlib.sha256(each.PixelData).digest() for each in images}) == 200
    assert len({each.SOPInstanceUID for each in images}) == 200
    assert [each.ManufacturerModelName for each in images] == ["Signa HDxt"] * 100 + ["Skyra"] * 100


def test_a_doubled_analysis_result_or_a_blind_search_fails_its_check(tmp_path):
    for scan in "ab":
        (tmp_path / "scans" / scan).mkdir(parents=True)
        (tmp_path / "scans" / scan / "voxels.npy").touch()
    report = {"studies": {"received": 1, "analysed": 1}}
    assert checks.check_counts(1, Totals(1, 1, 2, 2, 50), report, tmp_path).passed
    doubled = checks.check_counts(1, Totals(1, 1, 3, 2, 50), report, tmp_path)
    assert (doubled.passed, "analyses 3 instead of 2" in doubled.seen) == (False, True)

    twice = pd.DataFrame({"outcome": ["analysed"], "results": ["DOC OT SEG SEG SR"]})
    assert checks.check_results(twice, 0, silent=False).passed is False
    assert checks.check_results(twice, 0, silent=True).passed is False
    assert checks.check_drift(1000, {"drift": {"shifts": [{"measure": "sex"}]}}).passed is False
    assert checks.check_identifiers({}, [set(planted.NEEDLES), set()]).passed is False
    assert checks.check_identifiers({tmp_path: {"UID"}}, [set(planted.NEEDLES)]).passed is False


@pytest.mark.parametrize(
    ("seconds_a_study", "mb_a_study", "passed"),
    [
        (12, 0, [True, True, True]),
        (13, 0.2, [False, True, False]),
        (3, 1.1, [True, False, False]),
    ],
)
def test_the_targets_follow_from_the_tables(seconds_a_study, mb_a_study, passed):
    number = pd.Series(range(1, 1001))
    seconds = number * seconds_a_study
    replayed = pd.DataFrame({"ended_s": seconds, "to_answer_s": 5.0, "to_delivery_s": None})
    use = dict.fromkeys(("memory_mb", "summed_rss_mb"), 1000 + mb_a_study * number)
    use |= {"cpu_seconds": number, "processes": 3}
    figures = Figures.of(replayed, pd.DataFrame({"seconds": seconds, "group": OURS} | use))
    assert [check.passed for check in checks.check_targets(figures)] == passed


def test_results_never_go_into_a_folder_that_holds_something(corpus, tmp_path):
    (tmp_path / "summary.json").write_text("earlier")
    refused = run("benchmark", "--month", "--corpus", corpus, "--out", tmp_path)
    assert (refused.exit_code, "is not empty" in refused.stderr) == (1, True)


@pytest.mark.skipif(not orthanc.INSTALLED, reason=orthanc.NOT_INSTALLED)
@pytest.mark.skipif(not postgres.PG_CTL, reason=postgres.NOT_INSTALLED)
def test_a_short_month_passes_and_leaves_the_users_site_alone(corpus, tmp_path):
    own, out = tmp_path / "own", tmp_path / "results"
    command = [sys.executable, "-m", "candidscan", "benchmark", "--month", "--json"]
    ended = subprocess.run(
        [*command, "--studies=2", "--matrix=256", f"--corpus={corpus}", f"--out={out}"],
        env=os.environ | {"CANDIDSCAN_HOME": str(own), "CANDIDSCAN_KEY_FILE": str(own / "key")},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    summary = json.loads(ended.stdout)
    passed = [check["passed"] for check in summary["checks"]]
    assert passed == [True, True, None, True, None, True, None]
    assert summary == json.loads((out / "summary.json").read_text())
    assert summary["database"]["site_locks"] == summary["database"]["deadlocks"] == 0
    assert summary["database"]["narrow_locks"] > 2 * 50
    assert pd.read_csv(out / "studies.csv").to_delivery_s.notna().sum() == 2
    assert not own.exists()
