"""`candidscan review`, and the site behind `serve --demo`."""

import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from candidscan.commands.options import AsJson, Manifests, OutFolder, failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.vocabulary import Reporters, SetPart
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell, track

app = typer.Typer(help="Test the review loop, and export what it gathered.", no_args_is_help=True)


@app.command()
@failures_named()
def replay(
    manifests: Manifests,
    seed: Annotated[int, Option(min=0, help="Seeds the reporting and the audit sample.")] = 0,
    seeds: Annotated[int, Option(min=1, help="Run this many seeds, from --seed on.")] = 1,
    reporters: Annotated[
        Reporters, Option(help="Biased ones mostly report missed tumours.")
    ] = Reporters.BIASED,
    as_json: AsJson = False,
) -> None:
    """Play labelled cases through the review loop, and set its estimate against the truth."""
    from candidscan.data.tables.manifest import read_manifest
    from candidscan.experiments.simulation import replay

    cases, runs = [case for path in manifests for case in read_manifest(path)], []
    for run in replay.replay(
        Settings().pipeline(), cases, range(seed, seed + seeds), reporters, track
    ):
        runs.append(run)
        if as_json:
            print_json(asdict(run))
        else:
            print_lines(
                f"True error {run.true_error:.1%}; {run.report_rate:.1%} reported; estimate "
                f"{run.estimate:.1%} ({run.low:.1%} to {run.high:.1%}) from {run.audited} reads"
            )
    if seeds > 1:
        covered = sum(run.low <= run.true_error <= run.high for run in runs)
        widest = max(run.high - run.low for run in runs)
        tell(f"{covered} of {seeds} intervals cover the true error; the widest is {widest:.3f}.")


@app.command()
@failures_named()
def export(out: OutFolder) -> None:
    """Write the reviewed scans that were given for training, as train.csv and regression.csv."""
    from candidscan.review.reports.training_sets import export_set

    site = Settings().site()
    site.results.complete()
    parts, left_out, unused = export_set(OPERATOR, site.database, site.outlines, out, track)
    site.erasure.sweep()
    tell(f"Wrote {out}: " + ", ".join(f"{parts[part]} in {part}.csv" for part in SetPart))
    if left_out:
        tell(f"Volumes left out, since their face could not be found and removed: {left_out}.")
    for sentence in unused:
        tell(sentence)
    tell("Leave the folder where it is, so that deleting a case reaches it. It is not encrypted.")


def switch_to_demo(manifests: list[Path]) -> None:
    """Point this process at the folder `demo` in the data folder, and fill it the first time."""
    from candidscan.data.tables.manifest import read_manifest
    from candidscan.experiments.simulation.demo import fill

    settings = Settings()
    settings.make_data_folder()
    home = settings.data_folder / "demo"
    os.environ.update(CANDIDSCAN_HOME=str(home), CANDIDSCAN_DATABASE_URL="", CANDIDSCAN_KEY_FILE="")
    if home.exists():
        tell(f"Serving the demo in {home}. Delete that folder to fill a new one.")
        return
    cases = [case for path in manifests for case in read_manifest(path)]
    with tempfile.TemporaryDirectory(prefix=".demo-", dir=home.parent) as scratch:
        staged = Settings(home=Path(scratch) / "demo")
        site = staged.site()
        fill(site, cases, track)
        site.database.engine.dispose()
        staged.data_folder.rename(home)
