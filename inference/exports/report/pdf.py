"""A report laid out on A4 pages."""

import io
from collections.abc import Iterable, Iterator
from functools import partial

from reportlab import rl_config
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import inch, mm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Image, Paragraph, SimpleDocTemplate, Spacer, Table

from candidscan.inference.exports.report.contents import Report
from candidscan.inference.exports.report.fonts import BOLD, REGULAR, markup, register_fonts
from candidscan.inference.exports.report.planes import planes_png
from candidscan.inference.lesion_table import LesionTable
from candidscan.inference.wording import AUTOMATIC

rl_config.useA85 = 0  # ASCII85 runs in pure Python, and makes each picture a quarter larger

MARGIN, FRAME_PADDING = 14 * mm, 6
WIDTH = A4[0] - 2 * (MARGIN + FRAME_PADDING)
PICTURE_HEIGHT, LONE_PICTURE_HEIGHT = 54 * mm, 68 * mm
LISTED_LESIONS = 20
GREY, RULE = colors.HexColor("#555555"), colors.HexColor("#bbbbbb")

BODY = ParagraphStyle("body", fontName=REGULAR, fontSize=8, leading=10.5, bulletFontName=REGULAR)
STRONG = ParagraphStyle("strong", BODY, fontName=BOLD)
SMALL = ParagraphStyle("small", BODY, fontSize=7, leading=9, textColor=GREY)
ITEM = ParagraphStyle("item", BODY, leftIndent=10, allowWidows=0)
HEADING = ParagraphStyle("heading", STRONG, fontSize=9, spaceBefore=7, spaceAfter=2, keepWithNext=1)
FINDING = ParagraphStyle("finding", STRONG, fontSize=14, leading=17, spaceBefore=8, spaceAfter=3)
CELLS = [
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ("FONTNAME", (0, 0), (-1, -1), REGULAR),
    ("LEFTPADDING", (0, 0), (-1, -1), 0),
    ("TOPPADDING", (0, 0), (-1, -1), 1),
    ("BOTTOMPADDING", (0, 0), (-1, -1), 2),
]


def report_pdf(report: Report) -> bytes:
    """One page as a rule. A longer report goes on, so that no caveat is ever cut."""
    register_fonts()
    document = SimpleDocTemplate(
        content := io.BytesIO(),
        pagesize=A4,
        leftMargin=MARGIN,
        rightMargin=MARGIN,
        topMargin=MARGIN - 3 * mm,
        bottomMargin=MARGIN + 2 * mm,
        title="CandidScan result",
        subject=AUTOMATIC,
        author="CandidScan",
        initialFontName=REGULAR,
        invariant=True,
    )
    footer = partial(_draw_footer, report)
    document.build(list(_story(report)), onFirstPage=footer, onLaterPages=footer)
    return content.getvalue()


def _story(report: Report) -> Iterator[Flowable]:
    yield _text(f"CandidScan · Brain MRI · {AUTOMATIC}", STRONG)
    yield Spacer(0, 3)
    facts = [[_text(name, SMALL), _text(value)] for name, value in report.facts]
    rules = [("LINEABOVE", (0, 0), (-1, 0), 0.5, RULE), ("LINEBELOW", (0, -1), (-1, -1), 0.5, RULE)]
    yield Table(facts, [24 * mm, WIDTH - 24 * mm], style=[*CELLS, *rules])
    yield _text(report.headline, FINDING)
    yield _text(" ".join(report.reliability))
    height = PICTURE_HEIGHT if report.images[1:] else LONE_PICTURE_HEIGHT
    yield Spacer(0, 4)
    for image in report.images:
        yield Image(io.BytesIO(planes_png(image, (WIDTH / inch, height / inch))), WIDTH, height)
    yield _text(report.caption, SMALL)
    if report.lesions.rows:
        yield _text("Lesions", HEADING)
        yield from _lesions(report.lesions)
    yield from _section("Change since the prior", report.change)
    yield from _section("Caveats for this scan", report.caveats)
    yield from _section("Evidence", report.evidence)
    yield Spacer(0, 4)
    yield _text(" ".join(report.small_print), SMALL)


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(markup(text), style)


def _section(heading: str, lines: Iterable[str]) -> list[Flowable]:
    items = [Paragraph(markup(line), ITEM, bulletText="•") for line in lines]
    return [_text(heading, HEADING), *items] if items else []


def _lesions(table: LesionTable) -> Iterator[Flowable]:
    rows = [list(map(_text, row)) for row in table.rows[:LISTED_LESIONS]]
    others = len(table.columns) - 1
    yield Table(
        [[_text(name, SMALL) for name in table.columns], *rows],
        [12 * mm, *[(WIDTH - 12 * mm) / others] * others],
        style=[*CELLS, ("LINEBELOW", (0, 0), (-1, -1), 0.3, RULE)],
        repeatRows=1,
    )
    if unlisted := table.rows[LISTED_LESIONS:]:
        yield _text(f"Smaller lesions, listed in the JSON export: {len(unlisted)}")


def _draw_footer(report: Report, canvas: Canvas, _document: object) -> None:
    """A page that comes loose still says whose it is."""
    footer = _text(f"{report.filed_under} · {AUTOMATIC} · Page {canvas.getPageNumber()}", SMALL)
    footer.wrapOn(canvas, WIDTH, MARGIN)
    footer.drawOn(canvas, MARGIN + FRAME_PADDING, 9 * mm)
