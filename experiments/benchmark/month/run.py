"""The run from start to end: start the servers, replay, save, check."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
import psycopg

from candidscan.experiments.benchmark.month import checks, database_load
from candidscan.experiments.benchmark.month.checks import Check
from candidscan.experiments.benchmark.month.database_load import DatabaseLoad
from candidscan.experiments.benchmark.month.figures import (
    Figures,
    write_chart,
    write_summary,
    write_tables,
)
from candidscan.experiments.benchmark.month.planted import search
from candidscan.experiments.benchmark.month.replay import Replay, Replayed
from candidscan.experiments.benchmark.month.site import CALLED_AE, ThrowawaySite
from candidscan.experiments.benchmark.month.studies import Studies
from candidscan.experiments.benchmark.month.usage import ORTHANC, OURS, POSTGRES, Usage
from candidscan.experiments.benchmark.orthanc import Orthanc, running_orthanc
from candidscan.experiments.benchmark.postgres import Cluster, running_cluster
from candidscan.inference.parallel import CORES
from candidscan.terminal import print_json, print_lines, tell

TOLD_EVERY = 10
SPARE_BYTES = 2e9
REPORT_FOLDER = "report"


@dataclass(frozen=True)
class Plan:
    studies: int
    matrix_px: int
    in_flight: int
    silent: bool


def run_month(corpus: Path, plan: Plan, out: Path, *, as_json: bool) -> bool:
    """Whether no check failed. What was measured is in `out` even if it raises."""
    studies = Studies(corpus, plan.studies, plan.matrix_px)
    _prepare(out, studies)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the servers would stay
    tell("Starting PostgreSQL, Orthanc and the receiver.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="candidscan-")))
        cluster = stack.enter_context(running_cluster(**database_load.SETTINGS))
        orthanc = stack.enter_context(running_orthanc(folder / "orthanc", [CALLED_AE]))
        site = ThrowawaySite(folder / "site", cluster.url)
        stack.callback(site.database.engine.dispose)
        site.set_up(None if plan.silent else orthanc.dicom_url)
        run = _Run(plan, studies, cluster, orthanc, site, out)
        figures, load = run.replay()
        tell("Making the report, and searching for the planted identifiers.")
        checked = [*run.checks(), *checks.check_targets(figures)]
        summary = run.summary | {"database": asdict(load), "checks": list(map(asdict, checked))}
    write_summary(out, summary)
    print_json(summary) if as_json else print_lines(*figures.lines(), *map(str, checked))
    return all(check.passed is not False for check in checked)


def _prepare(out: Path, studies: Studies) -> None:
    if out.exists() and any(out.iterdir()):
        raise OSError(f"{out} is not empty. Give a new folder for the results.")
    # Each study is kept as scans, and again as held images.
    temporary, needed = tempfile.gettempdir(), 2 * studies.pixel_bytes + SPARE_BYTES
    if shutil.disk_usage(temporary).free < needed:
        raise OSError(f"This needs {needed / 1e9:.0f} GB free in {temporary}. TMPDIR moves it.")
    out.mkdir(parents=True, exist_ok=True)


@dataclass
class _Run:
    plan: Plan
    studies: Studies
    cluster: Cluster
    orthanc: Orthanc
    site: ThrowawaySite
    out: Path

    def __post_init__(self) -> None:
        self._replayed: list[Replayed] = []
        self.summary: dict[str, object] = {"plan": asdict(self.plan), "cores": CORES}

    @property
    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self._replayed))

    def replay(self) -> tuple[Figures, DatabaseLoad]:
        assert self.orthanc.process
        roots = {POSTGRES: self.cluster.process_id, ORTHANC: self.orthanc.process.pid}
        replay = Replay(self.studies, self.orthanc, self.site)
        with self.site.receiving() as node:
            usage, before = Usage({OURS: node.pid} | roots), DatabaseLoad.read(self.cluster.url)
            try:
                with usage.sampling(), replay.running(self.plan.in_flight) as ended:
                    for study in ended:
                        self._replayed.append(study)
                        if len(self._replayed) % TOLD_EVERY == 0:
                            self._tell_progress(usage.samples)
            finally:
                self._save(usage.samples)
            load = DatabaseLoad.read(self.cluster.url).since(before)
        return Figures.of(self._table, usage.samples), load

    def _tell_progress(self, samples: pd.DataFrame) -> None:
        write_tables(self.out, self._table, samples)
        done, seconds = len(self._replayed), self._replayed[-1].ended_s
        memory_mb = samples.memory_mb[samples.group == OURS].iloc[-1]
        tell(
            f"{done:,} of {self.plan.studies:,} studies, {3600 * done / seconds:,.0f} an hour, "
            f"{memory_mb:,.0f} MB; {(self.plan.studies - done) * seconds / done / 60:.0f} min left"
        )

    def _save(self, samples: pd.DataFrame) -> None:
        """Also after an interruption. The summary gains its checks only at the very end."""
        shutil.copy(self.site.log, self.out)
        if self._replayed:
            self.summary |= asdict(Figures.of(self._table, samples))
            write_tables(self.out, self._table, samples)
            write_summary(self.out, self.summary)
            write_chart(self.out, self._table, samples)
            tell(f"The results of {len(self._replayed):,} studies are in {self.out}")

    def checks(self) -> Iterator[Check]:
        site, count = self.site, self.plan.studies
        report = site.report(self.out / REPORT_FOLDER)
        yield checks.check_counts(count, site.ledger.totals(), report, site.home)
        strays = self.orthanc.ask("GET", "/statistics")["CountInstances"]
        yield checks.check_results(self._table, strays, silent=self.plan.silent)
        yield checks.check_drift(count, report)
        self.cluster.dump(site.folder / "dump.sql")
        found = search([site.folder, self.cluster.folder, self.out / REPORT_FOLDER])
        yield checks.check_identifiers(found, list(self._controls()))

    def _controls(self) -> Iterator[set[str]]:
        """One image is left where a leak would lie: in the spool, and in the database."""
        image, home = next(self.studies.files(0)), self.site.home
        left = home / "spool" / "control"
        left.write_bytes(image)
        yield search([left.parent]).get(left, set())
        with closing(psycopg.connect(self.cluster.url, autocommit=True)) as connection:
            connection.execute("CREATE TABLE control (image bytea)")
            connection.execute("INSERT INTO control VALUES (%s)", [image])
        dump = home / "control.sql"
        self.cluster.dump(dump)
        yield search([dump]).get(dump, set())
