"""The governance report as the two files that are passed around, and as lines for a terminal."""

import json
import textwrap
from collections.abc import Iterator
from typing import Literal

from candidscan.review.governance.governance_report import GovernanceReport
from candidscan.review.governance.layout.sections import LEGEND, Section, limits_section, sections
from candidscan.review.governance.layout.summary import SIMULATED, headline, summary, title

Format = Literal["pdf", "json"]
MEDIA_TYPES: dict[Format, str] = {"pdf": "application/pdf", "json": "application/json"}
COLUMNS = 100


def governance_file(governance: GovernanceReport, kind: Format) -> tuple[str, bytes]:
    """Return the file's dated name, and its content."""
    name = f"{governance.file_stem}.{kind}"
    if kind == "json":
        return name, json.dumps(governance.as_json(), indent=2).encode() + b"\n"
    from candidscan.review.governance.layout.pdf import governance_pdf  # slow to import

    return name, governance_pdf(governance)


def governance_lines(governance: GovernanceReport) -> Iterator[str]:
    """Yield the summary and the tables. The methods are in the PDF and the manual."""
    period = governance.period
    yield f"{title(governance)}: {period}, made {period.time_words(governance.made_at)}"
    yield from [SIMULATED, ""] if governance.simulated else [""]
    for topic, words in summary(governance).items():
        yield from textwrap.wrap(f"{topic + ':':13}{words}", COLUMNS, subsequent_indent=" " * 13)
    yield from _table(headline(governance), limits_section(governance))
    for section in sections(governance):
        yield from _table(section.title, section)
    yield from ("", *textwrap.wrap(f"{LEGEND} {governance.notice}", COLUMNS))


def _table(heading: str, section: Section) -> Iterator[str]:
    yield from ("", heading, *textwrap.wrap(section.note, COLUMNS))
    rows = [section.columns, *section.rows] if section.rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
