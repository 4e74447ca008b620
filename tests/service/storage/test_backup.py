import re
import shutil
import zipfile

import numpy as np
import pytest
from sqlalchemy import select
from sqlmodel import SQLModel

from candidscan.data.vocabulary import Label
from candidscan.review.reports.subjects import Marks, Point
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.patients.pseudonyms import Pseudonyms
from candidscan.service.storage import backup
from candidscan.service.storage.backup import back_up
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.integrity import check_scans
from candidscan.service.storage.restore import restore
from tests.builders import noise, open_site
from tests.command_line import run
from tests.received import PLANTED, new_study, received_studies, run_due_jobs, series_of, take
from tests.scripted import Clinic


def contents(database):
    tables = [table for table in SQLModel.metadata.sorted_tables if table.name != "event"]
    return {
        t.name: sorted(database.frame(select(t)).to_csv(index=False).splitlines()) for t in tables
    }


@pytest.fixture
def new_home(tmp_path):
    (home := tmp_path / "new").mkdir()
    return home


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_backup_restores_whole_onto_either_database(clinic, new_home, target, request):
    site, file = clinic.site, new_home.parent / "backup.zip"
    clinic.model.embedding = np.ones(384) / 384**0.5
    clinic.set(retention_days=99)
    stored, deleted = clinic.upload(Label.GLIOMA), clinic.upload()
    clinic.confirm(clinic.report(stored, marks=Marks(point=Point(slice=0, x=1, y=2)), comment="ü"))
    clinic.report(deleted)
    site.cases.delete(clinic.clinician, deleted.case_id)
    (added := clinic.home / "models/promoted/0001-tumour").mkdir(parents=True)
    (added / "card.json").write_text("{}")
    assert back_up(site.database, clinic.home, file, None).cases == 1

    url = request.getfixturevalue("new_postgres_url")() if target == "postgresql" else None
    restored = open_site(clinic.model, new_home, url)
    assert restore(file, restored.database, new_home, None).cases == 1
    assert contents(restored.database) == contents(site.database)
    assert np.array_equal(
        restored.analyses.result_of(stored).mask, site.analyses.result_of(stored).mask
    )
    assert (new_home / "models/promoted/0001-tumour/card.json").exists()
    with pytest.raises(SiteError, match="in use"):
        restore(file, restored.database, new_home, None)
    clinic.site = restored
    assert clinic.report().id == 3
    site.database.engine.dispose()


def test_a_case_deleted_during_a_backup_is_left_out(clinic, new_home, monkeypatch):
    _, gone = clinic.upload(), clinic.upload()
    add_scans = backup._add_scans

    def after_a_deletion(*arguments):
        clinic.site.cases.delete(clinic.clinician, gone.case_id)
        return add_scans(*arguments)

    monkeypatch.setattr(backup, "_add_scans", after_a_deletion)
    saved = back_up(clinic.site.database, clinic.home, new_home / "a.zip", None)
    assert (saved.cases, saved.lacking) == (1, [])
    assert [path.name for path in new_home.iterdir()] == ["a.zip"]


def test_with_a_key_no_pixels_are_readable_on_disk_or_in_a_backup(pipeline, tmp_path, new_home):
    key, other = (Key.create(tmp_path / name) for name in ("key", "other"))
    clinic, file = Clinic(pipeline, tmp_path / "home"), tmp_path / "backup"
    earlier = clinic.upload(Label.GLIOMA)
    pixels = np.array(clinic.site.scans.voxels(earlier.scan_id))
    site = clinic.site = open_site(clinic.model, clinic.home, key=Key.read(tmp_path / "key"))
    clinic.upload(Label.GLIOMA)
    plain = list(site.scans.files.plain())
    kinds = sorted(path.stem.partition("-")[0] for path in plain)
    assert kinds == ["outline", "result", "scan", "voxels"]
    assert pixels.tobytes() in clinic.written()
    for path in plain:
        site.scans.files.encrypt(path)
    assert pixels.tobytes() not in clinic.written()
    back_up(site.database, clinic.home, file, key)
    assert b"database.db" not in file.read_bytes()

    database = Database(f"sqlite:///{new_home}/candidscan.db")
    for wrong in (None, other):
        with pytest.raises(SiteError, match="key"):
            open_site(pipeline, clinic.home, key=wrong)
        with pytest.raises(SiteError, match="key"):
            restore(file, database, new_home, wrong)
    restore(file, database, new_home, key)
    result = open_site(pipeline, new_home, key=key).analyses.result_of(earlier)
    assert np.array_equal(result.scan.voxels, pixels)
    assert result.mask.any()


def test_a_cut_backup_changes_nothing(pipeline, tmp_path, new_home):
    clinic, file = Clinic(pipeline, tmp_path / "home"), tmp_path / "backup"
    clinic.upload()
    back_up(clinic.site.database, clinic.home, file, None)
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(SiteError, match="damaged"):
        restore(file, Database(f"sqlite:///{tmp_path}/new.db"), new_home, None)
    assert list(new_home.iterdir()) == []


