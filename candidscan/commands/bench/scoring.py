"""`candidscan predict`, `evaluate` and `stress`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from candidscan.commands.options import (
    Manifest,
    Manifests,
    Model,
    OutFolder,
    Scheduler,
    failures_named,
    finish,
    for_workers,
    keep_inputs,
    workers_at,
)
from candidscan.data.errors import OptionError
from candidscan.data.limits import COARSEST_MM
from candidscan.settings import Settings
from candidscan.terminal import print_lines, tell

app = typer.Typer()


def _tolerance(value: float) -> float:
    if not 0 <= value <= COARSEST_MM:
        raise typer.BadParameter(f"give 0 to {COARSEST_MM:g} mm")
    return value


@app.command()
@failures_named()
def predict(
    manifest: Manifest,
    out: Annotated[
        Path,
        Option(file_okay=False, help="A folder for predictions.csv and masks. A rerun resumes."),
    ],
    scheduler: Scheduler = None,
    model: Model = None,
) -> None:
    """Run every row of a manifest through the same pipeline as an upload."""
    from candidscan.bench.running.predictions import PREDICTIONS_FILE, write_predictions
    from candidscan.data.tables.manifest import read_manifest

    keep_inputs(out / PREDICTIONS_FILE, manifest)
    cases = read_manifest(for_workers(manifest, scheduler))
    with workers_at(scheduler) as workers:
        errors = write_predictions(cases, Settings().serving(model), out, workers)
    finish(out / PREDICTIONS_FILE, errors)


@app.command()
@failures_named()
def evaluate(
    manifest: Annotated[
        Path, Argument(help="A table with case_id and the reference, or a folder of masks.")
    ],
    predictions: Annotated[
        Path, Argument(help="Any model's table with case_id, or a folder of masks.")
    ],
    out: OutFolder,
    nsd_mm: Annotated[float, Option(callback=_tolerance, help="NSD's tolerance.")] = 2.0,
    against: Annotated[
        Path | None, Option(help="Another model's predictions, for a paired comparison.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(help="A further manifest column to group by. May be repeated.")
    ] = None,
    cross: Annotated[int, Option(min=1, max=3, help="Intersect up to this many factors.")] = 2,
    negative: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="A further label that means no tumour. May be repeated."),
    ] = None,
    region: Annotated[
        list[str] | None,
        Option(metavar="NAME=1,4", help="Labels to score as one, or brats. May be repeated."),
    ] = None,
    smallest_lesion_mm3: Annotated[
        float | None, Option(min=0, help="Count no lesion of this volume or less, true or false.")
    ] = None,
    lesion_rules: Annotated[
        Literal["glioma", "meningioma", "metastasis"],
        Option(
            help="BraTS 2023's rules for lesion-wise scores. Those for metastases dilate by 1, "
            "and count reference lesions over 2 mm³ and every false part."
        ),
    ] = "glioma",
    lesion_dilation: Annotated[
        int | None, Option(min=0, help="In voxels, instead of that of --lesion-rules.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Score any model's predictions, overall and by subgroup. A rerun resumes."""
    from candidscan.bench.scoring.evaluate import Options, evaluate
    from candidscan.bench.scoring.evaluation_report.results import (
        EVERY_FILE,
        HTML_FILE,
        governance_lines,
    )
    from candidscan.bench.scoring.metrics import BY_KEY

    for written in EVERY_FILE:
        keep_inputs(out / written, manifest, predictions, against or predictions)
    try:
        options = Options(
            nsd_mm=nsd_mm,
            by=tuple(by or ()),
            cross=cross,
            negative=tuple(negative or ()),
            regions=tuple(region or ()),
            smallest_lesion_mm3=smallest_lesion_mm3,
            lesion_dilation=lesion_dilation,
            lesion_rules=lesion_rules,
        )
    except OptionError as error:
        raise typer.BadParameter(str(error)) from error
    manifest, predictions = (for_workers(each, scheduler) for each in (manifest, predictions))
    against = against and for_workers(against, scheduler)
    with workers_at(scheduler) as workers:
        scored = evaluate(
            manifest, predictions, options, against=against, workers=workers, journal=out
        )
    scored.save(out)
    report = scored.report
    tell("How the tables were read:")
    for sentence in report.reading + report.notes:
        tell(f"- {sentence}")
    if lines := governance_lines(report):
        print_lines(*lines)
    if left_out := [BY_KEY[key].name for key in report.by_case.left_out if key in BY_KEY]:
        tell(f"Left out, as the report explains: {'; '.join(left_out)}")
    finish(out / HTML_FILE, report.problems)


@app.command()
@failures_named()
def stress(
    manifests: Manifests,
    out: OutFolder,
    slices: Annotated[int, Option(min=1, help="Use up to this many rows.")] = 120,
    scheduler: Scheduler = None,
) -> None:
    """Draw accuracy, Dice and the input check's response against rising damage. A rerun resumes."""
    from candidscan.bench.running.stress import choose_slices, run_stress
    from candidscan.bench.stored_results import FIGURE_FILE
    from candidscan.data.tables.manifest import read_manifests

    cases = read_manifests(for_workers(each, scheduler) for each in manifests)
    chosen = choose_slices(cases, slices)
    tell(f"Using {len(chosen)} of {len(cases)} rows: labelled ones of unseen patients.")
    with workers_at(scheduler) as workers:
        run_stress(chosen, Settings().serving(), out, workers)
    finish(out / FIGURE_FILE)
