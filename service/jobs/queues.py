"""The queues, which DBOS keeps: it holds each job until it is due, and gives it to a worker.

DBOS's tables are in the site's database, so a job is queued in the transaction that causes it.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from dbos import DBOS, DBOSClient, DBOSConfig, EnqueueOptions
from sqlmodel import Session

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.storage.database import Database, is_database_fault
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import QueueName

APPLICATION, WORKFLOW = "candidscan", "job"
WORKFLOW_VERSION = "1"
"""DBOS gives a job only to workers of its version. Ours names a row, so any release can run it."""
CONNECTIONS = 5
FOR_EVER = 10**9
PRIORITY_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
LAST_PRIORITY = 2**31 - 1


@dataclass
class Limits:
    at_once: int
    """How many jobs of the queue one worker runs at a time."""
    places: int | None = None
    """How many may wait or run at the whole site. None is no limit."""
    polled_every_seconds: float = 0.25


LIMITS = {
    QueueName.SMALL: Limits(3, places=48, polled_every_seconds=0.1),
    QueueName.LARGE: Limits(1, places=16),
    QueueName.HUGE: Limits(1, places=8),
    QueueName.STUDIES: Limits(1),
    QueueName.DELIVERIES: Limits(2),
    QueueName.BACKGROUND: Limits(1, polled_every_seconds=0.5),
    QueueName.SUSPECTS: Limits(1),
}


class Queues:
    """Each turn of a job is one DBOS workflow. Within a queue, the oldest job goes first."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._client: DBOSClient | None = None

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    def connect(self) -> DBOSClient:
        """Make or migrate DBOS's tables at the first call, which must be outside a transaction."""
        if self._client is None:
            schema = self._schema()
            DBOS.migrate(self._url(), schema=schema)
            self._client = DBOSClient(
                system_database_engine=self._database.engine,
                dbos_system_schema=schema,
                application_name=APPLICATION,
                retry_connection_errors=False,
            )
        return self._client

    def enqueue(self, session: Session, job: Job) -> None:
        """Queue the job's present turn for its `due_at`. DBOS ignores a turn that it has."""
        assert self._client, "open the transaction with `Jobs.writing`"
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            workflow_id=_workflow_id(job),
            app_version=WORKFLOW_VERSION,
            queue_name=job.queue,
            priority=_priority(job),
        )
        if job.due_at > now():
            options["delay_seconds"] = _seconds_until_due(job)
        self._client.enqueue_in_transaction(session, options, job.id, job.turn)

    def move_delay(self, job: Job) -> None:
        """Let the job's delay end at its `due_at`, unless that delay has already ended."""
        self.connect().set_workflow_delay(_workflow_id(job), delay_seconds=_seconds_until_due(job))

    @contextmanager
    def consuming(self, worker_id: str, run: Callable[[str, int], None]) -> Iterator[None]:
        """Call `run` with the ID and turn of each job that DBOS gives this process.

        A call that raises for a fault of the database is repeated. The end of the block does not
        wait for the calls that are running.
        """
        DBOS(
            config=DBOSConfig(
                name=APPLICATION,
                system_database_url=self._url(),
                dbos_system_schema=self._schema(),
                sys_db_pool_size=CONNECTIONS,
                application_version=WORKFLOW_VERSION,
                executor_id=worker_id,
                use_listen_notify=False,
                log_level="WARNING",
            )
        )

        @DBOS.step(
            name="run",
            retries_allowed=True,
            should_retry=is_database_fault,
            max_attempts=FOR_EVER,
            backoff_rate=1,
            interval_seconds=5,
        )
        def run_until_recorded(job_id: str, turn: int) -> None:
            run(job_id, turn)

        @DBOS.workflow(name=WORKFLOW)
        def workflow(job_id: str, turn: int) -> None:
            run_until_recorded(job_id, turn)

        DBOS.launch()
        try:
            for name, limits in LIMITS.items():
                DBOS.register_queue(
                    name.value,
                    worker_concurrency=limits.at_once,
                    polling_interval_sec=limits.polled_every_seconds,
                )
            yield
        finally:
            DBOS.destroy(destroy_registry=True)

    def recover(
        self, live_workers: Callable[[], Container[str]], broke_off: Callable[[str, int], None]
    ) -> None:
        """Queue again what dead workers had taken, and delete the workflows that have ended.

        `broke_off` is told the ID and turn of each job for which `run` raised.
        """
        client = self.connect()
        begun = client.list_workflows(status="PENDING", load_input=False, load_output=False)
        live = live_workers()  # read second, or a worker that has just started would seem dead
        lost = [each.workflow_id for each in begun if each.executor_id not in live]
        if lost:
            client.resume_workflows(lost)
        ended = client.list_workflows(
            status=["SUCCESS", "ERROR"], load_input=False, load_output=False
        )
        for each in ended:
            if each.status == "ERROR":
                job_id, _, turn = each.workflow_id.partition("-")
                broke_off(job_id, int(turn))
        if ended:
            client.delete_workflows([each.workflow_id for each in ended])

    def _url(self) -> str:
        return self._database.engine.url.render_as_string(hide_password=False)

    def _schema(self) -> str:
        """On PostgreSQL, the site's own, which needs no further right. SQLite has none."""
        if self._database.is_sqlite:
            return "dbos"
        with self._database.engine.connect() as connection:
            return str(connection.exec_driver_sql("SELECT current_schema()").scalar_one())


def _workflow_id(job: Job) -> str:
    return f"{job.id}-{job.turn}"


def _priority(job: Job) -> int:
    """The second in which the job was made, so that one that is queued again keeps its place.

    DBOS takes the lowest number first. What the server does of its own accord comes last.
    """
    if job.owner_id == OPERATOR.id:
        return LAST_PRIORITY
    return max(1, int((job.created_at - PRIORITY_EPOCH).total_seconds()))


def _seconds_until_due(job: Job) -> float:
    return max(0, (job.due_at - now()).total_seconds())
