"""`candidscan review report`."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from candidscan.commands.options import failures_named
from candidscan.review.errors import ReviewError
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines

app = typer.Typer()


@app.command()
@failures_named()
def report(
    first: Annotated[
        str | None, Option("--from", metavar="DATE", help="The first day, such as 2026-03-01.")
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DATE", help="The last day, which is included.")
    ] = None,
    time_zone: Annotated[
        str, Option(metavar="NAME", help="In which the days begin, such as Europe/Berlin.")
    ] = "UTC",
    as_json: Annotated[bool, Option("--json", help="Print the report as one JSON line.")] = False,
    counts_only: Annotated[
        bool, Option("--counts-only", help="Only count the studies, which is quicker.")
    ] = False,
) -> None:
    """Say how the site did in a period, by default in all time, for its governance board."""
    from candidscan.review.governance.counts import count_studies, count_uploads
    from candidscan.review.governance.period import Period

    try:
        period = Period.of(first, last, time_zone)
    except ReviewError as error:
        raise typer.BadParameter(str(error)) from error
    database = Settings().open_database()
    counts = {"studies": asdict(count_studies(database, period))}
    if not counts_only:
        counts["uploads"] = asdict(count_uploads(database, period))
    if as_json:
        print_json(counts)
    else:
        print_lines(str(period), *(f"{name}: {each}" for name, each in counts["studies"].items()))
