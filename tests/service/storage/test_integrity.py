"""`doctor`, `backup` and `restore` on a site that has lost files."""

import shutil

import numpy as np
import pytest

from candidscan.data.vocabulary import Label
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.scans import DamagedScanError
from tests.builders import open_site
from tests.command_line import json_lines, run
from tests.scripted import Clinic
from tests.service.released import released_home


def cut(pattern, keep):
    def damage(folder):
        (path,) = folder.glob(pattern)
        path.write_bytes(path.read_bytes()[:keep])

    return damage


def change_a_voxel(folder):
    (path,) = folder.glob("voxels*")
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


DAMAGES = [
    shutil.rmtree,
    change_a_voxel,
    *(cut(name, keep) for name in ("voxels*", "scan*", "outline*") for keep in (0, 60, -1)),
    *(lambda folder, name=name: next(folder.glob(name)).unlink() for name in ("vox*", "out*")),
]


def scans_check():
    return next(line for line in json_lines(run("doctor", "--json")) if line["check"] == "scans")


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch, pipeline):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("candidscan.settings.Settings.pipeline", lambda _: pipeline)


@pytest.mark.parametrize("encrypted", [False, True])
def test_each_loss_is_named_and_all_the_rest_is_saved(pipeline, tmp_path, monkeypatch, encrypted):
    key = Key.create(tmp_path / "key") if encrypted else None
    monkeypatch.setenv("CANDIDSCAN_KEY_FILE", str(tmp_path / "key") if key else "")
    clinic, file = Clinic(pipeline, tmp_path / "home", key=key), tmp_path / "backup"
    whole, *lost = (clinic.upload(Label.GLIOMA) for _ in range(1 + len(DAMAGES)))
    report = clinic.report(lost[0], comment="kept")
    assert scans_check()["ok"]
    for stored, damage in zip(lost, DAMAGES, strict=True):
        damage(clinic.home / "scans" / stored.scan_id)

    examined, saved = scans_check(), run("backup", file)
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "new"))
    restored = run("restore", file)
    assert (examined["ok"], saved.exit_code, restored.exit_code) == (False, 1, 0)
    for words in (examined["detail"], saved.stderr, restored.stderr):
        named = [clinic.site.cases.code_of(each) in words for each in (whole, *lost)]
        assert named == [False] + [True] * len(lost)

    site = open_site(pipeline, tmp_path / "new", key=key)
    before, after = (each.analyses.result_of(whole) for each in (clinic.site, site))
    assert np.array_equal(before.scan.voxels, after.scan.voxels)
    assert np.array_equal(before.mask, after.mask)
    assert site.reports.numbered(report.id).comment == "kept"
    assert site.scans.voxels(lost[-1].scan_id).any()
    with pytest.raises(DamagedScanError):
        site.analyses.result_of(lost[0])
    assert all(site.cases.delete(clinic.clinician, each.case_id) for each in lost)
    assert scans_check()["ok"]


def test_without_its_scan_folder_a_site_is_still_backed_up(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_DATABASE_URL", clinic.url)
    code = clinic.site.cases.code_of(clinic.upload())
    shutil.rmtree(clinic.home / "scans")
    saved = run("backup", tmp_path / "backup")
    assert (saved.exit_code, (tmp_path / "backup").exists()) == (1, True)
    assert code in saved.stderr
    assert code in scans_check()["detail"]
    assert not (clinic.home / "scans").exists()


def test_scans_without_their_database_are_no_empty_site(pipeline, tmp_path):
    clinic = Clinic(pipeline, tmp_path / "home")
    clinic.upload()
    for path in clinic.home.glob("candidscan.db*"):
        path.unlink()
    assert "database is missing" in scans_check()["detail"]
    assert run("backup", tmp_path / "backup").exit_code == 1


def test_without_the_key_scans_are_copied_and_not_called_damaged(pipeline, tmp_path):
    Clinic(pipeline, tmp_path / "home", key=Key.create(tmp_path / "key")).upload()
    saved = run("backup", tmp_path / "backup")
    assert (saved.exit_code, "unchecked, for want of their key: 2" in saved.stderr) == (0, True)
    assert "CANDIDSCAN_KEY_FILE" in scans_check()["detail"]


def test_a_released_site_is_checked_without_being_migrated(tmp_path):
    url = f"sqlite:///{released_home(tmp_path)}/candidscan.db"
    before = (tmp_path / "candidscan.db").read_bytes()
    shutil.rmtree(lost := next((tmp_path / "scans").iterdir()))
    count, (damage,) = check_scans(url, tmp_path / "scans", None)
    assert (count, damage.series.scan_id) == (2, lost.name)
    assert (tmp_path / "candidscan.db").read_bytes() == before
