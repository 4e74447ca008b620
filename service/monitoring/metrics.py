"""The site's figures for Prometheus. They come from the database, so all processes agree."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import product

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlmodel import Session, col, func, select

from candidscan.service.monitoring.backlog import read_backlog
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Channel, JobKind, JobState, Outcome

PENDING = "pending"
TURNAROUND_WINDOW = timedelta(days=1)
QUANTILES = (0.5, 0.9)


def site_metrics(records: Records) -> list[Metric]:
    """Read all metrics. Raises `Unavailable` or OSError if the database or folder is gone."""
    disk = records.disk_use()
    with records.database.session() as session:
        stored = [*_backlog(session), _studies(session), _last_image(session), _turnaround(session)]
    return [
        _jobs(records),
        *stored,
        gauge("disk_free_bytes", "Free on the disk of the data folder.", disk.free_bytes),
        gauge("database_bytes", "What the tables and indexes take.", disk.database_bytes),
    ]


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"candidscan_{name}", meaning, value)


def _jobs(records: Records) -> Metric:
    meaning = "Jobs that are open, or that ended in the last 7 days."
    family = GaugeMetricFamily("candidscan_jobs", meaning, labels=["kind", "state"])
    counts = Counter(records.jobs.counts())
    for labels in product(JobKind, JobState):  # zeros too, or an alert would see no series
        family.add_metric(labels, counts[labels])
    return family


def _backlog(session: Session) -> Iterator[Metric]:
    backlog = read_backlog(session)
    due, spooled = backlog.due, backlog.spooled
    yield gauge("workers", "Workers that are alive.", backlog.workers)
    yield gauge("due_jobs", "Jobs that wait for nothing but a worker.", due.jobs)
    yield gauge("oldest_due_job_seconds", "The longest wait for a worker.", due.oldest_seconds)
    yield gauge("spooled_jobs", "Jobs with files in the spool.", spooled.jobs)
    yield gauge("oldest_spooled_job_seconds", "The age of the oldest.", spooled.oldest_seconds)


def _studies(session: Session) -> Metric:
    meaning = "All studies ever received, by what has become of them."
    family = GaugeMetricFamily("candidscan_studies", meaning, labels=["channel", "outcome"])
    by = col(ReceivedStudy.channel), col(ReceivedStudy.outcome)
    rows = session.exec(select(*by, func.count()).group_by(*by))
    counts = Counter({(channel, outcome or PENDING): count for channel, outcome, count in rows})
    for labels in product(Channel, (*Outcome, PENDING)):
        family.add_metric(labels, counts[labels])
    return family


def _last_image(session: Session) -> Metric:
    latest = session.exec(select(func.max(ReceivedStudy.last_image_at))).one()
    meaning = "When a new study's last image came, or 0 if none has."
    return gauge("last_image_timestamp_seconds", meaning, latest.timestamp() if latest else 0)


def _turnaround(session: Session) -> Metric:
    meaning = "From a study's last image to its answer, of those answered in the last 24 hours."
    family = Metric("candidscan_turnaround_seconds", meaning, "summary")
    answered = select(ReceivedStudy.last_image_at, ReceivedStudy.finished_at).where(
        col(ReceivedStudy.outcome).in_((Outcome.ANALYSED, Outcome.REFUSED)),
        col(ReceivedStudy.finished_at) > now() - TURNAROUND_WINDOW,
    )
    seconds = [(end - start).total_seconds() for start, end in session.exec(answered) if end]
    for quantile in QUANTILES:
        value = float(np.quantile(seconds, quantile)) if seconds else np.nan
        family.add_sample(family.name, {"quantile": str(quantile)}, value)
    return family
