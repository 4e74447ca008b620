"""What every stage of one training run shares."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.data.tables.manifest import Case
from candidscan.models.bundle import WEIGHTS_FILE


@dataclass(frozen=True)
class Run:
    corpus: Path
    work: Path
    out: Path
    seed: int
    """The input check's. The tumour model's is in its configuration."""
    track: Track

    def cases(self, split: Split, sources: Iterable[str]) -> list[Case]:
        return cases_in(split, read_sources(self.corpus, sources))

    def work_file(self, name: str) -> Path:
        self.work.mkdir(parents=True, exist_ok=True)
        return self.work / f"seed{self.seed}-{name}"

    def weights_file(self, bundle: str) -> Path:
        (self.out / bundle).mkdir(parents=True, exist_ok=True)
        return self.out / bundle / WEIGHTS_FILE
