"""From a table of radiology reports to manifest columns."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from candidscan.bench.datasets.metadata.fields import (
    FIELDS,
    Extractor,
    Statement,
    UnusableReplyError,
    checked_value,
    same_value,
)
from candidscan.bench.running.jobs import Workers, job_key
from candidscan.bench.scoring.factors import UNSTATED
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import NOT_STATED, Row, read_table, require_unique

REPORT = "report"
KEYS = ("case_id", "report_id", "patient_id")
LONGEST_REPORT = 50_000
PROBLEM = "problem"
Statements = dict[str, Statement]
"""By field. A report that got no usable answer has only the cause, under `PROBLEM`."""


def read_reports(path: Path) -> list[Row]:
    """Read a table of radiology reports.

    Raises UnreadableError for a table without reports, or with one that is too long.
    """
    rows = read_table(path, [REPORT])
    if not rows:
        raise UnreadableError(str(path), "it has a header but no reports")
    for row in rows:
        if len(row.text(REPORT)) > LONGEST_REPORT:
            raise row.wrong(REPORT, f"within the limit of {LONGEST_REPORT:,} characters")
    return rows


def extract_all(
    reports: Sequence[Row], extractor: Extractor, workers: Workers, folder: Path
) -> list[Statements]:
    """Each report's statements, in order. A stopped run goes on from `folder`."""
    name = getattr(extractor, "__name__", extractor)
    keys = [job_key((name, row.text(REPORT))) for row in reports]
    jobs = {key: (extractor, row.text(REPORT)) for key, row in zip(keys, reports, strict=True)}
    outcomes = workers.run("Reports", _extract, jobs, folder, reusable=lambda o: PROBLEM not in o)
    found = dict(zip(jobs, outcomes, strict=True))
    return [{field: Statement(*each) for field, each in found[key].items()} for key in keys]


def _extract(job: tuple[Extractor, str]) -> dict[str, tuple[str, ...]]:
    extractor, report = job
    try:
        return {field: astuple(statement) for field, statement in extractor(report).items()}
    except UnusableReplyError as error:
        return {PROBLEM: (str(error), "")}


def reports_of(cases: Sequence[Case], reports: Sequence[Row]) -> list[Row | None]:
    """Each case's report, by the first key column that both tables have."""
    shared = [key for key in KEYS if key in reports[0].cells and key in cases[0].row.cells]
    if not shared:
        cause = f"it shares none of {', '.join(KEYS)} with the manifest"
        raise UnreadableError(str(reports[0].table), cause)
    require_unique(reports, shared[0])
    by_key = {row.text(shared[0]): row for row in reports}
    return [by_key.get(case.text(shared[0])) for case in cases]


def filled(row: Row, statements: Statements) -> tuple[dict[str, object], list[str]]:
    """The fields and their words, and where the report contradicts a cell, which is kept."""
    cells: dict[str, object] = {}
    conflicts, absent = [], "" if PROBLEM in statements else UNSTATED
    for field in FIELDS:
        known, found = row.text(field), statements.get(field)
        if known.lower() in NOT_STATED:
            cells[field] = found.value if found else absent
        elif found and checked_value(field, known) and not same_value(field, found.value, known):
            conflicts.append(
                f"line {row.line}: {field} stays {known}; the report says {found.value}"
            )
        cells[f"{field}_words"] = found.words if found else absent
    return cells, conflicts
