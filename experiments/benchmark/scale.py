"""The time and memory of `predict` and `evaluate` as the number of cases grows."""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from candidscan.bench.running.predictions import PREDICTIONS_FILE
from candidscan.bench.stored_results import SUMMARY_FILE
from candidscan.data.tables.manifest import Case, read_manifest, write_manifest
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.benchmark.memory import maxrss_mb

IDS = ("case_id", "patient_id", "series_id")


def run_scale_experiment(manifest: Path, sizes: Sequence[int], out: Path) -> None:
    """Every size repeats the same first rows, so that the mix of cases is the same."""
    if sys.platform == "win32":
        raise OSError("The scale study reads its commands' memory, which needs Linux or macOS.")
    base, rows = read_manifest(manifest)[: min(sizes)], []
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            cases, predicted, scored = (Path(scratch) / name for name in ("m.csv", "p", "s"))
            write_manifest(cases, [_copy(base[n % len(base)], n // len(base)) for n in range(size)])
            for command, *arguments in (
                ("predict", cases, "--out", predicted),
                ("evaluate", cases, predicted / PREDICTIONS_FILE, "--out", scored),
            ):
                rows.append({"command": command, "cases": size} | _measure(command, *arguments))
    out.mkdir(parents=True, exist_ok=True)
    write_frame(out / SUMMARY_FILE, pd.DataFrame(rows), decimals=1)


def _copy(case: Case, number: int) -> dict[str, object]:
    return case.cells | {name: f"{case.text(name)}-{number}" for name in IDS if case.text(name)}


def _measure(*arguments: object) -> dict[str, object]:
    """In a process of its own, start-up included."""
    started, words = time.perf_counter(), [sys.executable, "-m", "candidscan", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, words, os.environ), 0)
    if status:
        raise OSError(f"{arguments[0]} failed; its own message is above")
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": maxrss_mb(usage.ru_maxrss),
    }
