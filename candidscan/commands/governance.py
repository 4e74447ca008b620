"""`candidscan review report`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from candidscan.commands.options import failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell

if TYPE_CHECKING:
    from candidscan.service.storage.database import Database

app = typer.Typer()

ChosenModel = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME",
        help="Give the figures of this model or outside product, and not of the served answers. "
        'Without a version, as in "acme 2.1", it is the version that answered last.',
    ),
]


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
    model: ChosenModel = None,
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
    if counts_only and (out or model):
        raise typer.BadParameter("it cannot go with --out or --model", param_hint="--counts-only")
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
    made = make_governance_report(OPERATOR, database, period, chosen_model(database, model))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in [governance_file(made, kind) for kind in MEDIA_TYPES]:
            (out / name).write_bytes(content)
            tell(f"Wrote {out / name}")
    if as_json:
        print_json(made.as_json())
    else:
        print_lines(*governance_lines(made))


def chosen_model(database: "Database", typed: str | None) -> str | None:
    """Return the model that `--model` names, and tell of its other versions."""
    from candidscan.review.statistics.models import answering_models, find_model, name_of

    if typed is None:
        return None
    model = find_model(database, typed)
    versions = [each for each in answering_models(database) if name_of(each) == name_of(model)]
    if others := [each for each in versions if each != model]:
        tell(f"These figures are of {model}. Counted apart: {', '.join(others)}.")
    return model
