import gc
import hashlib
import os
import sys
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
from hypothesis import settings

from candidscan.inference.networks.runtime import Network
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import SHIPPED
from candidscan.settings import Settings
from tests.system import is_listed, is_system_test

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_ignore_collect(collection_path, config):
    only_unit = config.getoption("markexpr") == "unit"
    return True if only_unit and is_listed(collection_path) else None


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker("system" if is_system_test(item) else "unit")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all the imported libraries


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    """Models that the developer has added must not answer in tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANDIDSCAN_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _remembering_gate():
    """The shipped gate is the dearest step of an analysis, and tests show it the same slices."""
    answers = {}

    class Remembering(Network):
        def __call__(self, image, *outputs):
            key = hashlib.sha256(image.tobytes()).digest(), outputs
            if key not in answers:
                answers[key] = super().__call__(image, *outputs)
            return [each.copy() for each in answers[key]]

    def load(weights):
        return (Remembering if weights.is_relative_to(SHIPPED) else Network)(weights)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("candidscan.inference.gate.model.Network", load)
        yield


@pytest.fixture(autouse=True)
def _own_main_module(monkeypatch):
    """AppTest leaves its script as the main module, which a later child process would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("CANDIDSCAN_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CANDIDSCAN_CORPUS does not name the imaging corpus")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tumour_zip(corpus):
    return corpus / "dicom" / "tumour-pgbm001-t1post.zip"


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline(Settings().bundles)


@pytest.fixture(scope="session")
def postgres():
    if not (url := os.environ.get("CANDIDSCAN_TEST_POSTGRES_URL")):
        pytest.skip("no PostgreSQL server: run the tests through `python -m tests.postgres`")
    return url


@pytest.fixture
def new_postgres_url(postgres):
    """Each call gives an empty schema, which is quicker to make than a database."""
    schemas = []
    with psycopg.connect(postgres, autocommit=True) as connection:

        def make():
            schemas.append(f"test_{uuid4().hex}")
            connection.execute(f"CREATE SCHEMA {schemas[-1]}")
            return f"{postgres}?options=-csearch_path%3D{schemas[-1]}"

        yield make
        for schema in schemas:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/home/candidscan.db"
    return request.getfixturevalue("new_postgres_url")()
