"""The command line. Commands import what they need, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from candidscan import APP_FOLDER
from candidscan.commands import (
    accounts,
    backups,
    doctor,
    fitting,
    following,
    governance,
    models,
    products,
    receiving,
    reviewing,
    sample,
    sending,
    truth,
    working,
)
from candidscan.commands.bench import (
    audits,
    benchmarking,
    experiments,
    importing,
    metadata,
    scoring,
    splitting,
)
from candidscan.commands.options import AsJson, Model, failures_named
from candidscan.data.limits import COARSEST_MM, FINEST_MM
from candidscan.data.vocabulary import Export, Plane, Sequence
from candidscan.inference.product import VERSION
from candidscan.settings import Settings
from candidscan.terminal import print_lines, tell

app = typer.Typer(
    help="Find and type brain tumours on MRI. For research only; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Paths = Annotated[list[Path], Argument(help="Files, folders or zips.", readable=False)]


def _print_version(wanted: bool) -> None:
    if wanted:
        print_lines(f"candidscan {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _distance(what: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not FINEST_MM <= value <= COARSEST_MM:
            raise typer.BadParameter(f"give {FINEST_MM:g} to {COARSEST_MM:g} mm")
        return value

    return Option(callback=check, help=what)


@app.command()
@failures_named()
def serve(
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[str, Option(help="Any address but loopback turns guests off.")] = "127.0.0.1",
    samples: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of scans to offer.")
    ] = None,
    demo: Annotated[
        bool, Option("--demo", help="Serve a separate site, filled from a simulated replay.")
    ] = False,
    demo_manifest: Annotated[
        list[Path] | None, Option(help="Labelled cases for --demo. May be repeated.")
    ] = None,
) -> None:
    """Start the web app."""
    if demo_manifest and not demo:
        raise typer.BadParameter("it needs --demo", param_hint="--demo-manifest")
    settings = Settings()
    settings.provider()  # a wrong setting is named before the libraries have loaded
    settings.make_data_folder()
    if demo:
        reviewing.switch_to_demo(demo_manifest or [])
    if samples:
        os.environ["CANDIDSCAN_SAMPLES"] = str(samples.resolve())
    from candidscan.pages.launch import run_app

    run_app(APP_FOLDER / "app.py", host=host, port=port)


@app.command()
@failures_named()
def inspect(paths: Paths, as_json: AsJson = False) -> None:
    """Describe each image series: its plane, size, spacing and values."""
    from candidscan.analyzing import inspect_all
    from candidscan.inputs import Inputs

    inputs = Inputs(paths)
    inspect_all(inputs, as_json=as_json)
    if inputs.errors:
        raise typer.Exit(1)


@app.command()
@failures_named()
def analyze(
    paths: Paths,
    as_json: AsJson = False,
    out: Annotated[
        Path | None,
        Option(file_okay=False, help="A folder for exports and summary.csv. A rerun resumes."),
    ] = None,
    export: Annotated[
        list[Export] | None,
        Option(case_sensitive=False, help="Write only this export. May be repeated."),
    ] = None,
    sequence: Annotated[
        Sequence | None, Option(case_sensitive=False, help="Override the recognized sequence.")
    ] = None,
    sequence_of: Annotated[
        list[str] | None,
        Option(metavar="NAME=SEQUENCE", help="For one file or series number. May be repeated."),
    ] = None,
    study: Annotated[
        bool, Option("--study", help="Read each study's series together, and give one answer.")
    ] = False,
    after_treatment: Annotated[
        bool, Option("--after-treatment", help="The scans follow surgery or therapy.")
    ] = False,
    child: Annotated[bool, Option("--child", help="The patient is under 18.")] = False,
    pixel_mm: Annotated[float | None, _distance("A picture's pixel size.")] = None,
    slice_mm: Annotated[float | None, _distance("The step between unplaced slices.")] = None,
    plane: Annotated[
        Plane | None,
        Option(case_sensitive=False, help="A picture's plane, in radiological convention."),
    ] = None,
    model: Model = None,
) -> None:
    """Check each series, outline any tumour, and give the answer with its caveats."""
    from candidscan.analyzing import AnalyzeRun
    from candidscan.batch import BatchOutput
    from candidscan.data.errors import OptionError
    from candidscan.inference.supplied import GivenSequences, Supplied
    from candidscan.inference.wording import RESEARCH_ONLY
    from candidscan.inputs import Inputs

    if export and not out:
        raise typer.BadParameter("it needs --out", param_hint="--export")
    if out and any(path.resolve() == out.resolve() for path in paths):
        raise typer.BadParameter("exports would be read as inputs next time", param_hint="--out")
    try:
        given = GivenSequences(sequence_of or [])
    except OptionError as error:
        raise typer.BadParameter(str(error), param_hint="--sequence-of") from error
    supplied = Supplied(
        sequence=sequence,
        after_treatment=after_treatment,
        child=child,
        pixel_mm=pixel_mm,
        slice_mm=slice_mm,
        plane=plane,
    )
    pipeline, inputs = Settings().pipeline(model), Inputs(paths, leave_out=out)
    kinds, options = export or list(Export), (study, given.by_name, model)
    batch = BatchOutput(out, kinds, supplied, pipeline.cards, *options) if out else None
    run = AnalyzeRun(inputs, pipeline, supplied, given, batch)
    run.print_answers(by_studies=study, as_json=as_json)
    for line in (*given.problems, RESEARCH_ONLY):
        tell(line)
    if inputs.errors or given.problems:
        raise typer.Exit(1)


app.add_typer(benchmarking.app)
app.add_typer(following.app)
app.add_typer(scoring.app)
app.add_typer(fitting.app)
app.add_typer(metadata.app)
app.add_typer(backups.app)
app.add_typer(doctor.app)
app.add_typer(working.app)
app.add_typer(receiving.app)
app.add_typer(sending.app)
reviewing.app.add_typer(truth.app)
reviewing.app.add_typer(governance.app)
models.app.add_typer(products.app)
app.add_typer(models.app, name="models")
app.add_typer(reviewing.app, name="review")
app.add_typer(accounts.app, name="accounts")
app.add_typer(sample.app, name="sample")
app.add_typer(importing.app, name="import")
app.add_typer(splitting.app, name="split")
app.add_typer(audits.app, name="audit")
app.add_typer(experiments.app, name="study")
