"""Writers that name their subjects, on a PostgreSQL database that no other test locks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy import Engine, event
from sqlmodel import select

from candidscan.review.statistics.studies import read_studies
from candidscan.service.intake.receiving import Intake
from candidscan.service.policy import Linking
from candidscan.service.storage.database import WRITER_LOCK
from candidscan.service.storage.review_tables import StudyProfile
from candidscan.service.storage.tables import PatientLink, Setting
from candidscan.service.vocabulary import Consent, Outcome
from tests.builders import open_site, with_result
from tests.received import new_study, received_studies, run_due_jobs, series_of, take, wait_until
from tests.scripted import Clinic

PATIENCE_SECONDS = 120
WAITING = (
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND wait_event = 'advisory'"
)


@pytest.fixture
def url(postgres):
    """Advisory locks span a database's schemas. Its default isolation is one that would not do."""
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        connection.execute(
            f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"
        )
        yield f"{postgres.rpartition('/')[0]}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def clinic(pipeline, tmp_path, url):
    opened = Clinic(pipeline, tmp_path / "home", url)
    yield opened
    opened.site.database.engine.dispose()


@contextmanager
def site_locks():
    """Collects each request for the whole site, by any of this process's connections."""
    requests = []

    def collect(_connection, _cursor, sql, *_):
        if f"pg_advisory_xact_lock({WRITER_LOCK})" in sql:
            requests.append(sql)

    event.listen(Engine, "before_cursor_execute", collect)
    try:
        yield requests
    finally:
        event.remove(Engine, "before_cursor_execute", collect)


def settings_seen(database, *subjects):
    with database.writing(*subjects) as session:
        return set(session.exec(select(Setting.name)))


def is_a_writer_waiting(database):
    with database.engine.connect() as connection:
        return connection.exec_driver_sql(WAITING).scalar_one() > 0


def test_writers_of_different_subjects_overlap(clinic):
    database = clinic.site.database
    with ThreadPoolExecutor() as pool, database.writing("one") as session:
        session.add(Setting(name="mark", value=1))
        session.flush()
        assert "mark" not in pool.submit(settings_seen, database, "two").result(PATIENCE_SECONDS)


@pytest.mark.parametrize(
    ("first", "second"), [(("a", "b"), ("c", "b")), ((), ("a",)), (("a",), ())], ids=str
)
def test_a_writer_waits_for_its_subject_or_the_site_and_then_sees_the_change(clinic, first, second):
    database = clinic.site.database
    with ThreadPoolExecutor() as pool:
        with database.writing(*first) as session:
            seen = pool.submit(settings_seen, database, *second)
            wait_until(lambda: is_a_writer_waiting(database))
            session.add(Setting(name="mark", value=1))
        assert "mark" in seen.result(PATIENCE_SECONDS)


def test_studies_stored_at_once_in_any_order_count_once(clinic):
    writers, scans, rounds = 6, 3, 4
    together = Barrier(writers, timeout=PATIENCE_SECONDS)

    def store(writer):
        for first in range(0, scans * rounds, scans):
            consent = Consent.REVIEW if writer % 2 else Consent.PRIVATE
            intake = Intake(clinic.site.analyses, clinic.clinician, consent=consent)
            for step in range(scans):
                scan = clinic.scan(first + (writer + step) % scans)
                together.wait()
                stored = intake.add(scan)
            together.wait()
            with_result(clinic.site, stored)

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(store, range(writers)))
    twins = clinic.site.database.frame(select(*StudyProfile.__table__.columns)).groupby("study")
    assert twins.size().tolist() == [writers] * rounds
    assert set(twins.audit_draw.nunique()) == {1}
    assert read_studies(clinic.site.database).auditable.tolist() == [True] * rounds


def test_starting_receiving_analysing_and_upkeep_never_lock_the_site(clinic, pipeline):
    with site_locks() as requests:
        clinic.site.links.set_linking(clinic.admin, Linking.PATIENT_ID)
    assert requests

    with site_locks() as requests:
        site = open_site(pipeline, clinic.home, clinic.url)
        take(site, series_of(new_study()))
        run_due_jobs(site)
        site.tidy()
    assert [study.outcome for study in received_studies(site)] == [Outcome.ANALYSED]
    assert len(site.database.frame(select(PatientLink.case_id))) == 1
    assert not requests
    site.database.engine.dispose()
