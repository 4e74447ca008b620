"""`candidscan benchmark`: the speed of the pipeline, the admin pages or a whole site."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from candidscan.commands.options import AsJson, OptionalCorpus, failures_named

app = typer.Typer()


def _of_month(what: str, *names: str, **limits: Any) -> Any:
    return Option(*names, help=what, rich_help_panel="With --month", **limits)


@app.command()
@failures_named()
def benchmark(
    paths: Annotated[
        list[Path] | None, Argument(help="Scans or manifests, instead of the built-in scans.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each input.")] = 7,
    large: Annotated[
        bool, Option("--large", help="Also time the start, and volumes of 176 and 1,760 slices.")
    ] = False,
    review: Annotated[
        bool, Option("--review", help="Time the admin pages on a large made-up site instead.")
    ] = False,
    shadow: Annotated[
        bool, Option("--shadow", help="Time uploads with and without a model in shadow instead.")
    ] = False,
    month: Annotated[
        bool, Option("--month", help="Replay studies through Orthanc to a throwaway site instead.")
    ] = False,
    corpus: OptionalCorpus = None,
    out: Annotated[Path | None, _of_month("A new folder for the results.", file_okay=False)] = None,
    studies: Annotated[int, _of_month("How many studies.", min=2, max=100_000)] = 1000,
    matrix: Annotated[int, _of_month("An image's side, in pixels.", min=128, max=1024)] = 320,
    in_flight: Annotated[int, _of_month("Studies under way at once.", min=1, max=16)] = 6,
    silent: Annotated[bool, _of_month("Send no results back.", "--silent")] = False,
    as_json: AsJson = False,
) -> None:
    """Time the whole pipeline on a warm app, beside one forward pass of a MONAI network."""
    if shadow:
        if month or review or large:
            raise typer.BadParameter("it takes no other mode", param_hint="--shadow")
        from candidscan.experiments.benchmark.shadow import run_shadow_benchmark

        run_shadow_benchmark(paths or [], repeats=repeats, as_json=as_json)
        return
    if month:
        if sys.platform != "linux":
            raise typer.BadParameter("it runs only on Linux", param_hint="--month")
        if paths or review or large:
            raise typer.BadParameter("it takes no paths, --review or --large", param_hint="--month")
        if corpus is None or out is None:
            raise typer.BadParameter("it needs --corpus and --out", param_hint="--month")
        from candidscan.experiments.benchmark.month.run import Plan, run_month

        passed = run_month(corpus, Plan(studies, matrix, in_flight, silent), out, as_json=as_json)
        raise typer.Exit(0 if passed else 1)
    from candidscan.experiments.benchmark.speed import run_benchmark, run_review_benchmark

    if review:
        run_review_benchmark(repeats=repeats, as_json=as_json)
    else:
        run_benchmark(paths or [], large=large, repeats=repeats, as_json=as_json)
