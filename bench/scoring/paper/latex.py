"""Tables and text as LaTeX that pdfLaTeX compiles with booktabs and longtable alone."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

MOST_ROWS_ON_A_PAGE = 45
SYMBOLS = {
    **{letter: f"\\{letter}" for letter in "&%#_{}"},
    # A row's end would take a bracket or a star as its own option, and "?`" is a ligature.
    **{letter: f"{{{letter}}}" for letter in "[]*`"},
    **{letter: f"${letter}$" for letter in "<>|"},
    **{"$": r"\symbol{36}", "\\": r"$\backslash$", "~": r"\~{}", "^": r"\^{}", '"': "''"},
    **{"“": "``", "”": "''", "\u2018": "`", "\u2019": "'", "\u2013": "--", "\u2014": "---"},
    **{"×": r"$\times$", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "\u2212": "$-$"},
    **{"²": "$^2$", "³": "$^3$", "°": r"$^\circ$", "µ": r"$\mu$", "λ": r"$\lambda$"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"},
    **{"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"},
    **{x: f"$\\{unicodedata.name(x).split()[-1].lower()}$" for x in "αβγδεζηθικμνξπρστυφχψω"},
}
ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"},
}
PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=16mm]{geometry}
\usepackage{booktabs,longtable,graphicx}
\setlength{\tabcolsep}{4pt}
\sloppy
\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\setlength{\LTcapwidth}{\textwidth}
\begin{document}"""


@dataclass(frozen=True)
class PaperTable:
    """A table of text, which the HTML report and the LaTeX files both show."""

    name: str
    """That of its file."""
    caption: str
    header: Sequence[str]
    groups: Mapping[str, Sequence[Sequence[str]]]
    """The rows under each heading, which may be blank."""
    widths: Sequence[float] = ()
    """For a table of sentences, each column's share of the line."""

    @property
    def is_long(self) -> bool:
        return sum(len(rows) + 1 for rows in self.groups.values()) > MOST_ROWS_ON_A_PAGE


def as_latex(text: str) -> str:
    """Return text that stays text.

    A script that pdfLaTeX lacks is kept for XeLaTeX and LuaLaTeX, and else shown by its numbers.
    """
    printable = "".join(x if x.isprintable() else " " for x in unicodedata.normalize("NFC", text))
    parts = []
    for is_known, run in groupby(printable, lambda letter: _letter(letter) is not None):
        letters = "".join(run)
        if is_known:
            hyphens = re.sub(r"(?<![\w-])-(?=\d)", "\u2212", letters)
            spelled = (_letter(x) or "" for x in hyphens)
            parts += [
                x + "{}" * (x == after == "-")
                for x, after in zip(spelled, hyphens[1:] + " ", strict=True)
            ]
        else:
            numbers = " ".join(f"U+{ord(letter):04X}" for letter in letters)
            parts.append(rf"{{\ifdefined\Umathchar {letters}\else[{numbers}]\fi}}")
    return "".join(parts)


def _letter(letter: str) -> str | None:
    if letter in SYMBOLS or letter.isascii():
        return SYMBOLS.get(letter, letter)
    parts = unicodedata.normalize("NFD", letter)
    base, marks = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and marks in ACCENTS:
        return f"\\{ACCENTS[marks]}{{{base}}}"
    return None


def table_file(table: PaperTable) -> str:
    """Return a tabular for a paper's own `table` environment, or a longtable to stand alone."""
    return _table(table) if table.is_long else f"% {as_latex(table.caption)}\n{_table(table)}"


def _table(table: PaperTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(as_latex, cells)) + r" \\"

    count, kind = len(table.header), "longtable" if table.is_long else "tabular"
    wrapped = "".join(rf"p{{{share}\linewidth}}" for share in table.widths)
    columns = wrapped or "l" + "r" * (count - 1)
    head = [r"\toprule", line(table.header), r"\midrule"]
    if table.is_long:
        head = [
            rf"\caption[]{{{as_latex(table.caption)}}} \\",
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
        ]
    lines = [rf"\begin{{{kind}}}{{{columns}}}", *head]
    for heading, rows in table.groups.items():
        if heading:
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\textbf{{{as_latex(heading)}}}}} \\*")
        lines += [r"\quad " * (bool(heading) and not table.widths) + line(row) for row in rows]
    return "\n".join([*lines, r"\bottomrule", rf"\end{{{kind}}}", ""])


def document(
    sections: Mapping[str, str], tables: Sequence[PaperTable], figures: Mapping[str, str]
) -> str:
    """Return a whole document: paragraphs by heading, tables, and captions by the figure's file."""
    lines = [PREAMBLE]
    lines += [f"\\section*{{{heading}}}\n{as_latex(text)}\n" for heading, text in sections.items()]
    for table in (each for each in tables if not each.is_long):
        lines += [
            rf"\begin{{table}}[!htbp]\centering\small\caption[]{{{as_latex(table.caption)}}}",
            rf"\medskip\fitted{{{_table(table)}}}\end{{table}}",
        ]
    for file, caption in figures.items():
        lines += [
            rf"\begin{{figure}}[!htbp]\centering\fitted{{\includegraphics{{{file}}}}}",
            rf"\caption[]{{{as_latex(caption)}}}\end{{figure}}",
        ]
    lines += [r"\clearpage\footnotesize", *(_table(each) for each in tables if each.is_long)]
    return "\n".join([*lines, r"\end{document}", ""])
