"""A disk that says it is full, and files that really cannot grow."""

import errno
import resource
import shutil
import tempfile
from contextlib import contextmanager

import pytest
from sqlalchemy import event

from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Label
from candidscan.pages.http.faults import DISK_FULL, fault_words
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.storage.audit_log import SAW_SCAN
from candidscan.service.storage.disk import WORKING_BYTES, has_room
from candidscan.service.storage.encryption import Key
from tests.builders import GUEST, noise, picture_bytes
from tests.command_line import run
from tests.scripted import Clinic


def used_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@contextmanager
def no_file_past(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def clinic(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    return Clinic(pipeline, tmp_path / "home")


@pytest.fixture
def fill_disk(clinic, monkeypatch):
    """From then on, the data folder's disk has only as much free as is deleted there."""
    real = shutil.disk_usage

    def fill():
        full_at = used_bytes(clinic.home)

        def usage(folder):
            if not folder.is_relative_to(clinic.home):
                return real(folder)
            return real(folder)._replace(free=max(0, full_at - used_bytes(clinic.home)))

        monkeypatch.setattr(shutil, "disk_usage", usage)

    return fill


def test_the_reserve_serves_a_deletion_and_never_an_upload(clinic, fill_disk):
    site, stored = clinic.site, clinic.upload()
    site.tidy()
    reserved = used_bytes(clinic.home / ".reserve")
    fill_disk()
    picture = [InputFile.from_bytes("a.png", picture_bytes(noise(24, 24)))]
    with pytest.raises(OSError, match="No space") as refusal:
        receive(site, Intake(site.analyses, GUEST), picture)
    assert fault_words(refusal.value) == DISK_FULL
    assert used_bytes(clinic.home / ".reserve") == reserved == 8 * WORKING_BYTES
    with site.database.writing():
        assert has_room(clinic.home)
    assert site.cases.delete(clinic.clinician, stored.case_id)
    assert reserved / 2 < used_bytes(clinic.home / ".reserve") < reserved


def test_without_a_reserve_the_files_go_before_the_rows(clinic, fill_disk):
    stored, left_at_commit = clinic.upload(), []
    fill_disk()
    folder = clinic.home / "scans" / stored.scan_id
    event.listen(
        clinic.site.database.engine, "commit", lambda _: left_at_commit.append(folder.exists())
    )
    assert clinic.site.cases.delete(clinic.clinician, stored.case_id)
    assert left_at_commit[0] is False


def test_a_look_that_cannot_be_logged_is_allowed_and_logged_later(clinic):
    site, stored = clinic.site, clinic.upload()
    with no_file_past(1):
        for _ in range(2):
            site.audit_log.saw(clinic.reviewer, SAW_SCAN, stored)
        assert site.scans.voxels(stored.scan_id).any()
        assert len(site.audit_log.search(clinic.admin, SAW_SCAN)) == 0
    site.tidy()
    assert list(site.audit_log.search(clinic.admin, SAW_SCAN).actor) == ["reviewer"]


def test_a_scan_that_does_not_fit_leaves_no_file(clinic):
    with no_file_past(300), pytest.raises(OSError, match="too large"):
        clinic.site.scans.add("one", clinic.scan())
    assert list((clinic.home / "scans").iterdir()) == []


def test_a_site_on_a_full_disk_is_backed_up_to_another(clinic, fill_disk, tmp_path, monkeypatch):
    clinic.upload(Label.GLIOMA)
    fill_disk()
    assert run("backup", tmp_path / "first").exit_code == 0
    assert "The disk is full" in run("backup", clinic.home / "beside").stderr
    monkeypatch.setattr(tempfile, "tempdir", str(clinic.home))
    refused = run("backup", tmp_path / "second")
    assert (refused.exit_code, "set TMPDIR" in refused.stderr) == (1, True)


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_backup_that_does_not_fit_says_so_and_leaves_nothing(
    clinic, tmp_path, monkeypatch, encrypted
):
    if encrypted:
        Key.create(tmp_path / "key")
        monkeypatch.setenv("CANDIDSCAN_KEY_FILE", str(tmp_path / "key"))
    (model := clinic.home / "models" / "0001-own").mkdir(parents=True)
    (model / "model.onnx").write_bytes(noise(3_000_000, dtype="u1"))
    (out := tmp_path / "out").mkdir()
    with no_file_past(2_000_000):
        result = run("backup", out / "backup")
    assert (result.exit_code, "The disk is full" in result.stderr) == (1, True), result.stderr
    assert [*out.iterdir(), *clinic.home.glob(".backup-*")] == []


@pytest.mark.parametrize("command", ["serve", "serve --demo", "accounts invite admin", "restore a"])
def test_a_read_only_data_folder_is_named(tmp_path, monkeypatch, command):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path))
    monkeypatch.setattr("candidscan.service.storage.disk.TemporaryFile", read_only)
    result = run(*command.split())
    assert result.exit_code == 1
    assert f"{tmp_path} cannot be written (Read-only file system)" in result.stderr


def test_a_command_names_a_database_that_cannot_grow(clinic):
    with no_file_past(1):
        result = run("accounts", "invite", "admin")
    assert (result.exit_code, result.stderr.startswith("The database")) == (1, True)


@pytest.mark.parametrize("command", ["serve", "doctor"])
def test_a_wrong_setting_is_named(monkeypatch, command):
    monkeypatch.setenv("CANDIDSCAN_OIDC_ADMIT_ALL", "perhaps")
    result = run(command)
    assert (result.exit_code, "CANDIDSCAN_OIDC_ADMIT_ALL: " in result.stderr) == (1, True)
