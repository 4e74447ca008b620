"""What must hold after a run. Each check says what it saw."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from candidscan.experiments.benchmark.month.figures import Figures
from candidscan.experiments.benchmark.month.planted import NEEDLES
from candidscan.experiments.benchmark.month.studies import DESCRIPTIONS, IMAGES
from candidscan.experiments.benchmark.month.usage import OURS
from candidscan.experiments.simulation.ledger import Totals
from candidscan.service.vocabulary import Outcome

STUDIES_AN_HOUR, MOST_MEMORY_MB, MOST_GROWTH = 300, 2000, 0.05
FEWEST_FOR_A_PACE, FEWEST_FOR_DRIFT = 200, 20
RESULTS: dict[str, str] = {Outcome.ANALYSED: "DOC OT SEG SR", Outcome.REFUSED: "DOC OT"}
FILES_SHOWN = 5


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None
    """None if the run was too short to tell."""
    seen: str

    def __str__(self) -> str:
        word = {True: "passed", False: "FAILED", None: "too few studies to tell"}[self.passed]
        return f"{self.name}: {word} ({self.seen})"


def check_counts(count: int, totals: Totals, report: Mapping[str, Any], home: Path) -> Check:
    """The database, the report and the data folder must each show every study once."""
    series = count * len(DESCRIPTIONS)
    wanted = asdict(Totals(count, count, series, series, count * IMAGES))
    wanted |= {"reported": count, "analysed": count, "stored_scans": series, "spooled": 0}
    seen = asdict(totals) | {
        "reported": report["studies"]["received"],
        "analysed": report["studies"]["analysed"],
        "stored_scans": len(list(home.glob("scans/*/voxels.npy"))),
        "spooled": sum(path.is_file() for path in home.glob("spool/**/*")),
    }
    words = (
        f"{name.replace('_', ' ')} {number:,}"
        + ("" if number == wanted[name] else f" instead of {wanted[name]:,}")
        for name, number in seen.items()
    )
    return Check("Nothing lost or doubled", seen == wanted, ", ".join(words))


def check_results(replayed: pd.DataFrame, strays: int, *, silent: bool) -> Check:
    """`strays` is how many objects Orthanc holds that no study accounts for."""
    right = int((replayed.results == ("" if silent else replayed.outcome.map(RESULTS))).sum())
    name = "Nothing sent" if silent else "Results filed once under their study"
    seen = f"{right:,} of {len(replayed):,} studies, {strays:,} stray objects"
    return Check(name, right == len(replayed) and not strays, seen)


def check_drift(count: int, report: Mapping[str, Any]) -> Check:
    """The change of scanner must be among the report's shifts."""
    measures = [shift["measure"] for shift in report["drift"]["shifts"]]
    passed = "scanner" in measures if count >= FEWEST_FOR_DRIFT else None
    return Check("The report shows the drift", passed, f"shifts: {', '.join(measures) or 'none'}")


def check_identifiers(found: Mapping[Path, set[str]], controls: list[set[str]]) -> Check:
    """`controls` are what the same search found in files that hold every kind."""
    working = sum(kinds == set(NEEDLES) for kinds in controls)
    places = [f"{' and '.join(sorted(kinds))} in {path}" for path, kinds in found.items()]
    seen = [f"in {len(found):,} files", *places[:FILES_SHOWN]]
    seen.append(f"found in {working} of {len(controls)} controls")
    return Check("No planted identifier", not found and working == len(controls), "; ".join(seen))


def check_targets(figures: Figures) -> list[Check]:
    """The first quarter is left out of the growth, since the workers warm up in it."""
    ours, is_long = figures.groups[OURS], figures.studies >= FEWEST_FOR_A_PACE
    second, last = ours.quarters_mb[1], ours.quarters_mb[-1]
    return [
        Check(
            f"At least {STUDIES_AN_HOUR} studies an hour",
            figures.studies_an_hour >= STUDIES_AN_HOUR if is_long else None,
            f"{figures.studies_an_hour:,}",
        ),
        Check(
            f"Memory under {MOST_MEMORY_MB:,} MB",
            ours.peak_mb < MOST_MEMORY_MB,
            f"peak {ours.peak_mb:,} MB",
        ),
        Check(
            "Memory level",
            last <= (1 + MOST_GROWTH) * second if is_long else None,
            f"{second:,} MB in the second quarter, {last:,} MB in the last",
        ),
    ]
