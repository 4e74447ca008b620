"""`worker`, which adds capacity to a site."""

import gc
import logging
import os
import signal
import sys
import threading
from typing import Annotated

import typer
from typer import Option

from candidscan.commands.options import failures_named
from candidscan.settings import Settings

app = typer.Typer()


@app.command()
@failures_named()
def worker(
    count: Annotated[int, Option(min=1, max=64, help="How many worker processes to run.")] = 1,
    child: Annotated[str | None, Option(hidden=True)] = None,
    after: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Analyse the site's queued uploads and studies, until it is stopped."""
    from candidscan.service.jobs.supervision import supervised_workers

    stopping = stop_signal()
    if child:
        _work_as_child(child, after, stopping)
    settings = Settings()
    settings.key()  # a wrong setting is named once, not by every restart of a worker
    settings.open_database().engine.dispose()
    settings.start_logging()
    with supervised_workers(count):
        words = "Working for the site in %s. Ctrl+C stops it."
        logging.getLogger("candidscan.jobs").info(words, settings.data_folder)
        stopping.wait()


def stop_signal() -> threading.Event:
    """Return an event that is set by Ctrl+C, or by a service manager's SIGTERM."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def _work_as_child(worker_id: str, after: str | None, stopping: threading.Event) -> None:
    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    from candidscan.data.process import silence_libraries
    from candidscan.service.jobs.worker import exit_now, work

    silence_libraries()
    settings = Settings()
    settings.start_logging()
    records = settings.records()
    gc.freeze()
    if not stopping.is_set():
        work(records, worker_id, stopping, after=after)
    exit_now(0)  # its jobs are queued again, so their threads need not end
