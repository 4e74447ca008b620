"""Ending a worker that hangs. No thread can be stopped from outside, so the process has to go."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_RUN_SECONDS, LONGEST_STOP_SECONDS = 3600, 15


class Watchdog:
    """Exits the process if one run, or the stop that `stopping` asks for, takes too long."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._deadlines: dict[int, float] = {}
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """One run, in the calling thread."""
        self._deadlines[threading.get_ident()] = time.monotonic() + LONGEST_RUN_SECONDS
        try:
            yield
        finally:
            del self._deadlines[threading.get_ident()]

    def _watch(self) -> None:
        while not self._stopping.wait(1):
            if any(deadline < time.monotonic() for deadline in list(self._deadlines.values())):
                logging.getLogger("candidscan.jobs").error("job hangs")
                os._exit(1)
        time.sleep(LONGEST_STOP_SECONDS)
        os._exit(1)
