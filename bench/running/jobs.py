"""Running many independent jobs, here or on a cluster, so that a stopped run goes on."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from candidscan.data.readers.files import files_under
from candidscan.inference.parallel import in_parallel
from candidscan.inference.product import VERSION

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Runner = Callable[[Callable[[Any], Any], Mapping[str, Any]], Iterator[tuple[str, Any]]]
"""Calls a function on each job, and yields its key and outcome in any order."""
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Wraps a loop in a progress bar, given its title and length."""


def run_here(function: Callable[[Any], Any], jobs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((key, function(job)) for key, job in jobs.items())


def run_overlapped(
    function: Callable[[Any], Any], jobs: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Run jobs two at a time, so that one's reading and writing overlap the other's networks."""
    return zip(jobs, in_parallel(function, list(jobs.values()), threads=2), strict=True)


def untracked(items: Iterable[Any], _title: str, _total: int) -> Iterable[Any]:
    return items


def job_key(settings: object, files: Iterable[Path] = ()) -> str:
    """Return a key that changes with the settings, any of the files, and the product's version."""
    stamps = [file.stamp for path in files for file in files_under(path)]
    return hashlib.sha256(repr((VERSION, settings, stamps)).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Workers:
    runner: Runner = run_here
    track: Track = untracked

    def run(
        self,
        title: str,
        function: Callable[[Job], Outcome],
        jobs: Mapping[str, Job],
        folder: Path | None,
        *,
        reusable: Callable[[Outcome], bool] = lambda _outcome: True,
    ) -> list[Outcome]:
        """The outcomes, which must be JSON, in the order of the jobs.

        Each is written to the folder's journal as it arrives, and is not computed again. Without a
        folder, nothing is written.
        """
        if folder is None:
            outcomes = dict(self.track(self.runner(function, jobs), title, len(jobs)))
            return [outcomes[key] for key in jobs]
        folder.mkdir(parents=True, exist_ok=True)
        journal = folder / f".journal.{title.lower()}.jsonl"
        done = {key: each for key, each in _entries(journal) if key in jobs and reusable(each)}
        # Entries of other jobs go now, since this run may overwrite the files that they name.
        kept = journal.with_suffix(".partial")
        with kept.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in done.items())
        kept.replace(journal)
        if left := {key: job for key, job in jobs.items() if key not in done}:
            title += f" ({len(done):,} done earlier)" if done else ""
            with journal.open("a", encoding="utf-8") as file:
                for key, outcome in self.track(self.runner(function, left), title, len(left)):
                    print(json.dumps((key, outcome)), file=file, flush=True)
                    done[key] = outcome
        return [done[key] for key in jobs]


def _entries(journal: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError), journal.open(encoding="utf-8") as file:
        for line in file:
            with suppress(json.JSONDecodeError):  # a kill can cut the last line short
                yield json.loads(line)
