"""`candidscan review truth`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from candidscan.commands.governance import ChosenModel, chosen_model
from candidscan.commands.options import AsJson, failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines

if TYPE_CHECKING:
    from candidscan.review.diagnoses.concordance import Concordance

app = typer.Typer()

TABLE = "A CSV or workbook with the columns accession or reference, and diagnosis or report."


@app.command()
@failures_named()
def truth(
    file: Annotated[Path, Argument(help=TABLE)],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be imported, and store nothing.")
    ] = False,
    model: ChosenModel = None,
    as_json: AsJson = False,
) -> None:
    """Import final diagnoses or reports, and send disagreements with the model to review."""
    from candidscan.review.diagnoses import wording
    from candidscan.review.diagnoses.concordance import APART, by_source, read_diagnosed
    from candidscan.review.diagnoses.rows import read_entries

    entries, records = read_entries(file), Settings().records()
    records.results.complete()
    model = chosen_model(records.database, model)
    summary = records.diagnoses.take(OPERATOR, entries, dry_run=dry_run)
    figures = by_source(read_diagnosed(records.database, model=model))
    if as_json:
        left_out = {reason.name.lower(): rows for reason, rows in summary.left_out.items()}
        concordance = {source: _fields(each) for source, each in figures.items()}
        print_json(vars(summary) | {"left_out": left_out, "concordance": concordance})
    else:
        print_lines(*wording.summary_lines(summary))
        for reason, rows in summary.left_out.items():
            print_lines(f"  Row{'s' * (len(rows) > 1)} {wording.row_ranges(rows)}: {reason.value}.")
        shown = {source: each for source, each in figures.items() if each.cases and not dry_run}
        for source, each in shown.items():
            lines = (f"  {name}: {text}" for name, text in wording.concordance_words(each).items())
            print_lines("", f"{wording.SOURCES[source]}, all imported so far:", *lines)
        if shown:
            print_lines("", APART)
    if not summary.stated + summary.extracted:
        raise typer.Exit(1)


def _fields(concordance: "Concordance") -> dict[str, object]:
    from candidscan.review.diagnoses.wording import MEASURES

    fields = asdict(concordance)
    for name in MEASURES:
        share = fields[name].pop("share")
        fields[name] |= share or dict.fromkeys(("value", "low", "high"))
    return fields
