import numpy as np
import pytest
from sqlalchemy import select
from sqlmodel import SQLModel

from candidscan.data.vocabulary import Label
from candidscan.review.reports.subjects import Marks, Point
from candidscan.service.errors import SiteError
from candidscan.service.storage import backup
from candidscan.service.storage.backup import back_up, restore
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from tests.builders import open_site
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
