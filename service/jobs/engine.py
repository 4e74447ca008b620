"""DBOS, which holds the queues and shares their jobs out among the workers."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

from dbos import DBOS, DBOSConfig, SetEnqueueOptions, SetWorkflowID

from candidscan.service.storage.database import Database, is_database_fault
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import QueueName

SQLITE_FILE = "queue.db"
WORKFLOW_VERSION = "1"
"""DBOS gives a job only to workers of its version. Ours names a row, so any release can run it."""
CONNECTIONS = 5
FOR_EVER = 10**9


@dataclass(frozen=True)
class _Share:
    """What one worker takes from a queue at a time."""

    jobs: int
    of_one_owner: int | None = None
    polled_every_seconds: float = 0.5


SHARES = {
    QueueName.SMALL: _Share(3, of_one_owner=2, polled_every_seconds=0.2),
    # The two take turns in the worker's lane, series by series.
    QueueName.LARGE: _Share(2, of_one_owner=1),
    QueueName.HUGE: _Share(2, of_one_owner=1),
    QueueName.STUDIES: _Share(1, polled_every_seconds=0.2),
    QueueName.DELIVERIES: _Share(2),
    QueueName.SUSPECTS: _Share(1),
}


class Engine:
    """Starts taking jobs at once, and calls `run` with each one's ID and turn. One a process."""

    def __init__(self, database: Database, worker_id: str, run: Callable[[str, int], None]) -> None:
        DBOS(config=_configuration(database, worker_id))
        step = DBOS.step(
            name="run",
            retries_allowed=True,
            should_retry=is_database_fault,
            max_attempts=FOR_EVER,
            backoff_rate=1,
            interval_seconds=5,
        )

        @step
        def run_until_recorded(job_id: str, turn: int) -> None:
            run(job_id, turn)

        @DBOS.workflow(name="job")
        def workflow(job_id: str, turn: int) -> None:
            run_until_recorded(job_id, turn)

        self._workflow = workflow
        DBOS.launch()
        self._queues = {
            line: DBOS.register_queue(
                line.value,
                worker_concurrency=share.jobs,
                partition_worker_concurrency=share.of_one_owner,
                polling_interval_sec=share.polled_every_seconds,
            )
            for line, share in SHARES.items()
        }

    def enqueue(self, job: Job) -> None:
        """A second call for the same turn, from any worker, does nothing."""
        line = QueueName(job.line)
        owner = job.owner_id if SHARES[line].of_one_owner else None
        with SetWorkflowID(f"{job.id}-{job.turn}"), SetEnqueueOptions(queue_partition_key=owner):
            self._queues[line].enqueue(self._workflow, job.id, job.turn)
        DBOS.wake_queue(line.value)

    def recover(
        self, live_workers: Callable[[], Container[str]], broke_off: Callable[[str, int], None]
    ) -> None:
        """Queues again what dead workers had taken, and forgets what has ended.

        `broke_off` is told the ID and turn of each job for which `run` raised.
        """
        begun = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        live = live_workers()  # read second, or a worker that has just started would seem dead
        if lost := [each.workflow_id for each in begun if each.executor_id not in live]:
            DBOS.resume_workflows(lost)
        over = DBOS.list_workflows(status=["SUCCESS", "ERROR"], load_input=False, load_output=False)
        for each in over:
            if each.status == "ERROR":
                job_id, _, turn = each.workflow_id.partition("-")
                broke_off(job_id, int(turn))
        if over:
            DBOS.delete_workflows([each.workflow_id for each in over])

    def stop(self) -> None:
        """Takes no more jobs. It does not wait for those that are running."""
        DBOS.destroy(destroy_registry=True)


def _configuration(database: Database, worker_id: str) -> DBOSConfig:
    """Its tables get an SQLite file of their own, or share the schema, which needs no new right."""
    url, schema = database.engine.url, "dbos"
    if database.is_sqlite:
        url = url.set(database=str(Path(url.database or "").with_name(SQLITE_FILE)))
    else:
        with database.engine.connect() as connection:
            schema = connection.exec_driver_sql("SELECT current_schema()").scalar_one()
    return DBOSConfig(
        name="candidscan",
        system_database_url=url.render_as_string(hide_password=False),
        dbos_system_schema=schema,
        sys_db_pool_size=CONNECTIONS,
        application_version=WORKFLOW_VERSION,
        executor_id=worker_id,
        use_listen_notify=False,
        log_level="WARNING",
    )
