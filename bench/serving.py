"""Which models answer, in a form that can be sent to a worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from bench.jobs import job_key
from inference.added import AddedModels
from inference.pipeline import Pipeline
from models.bundle import GATE, TUMOUR, Bundle
from models.registry import Registry


@dataclass(frozen=True)
class Serving:
    bundles: Path
    registry: Registry | None
    key: str
    """Changes with any of the models, so that earlier outcomes are not reused."""

    @classmethod
    def of(cls, bundles: Path, registry: Registry | None = None) -> Self:
        cards = [Bundle.open(bundles / name).card for name in (GATE, TUMOUR)]
        key = job_key(cards, registry.entries() if registry else ())
        return cls(bundles.resolve(), registry, key)

    @property
    def pipeline(self) -> Pipeline:
        """Loaded once in each process."""
        return _load(self)


@lru_cache(maxsize=1)
def _load(serving: Serving) -> Pipeline:
    added = AddedModels(serving.registry).by_sequence() if serving.registry else {}
    return Pipeline(serving.bundles, lambda: added)
