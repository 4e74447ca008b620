"""The speed benchmark: uploads and manifests, timed in a throwaway data folder."""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import candidscan.pages.server  # noqa: F401 - so that peak memory includes the web stack
from candidscan.bench.running.jobs import Workers
from candidscan.bench.running.predictions import PREDICTIONS_FILE, write_predictions
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile, files_under
from candidscan.data.sample import built_in_sample
from candidscan.data.tables.manifest import read_manifest
from candidscan.data.tables.table import read_table
from candidscan.experiments.benchmark.memory import peak_mb
from candidscan.experiments.benchmark.sample_uploads import (
    built_in_uploads,
    study_upload,
    volume_upload,
)
from candidscan.experiments.simulation.synthetic import fill_synthetic
from candidscan.pages.site import Site
from candidscan.pages.timing import time_sections
from candidscan.service.accounts.user import User
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.vocabulary import Role
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell, track

ANALYSES, REPORTS = 100_000, 10_000
STUDY_SLICES = (25, 176)
VOLUME_SLICES = (176, 1760)
BASELINE = "import candidscan.training.baseline as b; print(b.forward_pass_ms())"

Run = Callable[[], tuple[int, int]]
"""Does the work once, and gives `Timing`'s two counts of slices."""


@dataclass(frozen=True)
class Timing:
    input: str
    slices: int
    outlined_slices: int
    """Those given to the tumour model; a refused scan skips it."""
    median_s: float
    slowest_s: float
    peak_memory_mb: int
    """Of this process so far."""
    slice_ms: float
    baseline_ms: float | None

    def __str__(self) -> str:
        ratio = (
            f", {self.baseline_ms / self.slice_ms:.1f} times as fast" if self.baseline_ms else ""
        )
        return (
            f"{self.input}: median {self.median_s:.2f} s, slowest {self.slowest_s:.2f} s, "
            f"peak memory {self.peak_memory_mb} MB; the tumour model ran on "
            f"{self.outlined_slices} of {self.slices} slices; {self.slice_ms:.1f} ms a slice"
            f"{ratio if self.slices > 1 else ''}"
        )


def run_benchmark(paths: list[Path], *, large: bool, repeats: int, as_json: bool) -> None:
    baseline_ms = _baseline_ms()
    with tempfile.TemporaryDirectory() as home:
        for name, run in _runs(_site(Path(home)), paths, Path(home), large=large):
            timing = _time(name, run, repeats, baseline_ms)
            print_json(asdict(timing)) if as_json else print_lines(str(timing))


def run_review_benchmark(*, repeats: int, as_json: bool) -> None:
    with tempfile.TemporaryDirectory() as home:
        tell(f"Making {ANALYSES:,} analyses and {REPORTS:,} reports.")
        site = _site(Path(home))
        admin = fill_synthetic(site, analyses=ANALYSES, reports=REPORTS)
        for page, seconds in time_sections(site, admin, repeats):
            median, slowest = round(statistics.median(seconds), 3), round(max(seconds), 3)
            if as_json:
                print_json({"page": page, "median_s": median, "slowest_s": slowest})
            else:
                print_lines(f"{page}: median {median:.2f} s, slowest {slowest:.2f} s")


def _site(home: Path) -> Site:
    return Site(
        Settings().pipeline(), database_url=f"sqlite:///{home}/db", scan_folder=home / "scans"
    )


def _baseline_ms() -> float | None:
    """In a process of its own, so that torch's memory and threads do not burden ours."""
    if importlib.util.find_spec("monai") is None:
        tell("The comparison with MONAI needs the train extra: pip install '.[train]'")
        return None
    printed = subprocess.check_output([sys.executable, "-c", BASELINE], text=True)
    ms = float(printed.split()[-1])
    tell(f"One forward pass of MONAI's FlexibleUNet: {ms:.1f} ms")
    return round(ms, 2)


def _runs(site: Site, paths: list[Path], home: Path, *, large: bool) -> Iterator[tuple[str, Run]]:
    for path in paths:
        if path.suffix.lower() == ".csv":
            yield str(path), partial(_predict, path)
        else:
            yield str(path), partial(_upload, site, files_under(path))
    if not paths:
        for name, files in built_in_uploads().items():
            yield name, partial(_upload, site, files)
        for slices in STUDY_SLICES:
            run = partial(_upload, site, study_upload(slices))
            yield f"study of 4 series of {slices} slices, registration included", run
    if large:
        sample = home / "sample.png"
        sample.write_bytes(built_in_sample().open().read())
        yield "start of analyze to its first result", partial(_start, sample)
        for slices in VOLUME_SLICES:
            yield f"1 mm volume of {slices} slices", partial(_upload, site, volume_upload(slices))


def _time(name: str, run: Run, repeats: int, baseline_ms: float | None) -> Timing:
    slices, outlined = run()  # also warms up
    seconds = []
    for _ in track(range(repeats), "Runs", repeats):
        start = time.perf_counter()
        run()
        seconds.append(round(time.perf_counter() - start, 3))
    median, peak = statistics.median(seconds), peak_mb()
    slice_ms = round(1000 * median / slices, 2)
    return Timing(name, slices, outlined, median, max(seconds), peak, slice_ms, baseline_ms)


def _upload(site: Site, files: list[InputFile]) -> tuple[int, int]:
    steps: list[object] = []
    intake = Intake(site.analyses, User("benchmark", Role.GUEST))
    received = receive(site, intake, files, lambda *step: steps.append(step))
    if received.errors:
        raise received.errors[0]
    return sum(stored.analysis.facts.slices for stored in received.analyses), len(steps)


def _predict(manifest: Path) -> tuple[int, int]:
    """All that `candidscan predict` does after its start. A row counts as a slice."""
    with tempfile.TemporaryDirectory() as out:
        cases = read_manifest(manifest)
        if errors := write_predictions(cases, Settings().serving(), Path(out), Workers()):
            raise UnreadableError(str(manifest), errors[0])
        rows = read_table(Path(out) / PREDICTIONS_FILE, ["case_id"])
    return len(rows), sum(bool(row.text("label")) for row in rows)


def _start(picture: Path) -> tuple[int, int]:
    command = [sys.executable, "-m", "candidscan", "analyze", "--json", str(picture)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if not (process.stdout and process.stdout.readline()):
            raise OSError("analyze gave no result; run candidscan doctor")
        process.kill()  # the result is out, and Python's own ending is no part of it
    return 1, 1
