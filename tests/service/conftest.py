"""Every test here runs on SQLite and on PostgreSQL."""

import shutil

import pytest
from argon2 import PasswordHasher, profiles

from candidscan.service.accounts import accounts, logins
from candidscan.service.storage.database import Database, sqlite_file
from tests.builders import open_site
from tests.scripted import Clinic


@pytest.fixture(autouse=True)
def _quick_hashing(monkeypatch):
    for module in (accounts, logins):
        monkeypatch.setattr(module, "HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "candidscan.db"
    Database(f"sqlite:///{file}").engine.dispose()
    return file


@pytest.fixture
def migrated_url(database_url, empty_database):
    """Migrating takes longer than most tests here, so SQLite starts from a copy."""
    if (file := sqlite_file(database_url)) and not file.exists():
        file.parent.mkdir(exist_ok=True)
        shutil.copy(empty_database, file)
    return database_url


@pytest.fixture
def site(pipeline, tmp_path, migrated_url):
    opened = open_site(pipeline, tmp_path / "home", migrated_url)
    yield opened
    opened.database.engine.dispose()


@pytest.fixture
def clinic(pipeline, tmp_path, migrated_url):
    opened = Clinic(pipeline, tmp_path / "home", migrated_url)
    yield opened
    opened.site.database.engine.dispose()
