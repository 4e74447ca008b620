"""Workers as child processes, so that a study that crashes one takes nothing else with it."""

import logging
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESTART_SECONDS, SLOWEST_RESTART_SECONDS, STEADY_SECONDS = 0.5, 30, 60
STOP_SECONDS = 20
LOOK_SECONDS = 0.2
ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
"""glibc's `malloc_trim` shrinks only the first heap. Any other keeps up to 64 MB that is free."""


@contextmanager
def supervised_workers(count: int) -> Iterator[None]:
    """Keep `count` workers running during the block, for the site that the environment names.

    A worker stops when its standard input closes, so none outlives this process.
    """
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_keep_running, args=(stopping,), daemon=True) for _ in range(count)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def _keep_running(stopping: threading.Event) -> None:
    after: list[str] = []
    pause: float = RESTART_SECONDS
    while not stopping.is_set():
        worker_id, started = uuid.uuid4().hex, time.monotonic()
        code = _run_child(["--child", worker_id, *after], stopping)
        if stopping.is_set():
            return
        logging.getLogger("candidscan.jobs").warning(
            "worker ended", extra={"worker": worker_id, "exit_code": code}
        )
        is_steady = time.monotonic() - started > STEADY_SECONDS
        pause = RESTART_SECONDS if is_steady else min(2 * pause, SLOWEST_RESTART_SECONDS)
        after = ["--after", worker_id]
        stopping.wait(pause)


def _run_child(options: list[str], stopping: threading.Event) -> int:
    # `streamlit run app.py` works in a clone that is not installed, and so must its workers.
    paths = [str(Path(sys.modules["candidscan"].__path__[0]).parent), os.environ.get("PYTHONPATH")]
    environment = ONE_HEAP | os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-P", "-m", "candidscan", "worker", *options]
    # In a session of its own, Ctrl+C reaches it only through this process.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, start_new_session=True
    ) as child:
        while child.poll() is None and not stopping.wait(LOOK_SECONDS):
            pass
        try:
            child.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
    return child.returncode
