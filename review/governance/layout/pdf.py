"""The governance report on A4 pages: the summary and the limits, the tables, and the methods."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

from reportlab.lib import colors
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.platypus import (
    Flowable,
    Image,
    KeepTogether,
    PageBreak,
    Spacer,
    Table,
)

from candidscan.inference.exports.pdf.a4 import (
    BODY,
    CELLS,
    FINDING,
    RULE,
    SMALL,
    STRONG,
    WIDTH,
    a4_pdf,
    content_widths,
    paragraph,
)
from candidscan.review.governance.figures.limits import Status
from candidscan.review.governance.governance_report import GovernanceReport
from candidscan.review.governance.layout.charts import charts
from candidscan.review.governance.layout.methods import METHODS
from candidscan.review.governance.layout.sections import LEGEND, Section, limits_section, sections
from candidscan.review.governance.layout.summary import SIMULATED, headline, summary, title

TITLE = ParagraphStyle("title", STRONG, fontSize=18, leading=23)
LARGE = ParagraphStyle("large", BODY, fontSize=9.5, leading=13.5)
TOPIC = ParagraphStyle("topic", LARGE, fontName=STRONG.fontName)
HEADING = ParagraphStyle("heading", STRONG, fontSize=11, leading=14, spaceBefore=12, spaceAfter=2)
CELL = ParagraphStyle("cell", BODY, fontSize=7.5, leading=9.5)
WARNING = ParagraphStyle("warning", TOPIC, textColor=colors.HexColor("#a63d00"), spaceBefore=4)
SHADES = {Status.MET: "#d5efe3", Status.MISSED: "#fadbc8", Status.TOO_FEW: "#ececec"}
TOPIC_WIDTH = 28 * mm


def governance_pdf(governance: GovernanceReport) -> bytes:
    """Lay the figures out. The PDF holds nothing that the JSON does not."""
    footer = (
        "SIMULATED" if governance.simulated else "CandidScan",
        *([governance.model.name] if governance.model else []),
        str(governance.period),
        f"Made {governance.period.day_words(governance.made_at)}",
        governance.notice,
    )
    return a4_pdf(
        [*_first_page(governance), *_details(governance)],
        title=f"CandidScan governance report: {governance.period}",
        subject=governance.notice,
        footer=" · ".join(footer),
    )


def _first_page(governance: GovernanceReport) -> Iterator[Flowable]:
    made = governance.period.time_words(governance.made_at)
    yield paragraph(title(governance), TITLE)
    yield paragraph(str(governance.period), TOPIC)
    yield paragraph(
        f"CandidScan {governance.version}, brain MRI. Made {made}. {governance.notice}", BODY
    )
    if governance.simulated:
        yield paragraph(SIMULATED, WARNING)
    yield paragraph(headline(governance), FINDING)
    limits = limits_section(governance)
    if limits.rows:
        shades = [
            ("BACKGROUND", (-1, row), (-1, row), colors.HexColor(SHADES[each.status]))
            for row, each in enumerate(governance.limits, 1)
        ]
        yield _table(limits, ("LEFTPADDING", (-1, 0), (-1, -1), 3), *shades)
        yield Spacer(0, 3)
    yield paragraph(limits.note, SMALL)
    yield paragraph("What happened", HEADING)
    yield _topics(summary(governance), TOPIC, LARGE)


def _details(governance: GovernanceReport) -> Iterator[Flowable]:
    drawn = charts(governance)
    tables = sections(governance)
    if tables:
        yield from (PageBreak(), paragraph(LEGEND, BODY))
    for section in tables:
        parts = [paragraph(section.title, HEADING), paragraph(section.note, SMALL), _table(section)]
        chart = drawn.get(section.title)
        if chart:
            parts += [
                Spacer(0, 4),
                Image(io.BytesIO(chart.png), WIDTH, WIDTH * chart.height_per_width),
            ]
        yield KeepTogether(parts)
    yield KeepTogether(
        [paragraph("Methods and their limits", HEADING), _topics(METHODS, STRONG, BODY)]
    )


def _topics(topics: Mapping[str, str], name: ParagraphStyle, body: ParagraphStyle) -> Table:
    rows = [[paragraph(topic, name), paragraph(words, body)] for topic, words in topics.items()]
    air = ("BOTTOMPADDING", (0, 0), (-1, -1), 5)
    return Table(rows, [TOPIC_WIDTH, WIDTH - TOPIC_WIDTH], style=[*CELLS, air])


def _table(section: Section, *style: Any) -> Table:
    rows = [[paragraph(cell, CELL) for cell in row] for row in section.rows]
    return Table(
        [[paragraph(name, SMALL) for name in section.columns], *rows],
        content_widths([section.columns, *section.rows], CELL),
        style=[*CELLS, ("LINEBELOW", (0, 0), (-1, -1), 0.3, RULE), *style],
        repeatRows=1,
        spaceBefore=3,
    )
