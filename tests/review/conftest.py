"""The review loop is tested on the same sites as the service below it."""

from tests.service.conftest import _quick_hashing, clinic, empty_database, migrated_url, site

__all__ = ["_quick_hashing", "clinic", "empty_database", "migrated_url", "site"]
