import pytest


@pytest.fixture
def database_url(tmp_path):
    """The channels only hand files to the inbox, whose own tests run on both databases."""
    return f"sqlite:///{tmp_path}/home/candidscan.db"
