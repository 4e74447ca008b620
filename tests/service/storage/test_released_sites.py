"""Sites that each released commit wrote open whole, with a result for every case."""

import shutil

import numpy as np
import pytest
from sqlalchemy import text

from candidscan.data.vocabulary import Export
from candidscan.inference.exports.kinds import export
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.restore import restore
from candidscan.service.storage.scan_files import ScanFiles
from tests.builders import open_site
from tests.scripted import ScriptedPipeline
from tests.service.released import RELEASED, SITES, released_site, said_by

LAST = "76ec817"
VOXEL_ML = 3 * 3 * 5 / 1000


@pytest.fixture
def opened(pipeline, tmp_path, database_url):
    """Opens the data folder with a model that cannot be run."""
    sites, model = [], ScriptedPipeline(pipeline)
    model.analyze = None

    def open_it(key=None):
        sites.append(open_site(model, tmp_path / "home", database_url, key))
        return sites[-1]

    yield open_it
    for site in sites:
        site.database.engine.dispose()


def unpack(commit, tmp_path, url):
    released_site(SITES[commit], tmp_path / "home", url, RELEASED / f"{commit}.zip")
    return tmp_path / "home" / "scans"


def holds(new, old):
    """Whether every field of `old` is in `new`, which may have gained some."""
    if isinstance(old, dict):
        return all(holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def count(site, table):
    return site.database.frame(text(f"SELECT count(*) AS n FROM {table}")).n[0]


def assert_whole(site, commit):
    cases = said_by(commit)
    assert set(site.results.lacking()) == {case["case_id"] for case in cases.values()}
    site.results.complete()
    assert site.results.lacking() == []
    for name, case in cases.items():
        result = site.results.served(case["case_id"])
        assert (result.cause, result.version) == ("upgrade", 2 if name == "corrected" else 1)
        assert (result.analysis_ids, result.label) == (case["analysis_ids"], case["labels"][0])
        shown = {
            field: value for field, value in case.get("study", {}).items() if field != "error_risk"
        }
        assert holds(result.answer_json, shown), name
        study = site.results.load(result)
        if len(study.series) > 1:
            volumes = result.answer.volumes_ml
            assert [volumes.core, volumes.whole] == case["volumes_ml"]
            assert (study.labels_on(0) == 1).sum() * VOXEL_ML == pytest.approx(volumes.core)
            assert np.count_nonzero(study.labels_on(1)) * VOXEL_ML == pytest.approx(volumes.whole)
    before, after = site.results.of_case(cases["corrected"]["case_id"])
    assert (before.label, after.label) == ("none", "pituitary")
    reports = site.database.frame(text("SELECT status, result_id FROM report ORDER BY id"))
    on_study = site.results.served(cases["study"]["case_id"]).id
    assert reports.to_numpy().tolist() == [["open", on_study], ["confirmed", before.id]]
    kept = [count(site, table) for table in ("report", "read", "imported_diagnosis")]
    assert kept == {"8dd92ba": [2, 0, 0], LAST: [2, 1, 1]}.get(commit, [2, 1, 0])


@pytest.mark.parametrize("commit", SITES)
def test_every_case_gets_a_result_that_agrees_with_what_was_stored(
    opened, tmp_path, database_url, commit
):
    scans = unpack(commit, tmp_path, database_url)
    assert_whole(site := opened(), commit)
    assert check_scans(database_url, scans, None)[1] == []
    result = site.results.served(said_by(commit)["study"]["case_id"])
    (pdf,) = export(Export.PDF, site.results.load(result), site.analyses.cards(), "a case")
    assert pdf.content.startswith(b"%PDF")


@pytest.mark.parametrize("commit", list(SITES)[1:])
def test_a_backup_is_restored_with_a_key_and_its_cases_get_results(
    opened, tmp_path, database_url, commit
):
    key, backup = Key.create(tmp_path / "key"), tmp_path / "backup.age"
    backup.write_bytes(key.encrypt((RELEASED / f"{commit}.zip").read_bytes()))
    (home := tmp_path / "home").mkdir()
    restore(backup, database := Database(database_url), home, key)
    database.engine.dispose()
    files = ScanFiles(home / "scans", key)
    for path in list(files.plain()):
        files.encrypt(path)
    assert_whole(opened(key), commit)
    assert list(files.plain()) == []


@pytest.mark.parametrize("commit", ["8dd92ba", LAST])
def test_a_case_whose_scan_is_lost_keeps_its_finding(opened, tmp_path, database_url, commit):
    scans, cases = unpack(commit, tmp_path, database_url), said_by(commit)
    (outline,) = scans.glob(f"*/outline-{cases['study']['analysis_ids'][0]}.npz")
    outline.write_bytes(outline.read_bytes()[:60])
    shutil.rmtree(next(scans.glob(f"*/outline-{cases['marked']['analysis_ids'][0]}.npz")).parent)
    results = opened().results
    results.complete()
    assert results.lacking() == []
    served = {name: results.served(case["case_id"]) for name, case in cases.items()}
    assert {name for name, each in served.items() if each.lacks_series} == {"study", "marked"}
    for name in ("study", "marked"):
        assert (served[name].finding, served[name].label) == (True, cases[name]["labels"][0])
        assert "missing or damaged" in served[name].answer.warnings[0]
        assert served[name].answer.volumes_ml.whole is None
