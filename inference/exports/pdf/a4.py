"""What every PDF shares: A4 pages with a footer, the styles, and fonts for any text."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

import matplotlib
from reportlab import rl_config
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Paragraph, SimpleDocTemplate

from candidscan.inference.product import NAME

rl_config.useA85 = 0  # ASCII85 runs in pure Python, and makes each picture a quarter larger

REGULAR, BOLD = "DejaVuSans", "DejaVuSans-Bold"
# PDF viewers supply these. Each holds the letters of the character set beside it.
EAST_ASIAN = {"HeiseiKakuGo-W5": "cp932", "STSong-Light": "gbk", "HYGothic-Medium": "cp949"}

MARGIN, FRAME_PADDING, GUTTER = 14 * mm, 6, 10
WIDTH = A4[0] - 2 * (MARGIN + FRAME_PADDING)
GREY, RULE = colors.HexColor("#555555"), colors.HexColor("#bbbbbb")
BODY = ParagraphStyle("body", fontName=REGULAR, fontSize=8, leading=10.5, bulletFontName=REGULAR)
STRONG = ParagraphStyle("strong", BODY, fontName=BOLD)
SMALL = ParagraphStyle("small", BODY, fontSize=7, leading=9, textColor=GREY)
FINDING = ParagraphStyle("finding", STRONG, fontSize=14, leading=17, spaceBefore=8, spaceAfter=3)
CELLS = [
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ("FONTNAME", (0, 0), (-1, -1), REGULAR),
    ("LEFTPADDING", (0, 0), (-1, -1), 0),
    ("TOPPADDING", (0, 0), (-1, -1), 1),
    ("BOTTOMPADDING", (0, 0), (-1, -1), 2),
]


def a4_pdf(story: Iterable[Flowable], *, title: str, subject: str, footer: str) -> bytes:
    """Lay the story out on A4. Each page carries `footer`, so a loose one says what it is of."""

    def draw_footer(canvas: Canvas, _document: object) -> None:
        line = paragraph(f"{footer} · Page {canvas.getPageNumber()}", SMALL)
        line.wrapOn(canvas, WIDTH, MARGIN)
        line.drawOn(canvas, MARGIN + FRAME_PADDING, 9 * mm)

    _register_fonts()
    content = io.BytesIO()
    document = SimpleDocTemplate(
        content,
        pagesize=A4,
        leftMargin=MARGIN,
        rightMargin=MARGIN,
        topMargin=MARGIN - 3 * mm,
        bottomMargin=MARGIN + 2 * mm,
        title=title,
        subject=subject,
        author=NAME,
        initialFontName=REGULAR,
        invariant=True,
    )
    document.build(list(story), onFirstPage=draw_footer, onLaterPages=draw_footer)
    return content.getvalue()


def paragraph(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    """Return any text as a paragraph. Nothing in it is read as markup."""
    _register_fonts()
    return Paragraph(markup(text), style)


def content_widths(rows: Sequence[Sequence[str]], style: ParagraphStyle) -> list[float]:
    """Share the page's width among columns by their text. If it is too narrow, the widest wrap."""
    _register_fonts()
    widths = [
        max(pdfmetrics.stringWidth(cell, REGULAR, style.fontSize) for cell in column) + GUTTER
        for column in zip(*rows, strict=True)
    ]
    while sum(widths) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    return [width + (WIDTH - sum(widths)) / len(widths) for width in widths]


@cache
def _register_fonts() -> frozenset[int]:
    """Embed DejaVu, which matplotlib ships, and return the code points that it has."""
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    own = [TTFont(name, folder / f"{name}.ttf") for name in (REGULAR, BOLD)]
    for font in (*own, *map(UnicodeCIDFont, EAST_ASIAN)):
        pdfmetrics.registerFont(font)
    return frozenset(own[0].face.charToGlyph)


def markup(text: str) -> str:
    """Return text as ReportLab's markup, each letter in a font that has it.

    A letter that no font has is spelled by its code point, so that no name looks whole.
    """
    parts = []
    for font, letters in groupby(" ".join(text.split()), _font_of):
        if font is None:
            parts += [f"[U+{ord(letter):04X}]" for letter in letters]
        else:
            run = escape("".join(letters))
            parts.append(run if font == REGULAR else f'<font name="{font}">{run}</font>')
    return "".join(parts)


def _font_of(letter: str) -> str | None:
    if not letter.isprintable():
        return None
    if ord(letter) in _register_fonts():
        return REGULAR
    return next(
        (font for font, codec in EAST_ASIAN.items() if letter.encode(codec, "ignore")), None
    )
