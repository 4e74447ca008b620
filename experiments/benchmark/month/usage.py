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
        thread = threading.Thread(target=keep_sampling, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self._sample()

    @property
    def samples(self) -> pd.DataFrame:
        """`seconds` into the run and `group`, with the columns of `_measured`."""
        return pd.DataFrame(list(self._samples))

    def _sample(self) -> None:
        seconds = time.monotonic() - self._started
        for group, root in self._roots.items():
            with suppress(psutil.NoSuchProcess):  # one has just ended, so the sum would be short
                family = [root, *root.children(recursive=True)]
                self._samples.append({"seconds": seconds, "group": group} | _measured(family))


def _measured(family: list[psutil.Process]) -> dict[str, float]:
    """All of them map the same libraries or buffers, which `memory_mb` counts once."""
    memory = [process.memory_info() for process in family]
    own_bytes = sum(each.rss - each.shared for each in memory)
    return {
        "processes": len(family),
        "memory_mb": (own_bytes + max(each.shared for each in memory)) / 1e6,
        "summed_rss_mb": sum(each.rss for each in memory) / 1e6,
        "cpu_seconds": sum(sum(process.cpu_times()[:4]) for process in family),
    }