@pytest.fixture
def busy(pipeline, tmp_path):
    """A site without a key that has both secrets, one study analysed and one that waits."""
    clinic = Clinic(pipeline, tmp_path / "home")
    Pseudonyms.create(clinic.site.scans.files)
    take(clinic.site, series_of(new_study(AccessionNumber="DONE"), noise(2, 24, 24)))
    run_due_jobs(clinic.site)
    take(clinic.site, series_of(new_study(), noise(3, 24, 24)))
    return clinic


def after_its_jobs(clinic, home, key=None):
    """The outcomes that a restored site gives for the two accession numbers of `busy`."""
    site = open_site(clinic.model, home, key=key)
    site.jobs.queue_waiting()
    run_due_jobs(site)
    numbers = ("DONE", PLANTED["AccessionNumber"])
    return [each.outcome for n in numbers for each in site.finder.find(OPERATOR, accession=n)]


def members(file):
    with zipfile.ZipFile(file) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def test_a_backup_holds_waiting_images_and_secrets_only_under_a_key_that_it_lacks(
    busy, tmp_path, monkeypatch
):
    def command(home, *arguments):
        monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / home))
        return run(*arguments)

    secrets = [path.read_bytes() for path in busy.home.glob("scans/*/secret")]
    secrets += [(busy.home / "site.key").read_bytes().strip(), PLANTED["PatientID"].encode()]
    saved = command("home", "backup", file := tmp_path / "backup")
    held = b"".join(members(file).values())
    assert (saved.exit_code, [secret in held for secret in secrets]) == (0, [False] * 4)

    shutil.rmtree(busy.home)
    assert command("same-machine", "restore", file).exit_code == 0
    assert after_its_jobs(busy, tmp_path / "same-machine") == ["analysed"] * 2
    assert (tmp_path / "same-machine/scans/linking/secret").read_bytes() in secrets

    copy = re.search(r"encrypted with (\S+)\.$", saved.stderr, re.MULTILINE)[1]
    kept = shutil.move(copy, tmp_path / "kept.key")
    assert "--site-key" in command("no-key", "restore", file).stderr
    assert after_its_jobs(busy, tmp_path / "no-key") == []
    outcomes = [
        each.outcome for each in received_studies(open_site(busy.model, tmp_path / "no-key"))
    ]
    assert outcomes == ["analysed", "failed"]
    assert command("other-machine", "restore", file, "--site-key", kept).exit_code == 0
    assert after_its_jobs(busy, tmp_path / "other-machine") == ["analysed"] * 2


@pytest.mark.parametrize("step", ["_copy_of", "_add_scans"])
def test_a_study_that_is_analysed_during_a_backup_is_in_it(busy, new_home, monkeypatch, step):
    original = getattr(backup, step)
    monkeypatch.setattr(backup, step, lambda *args: run_due_jobs(busy.site) or original(*args))
    back_up(busy.site.database, busy.home, file := new_home.parent / "backup", None)
    restore(file, Database(f"sqlite:///{new_home}/candidscan.db"), new_home, None)
    assert after_its_jobs(busy, new_home) == ["analysed"] * 2


@pytest.mark.parametrize("backup_is_encrypted", [False, True])
def test_a_keyed_site_restores_plain_scans_encrypted(busy, new_home, backup_is_encrypted):
    key, file = Key.generate(), new_home.parent / "backup"
    back_up(busy.site.database, busy.home, file, key if backup_is_encrypted else None)
    if backup_is_encrypted:
        shutil.rmtree(busy.home)
    database = open_site(busy.model, new_home, key=key).database
    with pytest.raises(SiteError, match="CANDIDSCAN_KEY_FILE"):
        restore(file, database, new_home, None)
    restore(file, database, new_home, key)
    assert {path.suffix for path in new_home.glob("s*/*/*")} == {".age"}
    assert {path.stat().st_mode & 0o077 for path in new_home.glob("spool/**/*")} == {0}
    with pytest.raises(SiteError, match="CANDIDSCAN_KEY_FILE"):
        open_site(busy.model, new_home)
    assert after_its_jobs(busy, new_home, key) == ["analysed"] * 2


def test_voxels_that_changed_inside_a_backup_are_named_and_encrypting_does_not_hide_them(
    busy, new_home
):
    key, file, url = Key.generate(), new_home.parent / "backup", f"sqlite:///{new_home}/new.db"
    back_up(busy.site.database, busy.home, file, None)
    held = members(file)
    with zipfile.ZipFile(file, "w") as zipped:
        for name, content in held.items():
            zipped.writestr(name, content[:-1] + b"\xff" if "voxels" in name else content)
    (changed,) = restore(file, Database(url), new_home, key).changed
    assert "voxels.npy is cut short or damaged" in changed
    assert len(check_scans(url, new_home / "scans", key)[1]) == 1
