"""How often each extractor gives a report's known values."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from candidscan.bench.datasets.metadata.fields import AGE, FIELDS, SEX, Extractor, same_value
from candidscan.bench.datasets.metadata.rules import NUMBER_WORDS, extract_by_rules
from candidscan.bench.datasets.metadata.table import REPORT, Statements, extract_all, read_reports
from candidscan.bench.running.jobs import Workers
from candidscan.bench.scoring.factors import AGE_BANDS, UNSTATED, band
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import Flags, ratio
from candidscan.bench.stored_results import CASES_FILE, SUMMARY_FILE, write_cases
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.tables.table import Row

SYNTHETIC_REPORTS = (
    Path(__file__).parents[2] / "bench" / "datasets" / "metadata" / "synthetic_reports.csv"
)
SYNTHETIC, DEVELOPMENT, HELD_OUT = "synthetic", "development", "held out"
LONG_FROM = 200
SEX_WORDS = {
    "M": r"\b(male|man|boy|gentleman|he|his|him|mr|son|(?-i:[A-Z]{0,2}M))\b",
    "F": r"\b(female|woman|girl|lady|she|her|mrs|daughter|(?-i:[A-Z]{0,2}F))\b",
}


def run_metadata_experiment(
    reports: Path,
    models: Mapping[str, Extractor],
    out: Path,
    workers: Workers,
    *,
    most_for_models: int | None,
) -> None:
    """Store how often the rules and each language model give a radiology report's known values.

    The rules were written from the development half, so a model need not read that one.
    """
    real = [(half_of(row), row) for row in read_reports(reports)]
    synthetic = [(SYNTHETIC, row) for row in read_reports(SYNTHETIC_REPORTS)]
    sample = [each for each in real if each[0] == HELD_OUT][:most_for_models]
    runs: list[tuple[str, Extractor, list[tuple[str, Row]]]] = [
        ("rules", extract_by_rules, real + synthetic),
        *((name, model, sample + synthetic) for name, model in models.items()),
    ]
    cases = []
    for number, (name, extractor, own) in enumerate(runs):
        found = extract_all([row for _, row in own], extractor, workers, out / f".journal.{number}")
        for (texts, row), statements in zip(own, found, strict=True):
            cases += [
                {"extractor": name, "texts": texts} | each
                for each in _judge(row, statements, texts)
            ]
    write_cases(out, pd.DataFrame(cases))
    write_frame(out / SUMMARY_FILE, summarize_metadata(out))


def half_of(row: Row) -> str:
    return (
        HELD_OUT if hashlib.sha256(row.text("report_id").encode()).digest()[0] % 2 else DEVELOPMENT
    )


def _judge(row: Row, statements: Statements, texts: str) -> Iterator[dict[str, object]]:
    """Yield whether each field of one radiology report was extracted right.

    No word of a report is stored. In the synthetic table, a blank means not stated.
    """
    report = row.text(REPORT)
    for field in (name for name in FIELDS if row.text(name) or texts == SYNTHETIC):
        known, found = row.text(field), statements.get(field)
        yield {
            "case_id": row.text("report_id") or str(row.line),
            "field": field,
            "stated": bool(known) if texts == SYNTHETIC else _mentions(report, field, known),
            "answered": found is not None,
            "right": found is not None and same_value(field, found.value, known),
            "sex": row.text(SEX) or UNSTATED,
            "age": band(row.number(AGE), AGE_BANDS) or UNSTATED,
            "length": f"{'from' if len(report) >= LONG_FROM else 'under'} {LONG_FROM} characters",
        }


def _mentions(report: str, field: str, known: str) -> bool:
    """Whether the known value stands anywhere in the text, which no extractor has a say in.

    It is generous: an age of 5 is "stated" by "5 days of fever". That lowers the figures.
    """
    if field == SEX:
        return bool(re.search(SEX_WORDS.get(known.upper()[:1], "(?!)"), report, re.I))
    spelled = [rf"\b{word}\b" for word, number in NUMBER_WORDS.items() if str(number) == known]
    digits = rf"(?<!\d){re.escape(known)}(?!\d)"
    in_months = [r"(month|week|wk|day)s?[\s-]*old"] if field == AGE and float(known) <= 2 else []
    return bool(re.search("|".join([digits, *spelled, *in_months]), report, re.I))


def summarize_metadata(folder: Path) -> pd.DataFrame:
    cases, rows = pd.read_csv(folder / CASES_FILE), []
    for (extractor, texts, field), own in cases.groupby(
        ["extractor", "texts", "field"], sort=False
    ):
        resamples = Resamples(own.case_id)
        measures = {
            "right where stated": ratio(own.right, own.stated),
            "wrong value where not stated": ratio(own.answered & ~own.right, ~own.stated),
        }
        for group, members in _groups(own, () if texts == SYNTHETIC else ("sex", "age", "length")):
            for measure, statistic in measures.items():
                figure = resamples.draw(statistic, members).figure(is_share=True)
                names = {"extractor": extractor, "texts": texts, "field": field, "group": group}
                rows.append(names | {"measure": measure} | figure.model_dump(exclude={"patients"}))
    return pd.DataFrame(rows).query("cases > 0")


def _groups(cases: pd.DataFrame, factors: Sequence[str]) -> Iterator[tuple[str, Flags | bool]]:
    yield "all", True
    for factor in factors:
        for level in sorted(set(cases[factor])):
            yield f"{factor}: {level}", (cases[factor] == level).to_numpy()
