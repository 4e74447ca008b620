"""A report on A4 pages: the summary and the limits, then the tables, then the methods."""

import io
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    Flowable,
    Image,
    KeepTogether,
    PageBreak,
    Paragraph,
    SimpleDocTemplate,
    Spacer,
    Table,
)

from candidscan.inference.exports.report import pdf as styles
from candidscan.inference.exports.report.fonts import REGULAR, markup, register_fonts
from candidscan.inference.exports.report.pdf import BODY, CELLS, MARGIN, RULE, SMALL, STRONG, WIDTH
from candidscan.review.governance.figures.limits import Status
from candidscan.review.governance.layout.charts import charts
from candidscan.review.governance.layout.methods import METHODS
from candidscan.review.governance.layout.sections import LEGEND, Section, limits_section, sections
from candidscan.review.governance.layout.summary import SIMULATED, headline, summary
from candidscan.review.governance.report import GovernanceReport

TITLE = ParagraphStyle("title", STRONG, fontSize=18, leading=23)
LARGE = ParagraphStyle("large", BODY, fontSize=9.5, leading=13.5)
TOPIC = ParagraphStyle("topic", LARGE, fontName=STRONG.fontName)
HEADING = ParagraphStyle("heading", STRONG, fontSize=11, leading=14, spaceBefore=12, spaceAfter=2)
CELL = ParagraphStyle("cell", BODY, fontSize=7.5, leading=9.5)
WARNING = ParagraphStyle("warning", TOPIC, textColor=colors.HexColor("#a63d00"), spaceBefore=4)
SHADES = {Status.MET: "#d5efe3", Status.MISSED: "#fadbc8", Status.TOO_FEW: "#ececec"}
GUTTER, TOPIC_WIDTH = 10, 28 * mm


def governance_pdf(report: GovernanceReport) -> bytes:
    """Made from the report alone, so it holds nothing that the JSON does not."""
    register_fonts()
    document = SimpleDocTemplate(
        content := io.BytesIO(),
        pagesize=A4,
        leftMargin=MARGIN,
        rightMargin=MARGIN,
        topMargin=MARGIN,
        bottomMargin=MARGIN + 3 * mm,
        title=f"CandidScan governance report: {report.period}",
        subject=report.notice,
        author="CandidScan",
        initialFontName=REGULAR,
    )
    footer = partial(_draw_footer, report)
    document.build([*_first_page(report), *_details(report)], footer, footer)
    return content.getvalue()


def _first_page(report: GovernanceReport) -> Iterator[Flowable]:
    made = report.period.time_words(report.made_at)
    yield _text("Governance report", TITLE)
    yield _text(str(report.period), TOPIC)
    yield _text(f"CandidScan {report.version}, brain MRI. Made {made}. {report.notice}", BODY)
    if report.simulated:
        yield _text(SIMULATED, WARNING)
    yield _text(headline(report), styles.FINDING)
    limits = limits_section(report)
    if limits.rows:
        shades = [
            ("BACKGROUND", (-1, row), (-1, row), colors.HexColor(SHADES[each.status]))
            for row, each in enumerate(report.limits, 1)
        ]
        yield _table(limits, ("LEFTPADDING", (-1, 0), (-1, -1), 3), *shades)
        yield Spacer(0, 3)
    yield _text(limits.note, SMALL)
    yield _text("What happened", HEADING)
    yield _topics(summary(report), TOPIC, LARGE)


def _details(report: GovernanceReport) -> Iterator[Flowable]:
    drawn = charts(report)
    if tables := sections(report):
        yield from (PageBreak(), _text(LEGEND, BODY))
    for section in tables:
        parts = [_text(section.title, HEADING), _text(section.note, SMALL), _table(section)]
        if chart := drawn.get(section.title):
            parts += [
                Spacer(0, 4),
                Image(io.BytesIO(chart.png), WIDTH, WIDTH * chart.height_per_width),
            ]
        yield KeepTogether(parts)
    yield KeepTogether([_text("Methods and their limits", HEADING), _topics(METHODS, STRONG, BODY)])


def _text(text: str, style: ParagraphStyle) -> Paragraph:
    return Paragraph(markup(text), style)


def _topics(topics: Mapping[str, str], name: ParagraphStyle, body: ParagraphStyle) -> Table:
    rows = [[_text(topic, name), _text(words, body)] for topic, words in topics.items()]
    air = ("BOTTOMPADDING", (0, 0), (-1, -1), 5)
    return Table(rows, [TOPIC_WIDTH, WIDTH - TOPIC_WIDTH], style=[*CELLS, air])


def _table(section: Section, *style: Any) -> Table:
    rows = [[_text(cell, CELL) for cell in row] for row in section.rows]
    return Table(
        [[_text(name, SMALL) for name in section.columns], *rows],
        _widths(section),
        style=[*CELLS, ("LINEBELOW", (0, 0), (-1, -1), 0.3, RULE), *style],
        repeatRows=1,
        spaceBefore=3,
    )


def _widths(section: Section) -> list[float]:
    """By content. Where the page is too narrow, the widest columns wrap."""
    widths = [
        max(stringWidth(cell, REGULAR, CELL.fontSize) for cell in column) + GUTTER
        for column in zip(section.columns, *section.rows, strict=True)
    ]
    while sum(widths) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    return [width + (WIDTH - sum(widths)) / len(widths) for width in widths]


def _draw_footer(report: GovernanceReport, canvas: Canvas, _document: object) -> None:
    """A page that comes loose still says what it is of."""
    parts = (
        "SIMULATED" if report.simulated else "CandidScan",
        str(report.period),
        f"Made {report.period.day_words(report.made_at)}",
        report.notice,
        f"Page {canvas.getPageNumber()}",
    )
    footer = _text(" · ".join(parts), SMALL)
    footer.wrapOn(canvas, WIDTH, MARGIN)
    footer.drawOn(canvas, MARGIN + styles.FRAME_PADDING, 9 * mm)
