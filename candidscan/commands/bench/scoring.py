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
    truth: Annotated[
        Path,
        Argument(
            help="The reference: a table with case_id, a folder of masks or of YOLO's labels, or a "
            "NumPy file. With --truth-column, one table that holds the predictions too."
        ),
    ],
    out: OutFolder,
    predictions: Annotated[
        Path | None,
        Argument(
            help="A model's table with case_id, its folder of masks or of YOLO's text files, or a "
            "NumPy file."
        ),
    ] = None,
    truth_column: Annotated[
        str, Option(metavar="NAME", help="The column of the one table that holds the reference.")
    ] = "",
    prediction_column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The column with a model's labels or scores, or several as in 'pred,prob_*'. "
            "Repeat it for each model.",
        ),
    ] = None,
    patient_column: Annotated[
        str, Option(metavar="NAME", help="The reference's column that names the patient.")
    ] = "",
    against: Annotated[
        list[Path] | None,
        Option(help="Another model's predictions, for a paired comparison. May be repeated."),
    ] = None,
    name: Annotated[
        list[str] | None, Option(help="A model's name in the report. Repeat it for each, in order.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option(
            "--class", metavar="NAME", help="The name of class 0. Repeat it for 1, 2 and so on."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            help="The lowest score that counts as a finding. It is 0.5 for a column of scores, and "
            "0 for YOLO's confidence. Choose it on other cases than these."
        ),
    ] = None,
    stacked: Annotated[
        bool, Option("--stacked", help="A 3D array holds a 2D mask for each case, not one volume.")
    ] = False,
    pixel_mm: Annotated[
        float | None, Option(help="The pixel size of masks that state none.")
    ] = None,
    slice_mm: Annotated[
        float | None, Option(help="The distance between the slices of masks that state none.")
    ] = None,
    nsd_mm: Annotated[float, Option(callback=_tolerance, help="NSD's tolerance.")] = 2.0,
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
    """Score one model or several, and write the tables for a paper. A rerun resumes."""
    from candidscan.bench.scoring.evaluate import Options, evaluate
    from candidscan.bench.scoring.evaluation_report.results import (
        EVERY_FILE,
        HTML_FILE,
        model_folder,
        result_lines,
    )
    from candidscan.bench.scoring.inputs.sources import Layout
    from candidscan.bench.scoring.metrics import BY_KEY

    tables = [truth, *filter(None, [predictions]), *(against or ())]
    for written in EVERY_FILE:
        for number in range(len(tables)):
            keep_inputs(out / model_folder(number) / written, *tables)
    reference, *models = (for_workers(each, scheduler) for each in tables)
    try:
        layout = Layout(
            truth_column=truth_column,
            prediction_columns=tuple(prediction_column or ()),
            patient_column=patient_column,
            classes=tuple(classes or ()),
            names=tuple(name or ()),
            threshold=threshold,
            stacked=stacked,
            pixel_mm=pixel_mm,
            slice_mm=slice_mm,
        )
        options = Options(
            nsd_mm=nsd_mm,
            by=tuple(by or ()),
            cross=cross,
            negative=tuple(negative or ()),
            regions=tuple(region or ()),
            smallest_lesion_mm3=smallest_lesion_mm3,
            lesion_dilation=lesion_dilation,
            lesion_rules=lesion_rules,
            layout=layout,
        )
        with workers_at(scheduler) as workers:
            scored = evaluate(reference, models, options, workers=workers, journal=out)
    except OptionError as error:
        raise typer.BadParameter(str(error)) from error
    scored.save(out)
    report = scored.report
    tell("How the tables were read:")
    for sentence in report.reading + report.notes:
        tell(f"- {sentence}")
    if lines := result_lines(report):
        print_lines(*lines)
    if left_out := [BY_KEY[key].name for key in report.by_case.left_out if key in BY_KEY]:
        tell(f"Left out, as the report explains: {'; '.join(left_out)}")
    tell(scored.main_result)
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
