import pytest

from candidscan.service.storage.database import Database
from tests.governed import Ledger


@pytest.fixture
def ledger(migrated_url):
    database = Database(migrated_url)
    yield Ledger(database)
    database.engine.dispose()
