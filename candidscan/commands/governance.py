"""`candidscan review report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from candidscan.commands.options import failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell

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
    out: Annotated[
        Path | None, Option(file_okay=False, help="A folder for the dated PDF and JSON.")
    ] = None,
    counts_only: Annotated[
        bool, Option("--counts-only", help="Only count the studies, which is quicker.")
    ] = False,
) -> None:
    """Say how the site did in a period, by default in all time, for its governance board."""
    from candidscan.review.governance.figures.counts import count_studies
    from candidscan.review.statistics.period import Period

    try:
        period = Period.of(first, last, time_zone)
    except SiteError as error:
        raise typer.BadParameter(str(error)) from error
    if counts_only and out:
        raise typer.BadParameter("it cannot go with --out", param_hint="--counts-only")
    database = Settings().open_database()
    if counts_only:
        counts = asdict(count_studies(database, period))
        if as_json:
            print_json({"studies": counts})
        else:
            print_lines(f"{period}: " + ", ".join(f"{n:,} {name}" for name, n in counts.items()))
        return

    from candidscan.review.governance.governance_report import make_governance_report
    from candidscan.review.governance.layout.formats import (
        MEDIA_TYPES,
        governance_file,
        governance_lines,
    )
    from candidscan.review.statistics.studies import has_cases_without_result

    if has_cases_without_result(database):  # which spares loading the models
        Settings().records().results.complete()
    made = make_governance_report(OPERATOR, database, period)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in [governance_file(made, kind) for kind in MEDIA_TYPES]:
            (out / name).write_bytes(content)
            tell(f"Wrote {out / name}")
    if as_json:
        print_json(made.as_json())
    else:
        print_lines(*governance_lines(made))
