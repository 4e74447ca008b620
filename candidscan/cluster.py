"""Jobs on Dask distributed.

A job travels as bytes, which `_call` opens on the worker.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from candidscan.bench.running.jobs import Runner
from candidscan.data.process import silence_libraries
from candidscan.terminal import tell

CONNECT_SECONDS = 10
# Enough to keep every thread busy, and few enough that neither side holds the whole run.
JOBS_AHEAD_PER_THREAD = 4


@contextmanager
def cluster_runner(address: str) -> Iterator[Runner]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address} ({error})") from error
    with client:
        try:
            client.run_on_scheduler(_call, pickle.dumps((bool, 1)))
            client.run(_call, pickle.dumps((bool, 1)))
        except ModuleNotFoundError as error:
            raise OSError("Install CandidScan on the scheduler and on every worker") from error
        if not client.nthreads():
            tell(f"Waiting for a worker to join {address}")
        yield partial(_run, client)


def _run(
    client: Client, function: Callable[[Any], Any], jobs: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    waiting, running = iter(jobs.items()), as_completed(loop=client.loop)
    sent: dict[Future[Any], str] = {}

    def top_up() -> None:
        room = JOBS_AHEAD_PER_THREAD * max(1, sum(client.nthreads().values())) - len(sent)
        for key, job in islice(waiting, max(room, 0)):
            future = client.submit(_call, pickle.dumps((function, job)), pure=False)
            sent[future] = key
            running.add(future)

    top_up()
    for future in running:
        key = sent.pop(future)
        try:
            outcome = future.result()
        except KilledWorker as error:
            raise OSError("One job ended several workers; do they have enough memory?") from error
        except CancelledError as error:
            raise OSError("The scheduler was lost. Run the command again to resume.") from error
        yield key, outcome
        top_up()


def _call(payload: bytes) -> Any:
    silence_libraries()
    function, job = pickle.loads(payload)
    return function(job)
