"""The memory and processor time of groups of processes, over a run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pandas as pd
import psutil

OURS, POSTGRES, ORTHANC = "CandidScan", "PostgreSQL", "Orthanc"
SAMPLE_SECONDS = 1


class Usage:
    """`roots` gives each group's first process. Its descendants count with it."""

    def __init__(self, roots: dict[str, int]) -> None:
        self._roots = {name: psutil.Process(number) for name, number in roots.items()}
        self._samples: list[dict[str, object]] = []
        self._started = time.monotonic()

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """During the block, and at both its ends."""
        stopping = threading.Event()

        def keep_sampling() -> None:
            while not stopping.wait(SAMPLE_SECONDS):
                self._sample()

        self._started = time.monotonic()
        self._sample()
        (thread := threading.Thread(target=keep_sampling, daemon=True)).start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self._sample()

    @property
    def samples(self) -> pd.DataFrame:
        """`seconds` into the run, `group`, `processes`, `memory_mb`, and `cpu_seconds` so far."""
        return pd.DataFrame(list(self._samples))

    def _sample(self) -> None:
        seconds = time.monotonic() - self._started
        for group, root in self._roots.items():
            with suppress(psutil.NoSuchProcess):  # one has just ended, so the sum would be short
                family = [root, *root.children(recursive=True)]
                sample = {
                    "processes": len(family),
                    "memory_mb": sum(_memory_bytes(group, each) for each in family) / 1e6,
                    "cpu_seconds": sum(sum(each.cpu_times()[:4]) for each in family),
                }
                self._samples.append({"seconds": seconds, "group": group} | sample)


def _memory_bytes(group: str, process: psutil.Process) -> int:
    """Resident. PostgreSQL's processes all map its buffers, so each counts only its share."""
    return int(process.memory_full_info().pss if group == POSTGRES else process.memory_info().rss)
