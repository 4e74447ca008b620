"""`candidscan extract`: manifest columns from the text of radiology reports."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import OutFile, failures_named, finish, keep_inputs, needs_extra
from candidscan.settings import Settings
from candidscan.terminal import tell, track

if TYPE_CHECKING:
    from candidscan.bench.datasets.metadata.fields import Extractor
    from candidscan.data.tables.table import Row

app = typer.Typer()

Reports = Annotated[Path, Argument(help="A CSV with the text in a column named report.")]
LlmUrl = Annotated[
    str | None,
    Option(metavar="URL", help="An OpenAI-compatible endpoint, ending in /v1. It gets the texts."),
]
LlmModel = Annotated[str | None, Option(metavar="NAME", help="The model to ask there.")]


def language_model(url: str | None, model: str | None) -> "Extractor | None":
    if not url and not model:
        return None
    if not (url and model):
        raise typer.BadParameter("--llm-url and --llm-model go together")
    with needs_extra("llm"):
        from candidscan.bench.datasets.metadata.llm import LanguageModel
    return LanguageModel(url, model, Settings().llm_key.get_secret_value())


@app.command()
@failures_named()
def extract(
    reports: Reports,
    out: OutFile,
    into: Annotated[
        Path | None, Option(help="A manifest to fill, joined by case_id, report_id or patient_id.")
    ] = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
) -> None:
    """Extract age, sex, race, contrast phase and slice thickness from the text of reports."""
    from candidscan.bench.datasets.metadata.rules import extract_by_rules
    from candidscan.bench.datasets.metadata.table import (
        PROBLEM,
        REPORT,
        extract_all,
        filled,
        read_reports,
        reports_of,
    )
    from candidscan.bench.running.jobs import Workers
    from candidscan.data.tables.manifest import read_manifest, write_manifest

    keep_inputs(out, reports, into or reports)
    extractor = language_model(llm_url, llm_model) or extract_by_rules
    texts = read_reports(reports)
    rows: list[tuple[Row, dict[str, object], Row | None]]
    rows = [(row, dict(row.cells), row) for row in texts]
    if into or {"case_id", "image"} <= set(texts[0].cells):
        cases = read_manifest(into or reports, needs_images=False)
        joined = zip(cases, reports_of(cases, texts), strict=True)
        rows = [(case.row, case.cells, text) for case, text in joined]
    wanted = list({text.line: text for _, _, text in rows if text}.values())
    unfinished = out.with_name(f".{out.name}.unfinished")
    extracted = extract_all(wanted, extractor, Workers(track=track), unfinished)
    found = {text.line: each for text, each in zip(wanted, extracted, strict=True)}
    for row, cells, text in rows:
        added, conflicts = filled(row, found[text.line] if text else {})
        cells.pop(REPORT, None)  # free text can name a patient
        cells |= added
        for conflict in conflicts:
            tell(conflict)
    write_manifest(out, [cells for _, cells, _ in rows])
    problems = [
        f"{reports}: line {line}: {each[PROBLEM].value}, so its fields are left blank"
        for line, each in found.items()
        if PROBLEM in each
    ]
    if not problems:
        shutil.rmtree(unfinished)
    if without := sum(text is None for _, _, text in rows):
        tell(f"{without:,} cases have no report.")
    finish(out, problems)
