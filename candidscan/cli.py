"""The command line. Commands import what they need, so that `--help` is quick."""

import os
import runpy
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from candidscan import APP_FOLDER
from candidscan.commands import audits, importing, metadata, scoring, splitting, studies
from candidscan.commands.options import AsJson, Corpus, failures_named, needs_extra
from candidscan.settings import Settings
from candidscan.terminal import tell, track
from data.limits import COARSEST_MM, FINEST_MM
from data.vocabulary import Export, Plane, Sequence

if TYPE_CHECKING:
    from inference.pipeline import Pipeline

app = typer.Typer(
    help="Find and type brain tumours on MRI. For research only; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Paths = Annotated[list[Path], Argument(help="Files, folders or zips.", readable=False)]


class Stage(StrEnum):
    GATE = "gate"
    TUMOUR = "tumour"
    CARDS = "cards"


def _distance(what: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not FINEST_MM <= value <= COARSEST_MM:
            raise typer.BadParameter(f"give {FINEST_MM:g} to {COARSEST_MM:g} mm")
        return value

    return Option(callback=check, help=what)


def _pipeline() -> "Pipeline":
    from inference.pipeline import Pipeline

    return Pipeline(Settings().bundles)


@app.command()
def serve(
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[str, Option(help="Any address but loopback turns guests off.")] = "127.0.0.1",
    samples: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of scans to offer.")
    ] = None,
) -> None:
    """Start the web app."""
    if samples:
        os.environ["CANDIDSCAN_SAMPLES"] = str(samples.resolve())
    options = [f"--server.port={port}", f"--server.address={host}"]
    sys.argv = ["streamlit", "run", str(APP_FOLDER / "app.py"), *options]
    with failures_named():
        runpy.run_module("streamlit", run_name="__main__")


@app.command()
@failures_named()
def inspect(paths: Paths, as_json: AsJson = False) -> None:
    """Describe each image series: its plane, size, spacing and values."""
    from candidscan.series import Walk, inspect_all

    inspect_all(walk := Walk(paths), as_json=as_json)
    if walk.errors:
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
) -> None:
    """Check each series, outline any tumour, and give the answer with its caveats."""
    from candidscan.batch import Batch
    from candidscan.series import Walk, analyze_all
    from inference.supplied import Supplied
    from inference.wording import RESEARCH_ONLY

    if export and not out:
        raise typer.BadParameter("it needs --out", param_hint="--export")
    if out and any(path.resolve() == out.resolve() for path in paths):
        raise typer.BadParameter("exports would be read as inputs next time", param_hint="--out")
    supplied = Supplied(
        sequence=sequence,
        after_treatment=after_treatment,
        child=child,
        pixel_mm=pixel_mm,
        slice_mm=slice_mm,
        plane=plane,
    )
    pipeline, walk = _pipeline(), Walk(paths, leave_out=out)
    batch = Batch(out, export or list(Export), supplied, pipeline.cards) if out else None
    analyze_all(walk, pipeline, supplied, batch, as_json=as_json)
    tell(RESEARCH_ONLY)
    if walk.errors:
        raise typer.Exit(1)


@app.command()
@failures_named()
def train(
    corpus: Corpus,
    out: Annotated[Path, Option(file_okay=False, help="Where bundles go.")] = Path("runs/bundles"),
    work: Annotated[
        Path, Option(file_okay=False, help="Checkpoints; a run goes on from those it finds.")
    ] = Path("runs"),
    stage: Annotated[
        list[Stage] | None, Option(help="Run only this stage. May be repeated.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="Batches for the tumour network.")] = 7000,
    seed: Annotated[int, Option(min=0, help="Seeds sampling and augmentation.")] = 0,
    external: Annotated[
        bool, Option(help="Also score the external sets. For a final model only.")
    ] = False,
) -> None:
    """Train the models on the committed patient splits, and measure their cards."""
    from bench.cards import held_out_cases, measure_cards
    from bench.predict import predict
    from inference.pipeline import Pipeline

    stages = stage or list(Stage)
    if {Stage.GATE, Stage.TUMOUR} & set(stages):
        with needs_extra("train"):
            from training.gate_bundle import train_gate
            from training.run import Run
            from training.tumour_bundle import train_tumour
        run = Run(corpus=corpus, work=work, out=out, seed=seed, track=track)
        if Stage.GATE in stages:
            train_gate(run)
        if Stage.TUMOUR in stages:
            train_tumour(run, steps=steps)
    if Stage.CARDS in stages:
        cases = held_out_cases(corpus, external=external)
        measure_cards(out, track(predict(Pipeline(out), cases), "Test cases", len(cases)))
    tell(f"The bundles are in {out}. Set CANDIDSCAN_BUNDLES to that folder to use them.")


@app.command()
@failures_named()
def benchmark(
    paths: Annotated[
        list[Path] | None, Argument(help="Scans to time, instead of the built-in ones.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each input.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Time an upload on a warm app, from its bytes to the stored result."""
    from candidscan.benchmark import run_benchmark

    run_benchmark(_pipeline(), paths or [], repeats=repeats, as_json=as_json)


app.add_typer(scoring.app)
app.add_typer(metadata.app)
app.add_typer(importing.app, name="import")
app.add_typer(splitting.app, name="split")
app.add_typer(audits.app, name="audit")
app.add_typer(studies.app, name="study")
