"""`benchmark`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import AsJson, failures_named

app = typer.Typer()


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
    as_json: AsJson = False,
) -> None:
    """Time the whole pipeline on a warm app, beside one forward pass of a MONAI network."""
    from candidscan.benchmark.speed import run_benchmark, run_review_benchmark

    if review:
        run_review_benchmark(repeats=repeats, as_json=as_json)
    else:
        run_benchmark(paths or [], large=large, repeats=repeats, as_json=as_json)
