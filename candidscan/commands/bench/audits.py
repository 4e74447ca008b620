"""`candidscan audit`: checks on data rather than on a model."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from candidscan.bench.choices import Consensus, Wanted
from candidscan.commands.options import (
    Manifests,
    OutFile,
    OutFolder,
    Scheduler,
    failures_named,
    finish,
    for_workers,
    keep_inputs,
    workers_at,
)
from candidscan.terminal import tell, track

app = typer.Typer(help="Find duplicates, or describe a test set.", no_args_is_help=True)


def _share(what: str) -> Any:
    def check(value: float) -> float:
        if not 0.001 <= value < 1:
            raise typer.BadParameter("give a number from 0.001 to under 1")
        return value

    return Option(callback=check, help=what)


@app.command()
@failures_named()
def duplicates(manifests: Manifests, out: OutFile) -> None:
    """Find slices and volumes that were re-encoded, resized, flipped, cropped or re-windowed."""
    from candidscan.bench.datasets.checks.duplicates import COLUMNS, find_duplicates
    from candidscan.data.tables.manifest import read_manifests
    from candidscan.data.tables.spreadsheet import write_table

    keep_inputs(out, *manifests)
    cases = read_manifests(manifests)
    out.parent.mkdir(parents=True, exist_ok=True)
    pairs, errors = find_duplicates(cases, track=track)
    write_table(out, COLUMNS, (pair.cells for pair in pairs))
    across = sum(pair.first.patient_id != pair.second.patient_id for pair in pairs)
    tell(f"{len(pairs):,} pairs among {len(cases):,} cases; {across:,} join two patient IDs.")
    finish(out, errors)


@app.command()
@failures_named()
def dataset(
    manifests: Manifests,
    out: OutFolder,
    target: Annotated[
        Path | None, Option(help="The target population: a CSV of factor, group and share.")
    ] = None,
    readers: Annotated[
        Path | None, Option(help="A CSV of reader, years_of_experience and, if known, role.")
    ] = None,
    consensus: Annotated[
        Consensus, Option(case_sensitive=False, help="How readers' outlines are merged.")
    ] = Consensus.MAJORITY,
    disputed_is_uncertain: Annotated[
        bool, Option("--disputed-is-uncertain", help="Leave what readers dispute out of scores.")
    ] = False,
    negative: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="A label that means no tumour. May be repeated."),
    ] = None,
    half_width: Annotated[float, _share("Of the wanted 95% interval.")] = Wanted.half_width,
    sensitivity: Annotated[float, _share("The expected sensitivity.")] = Wanted.sensitivity,
    auc: Annotated[float, _share("The expected AUC.")] = Wanted.auc,
    dice_sd: Annotated[float, _share("Dice's expected standard deviation.")] = Wanted.dice_sd,
    scheduler: Scheduler = None,
) -> None:
    """Write a test set's datasheet: make-up, quality, readers' agreement and sample size."""
    from candidscan.bench.datasets.checks.agreement import read_readers
    from candidscan.bench.datasets.checks.datasheet import (
        CASES_FILE,
        CONSENSUS_FILE,
        HTML_FILE,
        DatasheetOptions,
        write_datasheet,
    )
    from candidscan.bench.datasets.checks.population import read_target
    from candidscan.data.tables.manifest import read_manifests

    for written in (CASES_FILE, CONSENSUS_FILE):
        keep_inputs(out / written, *manifests)
    cases = read_manifests(for_workers(path, scheduler) for path in manifests)
    audit = DatasheetOptions(
        read_target(target) if target else {},
        read_readers(readers) if readers else (),
        Wanted(half_width, sensitivity, auc, dice_sd),
        consensus,
        disputed_is_uncertain,
        negative or (),
    )
    with workers_at(scheduler) as workers:
        sheet = write_datasheet(cases, out, audit, workers)
    finish(out / HTML_FILE, sheet.problems)
