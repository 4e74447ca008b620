"""Which models answer, in a form that can be sent to a worker."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from candidscan.bench.running.jobs import job_key
from candidscan.inference.installed import Installed
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import GATE, TUMOUR, Bundle
from candidscan.models.registry import Registry

_LOADING = threading.Lock()  # `lru_cache` lets threads that arrive together each do the work


@dataclass(frozen=True)
class Serving:
    bundles: Path
    registry: Registry | None
    key: str
    """Changes with any of the models, so that earlier outcomes are not reused."""

    @classmethod
    def of(cls, bundles: Path, registry: Registry | None = None) -> Self:
        cards = [Bundle.open(bundles / name).card for name in (GATE, TUMOUR)]
        key = job_key(cards, _installed(registry) if registry else ())
        return cls(bundles.resolve(), registry, key)

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline of these models, which each process loads once."""
        with _LOADING:
            return _load(self)


@lru_cache(maxsize=1)
def _load(serving: Serving) -> Pipeline:
    if serving.registry is None:
        return Pipeline(serving.bundles)
    installed = Installed(serving.registry)
    added, promoted = installed.by_sequence(), installed.promoted()
    return Pipeline(serving.bundles, lambda: added, lambda: promoted)


def _installed(registry: Registry) -> tuple[Path, ...]:
    return registry.entries() + registry.promoted.entries()
