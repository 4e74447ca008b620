"""The review loop is tested on the same sites as the service below it."""

import pytest

from candidscan.service.storage.database import Database
from tests.governed import Ledger
from tests.service.conftest import _quick_hashing, clinic, empty_database, migrated_url, site

__all__ = ["_quick_hashing", "clinic", "empty_database", "migrated_url", "site"]


@pytest.fixture
def ledger(migrated_url):
    database = Database(migrated_url)
    yield Ledger(database)
    database.engine.dispose()
