"""The PDF of a study's result."""

import io
from collections.abc import Iterable, Iterator, Sequence

from pydicom import Dataset
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import inch, mm
from reportlab.platypus import Flowable, Image, Paragraph, Spacer, Table

from candidscan.data.readers.dicom.values import calendar_date, text
from candidscan.inference.exports.key_images import key_images, legend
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
    markup,
    paragraph,
)
from candidscan.inference.exports.planes import planes_png
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.presentation import LesionTable, Presentation
from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC, series_words
from candidscan.models.card import ModelCard
from candidscan.models.figures import tier_line
from candidscan.models.tier import Tier

PICTURE_HEIGHT, LONE_PICTURE_HEIGHT = 54 * mm, 68 * mm
LISTED_SERIES, LISTED_MARKS = 12, 20
ITEM = ParagraphStyle("item", BODY, leftIndent=10, allowWidows=0)
HEADING = ParagraphStyle("heading", STRONG, fontSize=9, spaceBefore=7, spaceAfter=2, keepWithNext=1)
NO_PRIOR = "No earlier study is linked to this one, so no change is given."
CALIPERS = (
    "Calipers are on lesion 1: its two diameters on its widest slice, and on a reformatted plane "
    "its longest one in the section shown."
)
LONGEST_VALUE = 200


def result_pdf(
    study: StudyResult,
    cards: Sequence[ModelCard],
    title: str,
    field_accuracy: str,
    change: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> bytes:
    """Return one page as a rule. A longer result goes on, so that no caveat is ever cut.

    It names the patient and the study if the reference's scan still has its `origin`.
    `remarks` are listed under the verdict.
    """
    words = Presentation.of(study)
    main, origin = words.main_analyses, study.series[study.answer.reference or 0].scan.origin
    identity = {"Reference": title, "Patient": ""}
    if origin:
        identity |= {"Patient": _patient_words(origin.tags), "Study": _study_words(origin.tags)}
    measured = [(each.card_among(cards), each.sequence, each.verdict) for each in main]
    models = dict.fromkeys(model.short_name for each in main for model in each.models)
    small_print = [*words.scores, f"Models: {', '.join(models)}"]
    story = [
        paragraph(f"{NAME} · Brain MRI · {AUTOMATIC}", STRONG),
        _facts([*identity.items(), *_series_facts(study, words)]),
        paragraph(words.headline, FINDING),
        paragraph(" ".join([words.verdict_words, *words.reliability])),
        *_bullets([*remarks, *words.reasons]),
        *_pictures(study),
        *_table(words.lesions),
        *_table(words.doubtful),
        *_section("Change since the prior", change or [NO_PRIOR]),
        *_section("Caveats for this scan", words.caveats),
        *_section("Evidence", [*(tier_line(tier, measured) for tier in Tier), field_accuracy]),
        Spacer(0, 4),
        paragraph(" ".join(line.removesuffix(".") + "." for line in small_print), SMALL),
    ]
    footer = " · ".join(filter(None, [title, identity["Patient"], AUTOMATIC]))
    return a4_pdf(story, title=f"{NAME} result", subject=AUTOMATIC, footer=footer)


def _series_facts(study: StudyResult, words: Presentation) -> list[tuple[str, str]]:
    """List the series, first those that the answer rests on. A stored one has no description."""
    used, lines = {*words.main, study.answer.reference, *study.registrations}, []
    for index in sorted(range(len(study.series)), key=lambda index: index not in used):
        description = study.series[index].scan.description
        quoted = f" “{description[:200]}”" if description else ""
        unused = "" if index in used else "; not outlined here"
        facts = series_words(words.series[index].facts)
        lines.append(f"{words.name_of(index)}{quoted}: {facts}{unused}")
    if len(lines) > LISTED_SERIES:
        lines[LISTED_SERIES:] = [f"and {len(lines) - LISTED_SERIES} more"]
    return [("" if number else "Series", line) for number, line in enumerate(lines)]


def _facts(facts: Iterable[tuple[str, str]]) -> Table:
    rows = [[paragraph(name, SMALL), paragraph(value)] for name, value in facts if value]
    rules = [("LINEABOVE", (0, 0), (-1, 0), 0.5, RULE), ("LINEBELOW", (0, -1), (-1, -1), 0.5, RULE)]
    return Table(rows, [24 * mm, WIDTH - 24 * mm], style=[*CELLS, *rules], spaceBefore=3)


def _pictures(study: StudyResult) -> Iterator[Flowable]:
    images = key_images(study)
    height = PICTURE_HEIGHT if images[1:] else LONE_PICTURE_HEIGHT
    yield Spacer(0, 4)
    for image in images:
        yield Image(io.BytesIO(planes_png(image, (WIDTH / inch, height / inch))), WIDTH, height)
    calipers = "" if images[0].measured is None else CALIPERS
    yield paragraph(f"{legend(study)} {calipers}", SMALL)


def _table(table: LesionTable) -> Iterator[Flowable]:
    if not table.rows:
        return
    listed, unlisted = table.rows[:LISTED_MARKS], table.rows[LISTED_MARKS:]
    rows = [list(map(paragraph, row)) for row in listed]
    yield paragraph(table.title, HEADING)
    yield Table(
        [[paragraph(name, SMALL) for name in table.columns], *rows],
        content_widths([table.columns, *listed], BODY),
        style=[*CELLS, ("LINEBELOW", (0, 0), (-1, -1), 0.3, RULE)],
        repeatRows=1,
    )
    if unlisted:
        yield paragraph(f"The JSON export lists {len(unlisted)} more.")
    yield paragraph(table.note, SMALL)


def _section(heading: str, lines: Sequence[str]) -> list[Flowable]:
    return [paragraph(heading, HEADING), *_bullets(lines)] if lines else []


def _bullets(lines: Iterable[str]) -> list[Paragraph]:
    return [Paragraph(markup(line), ITEM, bulletText="•") for line in lines]


def _patient_words(tags: Dataset) -> str:
    """Name, ID, birth date and sex, as far as they are stated."""
    spellings = (each.split("^") for each in _value(tags, "PatientName").split("="))
    names = (_joined(", ", family, " ".join(rest).strip()) for family, *rest in spellings)
    return _joined(
        " · ",
        _joined(" / ", *names),
        _named("ID", _value(tags, "PatientID")),
        _named("born", calendar_date(tags, "PatientBirthDate")),
        _named("sex", _value(tags, "PatientSex")),
    )


def _study_words(tags: Dataset) -> str:
    """Date, description, accession number, ID and UID, as far as they are stated."""
    return _joined(
        " · ",
        str(calendar_date(tags, "StudyDate") or ""),
        _value(tags, "StudyDescription"),
        _named("accession", _value(tags, "AccessionNumber")),
        _named("ID", _value(tags, "StudyID")),
        _named("UID", _value(tags, "StudyInstanceUID")),
    )


def _value(tags: Dataset, keyword: str) -> str:
    """Read a tag, cut short where it would not fit its place on a page."""
    value = text(tags, keyword)
    return value if len(value) <= LONGEST_VALUE else value[:LONGEST_VALUE] + "…"


def _named(name: str, value: object) -> str:
    return f"{name} {value}" if value else ""


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
