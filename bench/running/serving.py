"""Which models answer, in a form that can be sent to a worker."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from candidscan.bench.running.jobs import job_key
from candidscan.inference.installed import Installed, pipeline_of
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
    only: Path | None = None
    """The folder of the one model that answers, if it was named."""

    @classmethod
    def of(
        cls, bundles: Path, registry: Registry | None = None, only: Bundle | None = None
    ) -> Self:
        cards = [Bundle.open(bundles / name).card for name in (GATE, TUMOUR)]
        serving = registry.lineup().serving if registry else {}
        own = only.card if only else [(sequence, each.card) for sequence, each in serving.items()]
        folder = only.folder.resolve() if only else None
        return cls(bundles.resolve(), registry, job_key((cards, own)), folder)

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline of these models, which each process loads once."""
        with _LOADING:
            return _load(self)


@lru_cache(maxsize=1)
def _load(serving: Serving) -> Pipeline:
    if serving.only:
        return pipeline_of(serving.bundles, Bundle.open(serving.only))
    if serving.registry is None:
        return Pipeline(serving.bundles)
    installed = Installed(serving.registry)
    added, promoted = installed.by_sequence(), installed.promoted()
    return Pipeline(serving.bundles, lambda: added, lambda: promoted)
