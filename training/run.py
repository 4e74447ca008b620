"""What every stage of one training run shares."""

from dataclasses import dataclass
from pathlib import Path

from bench.jobs import Track
from bench.partition import Split
from bench.splits import cases_in, read_sources
from data.manifest import Case
from models.bundle import WEIGHTS_FILE


@dataclass(frozen=True)
class Run:
    corpus: Path
    work: Path
    out: Path
    seed: int
    track: Track

    def cases(self, split: Split) -> list[Case]:
        return cases_in(split, read_sources(self.corpus))

    def work_file(self, name: str) -> Path:
        self.work.mkdir(parents=True, exist_ok=True)
        return self.work / f"seed{self.seed}-{name}"

    def weights_file(self, bundle: str) -> Path:
        (self.out / bundle).mkdir(parents=True, exist_ok=True)
        return self.out / bundle / WEIGHTS_FILE
