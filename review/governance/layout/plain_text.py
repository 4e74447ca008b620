"""A report as lines for a terminal."""

import textwrap
from collections.abc import Iterator

from candidscan.review.governance.layout.sections import LEGEND, Section, limits_section, sections
from candidscan.review.governance.layout.summary import SIMULATED, headline, summary
from candidscan.review.governance.report import GovernanceReport

COLUMNS = 100


def report_lines(report: GovernanceReport) -> Iterator[str]:
    """The summary and the tables. The methods are in the PDF and the manual."""
    yield f"Governance report: {report.period}, made {report.period.time_words(report.made_at)}"
    yield from [SIMULATED, ""] if report.simulated else [""]
    for topic, words in summary(report).items():
        yield from textwrap.wrap(f"{topic + ':':13}{words}", COLUMNS, subsequent_indent=" " * 13)
    yield from _table(headline(report), limits_section(report))
    for section in sections(report):
        yield from _table(section.title, section)
    yield from ("", *textwrap.wrap(f"{LEGEND} {report.notice}", COLUMNS))


def _table(title: str, section: Section) -> Iterator[str]:
    yield from ("", title, *textwrap.wrap(section.note, COLUMNS))
    rows = [section.columns, *section.rows] if section.rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
