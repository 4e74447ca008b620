"""What is said of a study, the same on the page, in the terminal and in every export."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from candidscan.data.vocabulary import Purpose
from candidscan.inference.analysis import Analysis, Lesion, Outline, Side, Verdict
from candidscan.inference.caveats import GENERAL, of_finding
from candidscan.inference.fusion.alone import answer_alone
from candidscan.inference.fusion.answer import StudyAnswer, StudyLesion, StudyResult
from candidscan.inference.reliability import at_prevalence
from candidscan.inference.series_choice import SeriesChoice
from candidscan.inference.wording import (
    assumption_words,
    chance_words,
    overlap_words,
    risk_words,
    score_lines,
    series_name,
    series_words,
    unmeasured_words,
)

NOT_GIVEN = "not given"
NAMED_REFUSALS = 3
RISK = "Chance not a tumour"
DOUBTFUL_NOTE = "A doubtful mark is not counted in the finding or a volume, and is in no mask."
NO_JOINT_RISK = "No chance of error has been measured for several series together."
NO_RISK = "This model does not estimate how likely its answer is to be wrong."
# How a cell reads in a sentence, where it has no heading above it.
PHRASES = {
    "Core": "core {}",
    "Whole": "whole {}",
    "Widest on": "widest on {}",
    "Seen on": "seen on {}",
    "Where to look": "look at {}",
    RISK: "chance that it is not a tumour: {}",
}


@dataclass(frozen=True)
class LesionTable:
    """Marks as plain text. The first column numbers the marks from 1."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str

    @classmethod
    def of(
        cls, title: str, noun: str, marks: Iterable[Mapping[str, str]], note: str, risk_note: str
    ) -> Self:
        """Build it from each mark's cells by column. A column that is all empty is left out."""
        rows = [{noun: str(number), **cells} for number, cells in enumerate(marks, start=1)]
        names = dict.fromkeys(name for row in rows for name in row)
        columns = tuple(name for name in names if any(row[name] for row in rows))
        cells = tuple(tuple(row[name] or NOT_GIVEN for name in columns) for row in rows)
        return cls(title, columns, cells, f"{note} {risk_note}" if RISK in columns else note)

    @property
    def lines(self) -> list[str]:
        """Each row as a line of text, such as "Lesion 1: left side, 12 × 9 mm"."""
        return [f"{self.columns[0]} {row[0]}: {', '.join(self._phrases(row))}" for row in self.rows]

    def _phrases(self, row: tuple[str, ...]) -> Iterator[str]:
        for column, cell in zip(self.columns[1:], row[1:], strict=True):
            if cell != NOT_GIVEN:
                yield PHRASES.get(column, "{}").format(cell)


@dataclass(frozen=True)
class Presentation:
    """A study's answer in words. A lone series or picture is a study of one series."""

    answer: StudyAnswer
    series: Sequence[Analysis]
    prevalence: float | None = None
    """A site's own share of studies with a tumour, at which the risks are then worded."""

    @classmethod
    def of(cls, study: StudyResult) -> Self:
        return cls(study.answer, [result.analysis for result in study.series])

    @classmethod
    def of_series(cls, analysis: Analysis) -> Self:
        """Present one series by itself."""
        return cls(answer_alone(analysis), [analysis])

    @property
    def headline(self) -> str:
        return self.answer.headline

    @property
    def verdict(self) -> Verdict:
        return self.answer.verdict

    @property
    def verdict_words(self) -> str:
        return f"Verdict: {self.verdict.replace('_', ' ')}."

    @cached_property
    def main(self) -> list[int]:
        """The series that outline the core and the whole abnormality, or else the best one."""
        answer = self.answer
        outlining = [each for each in (answer.core_series, answer.whole_series) if each is not None]
        if answer.reference is None:
            return list(SeriesChoice.of(self.series).best[:1]) or [0]
        return list(dict.fromkeys(outlining)) or [answer.reference]

    @property
    def main_analyses(self) -> list[Analysis]:
        return [self.series[index] for index in self.main]

    @property
    def is_fused(self) -> bool:
        """Whether more than one series was outlined. If not, each lesion is one mark."""
        return bool(self.answer.fits)

    @property
    def has_inner_core(self) -> bool:
        """Whether one outline holds both the core and the whole abnormality, and has the size."""
        return self.main_analyses[0].has_core

    @property
    def trust(self) -> str:
        """One sentence on how far to trust the finding. It is empty where there is no finding."""
        answer = self.answer
        if answer.finding is None:
            return ""
        if unmeasured := [each.unmeasured_on for each in self.main_analyses if each.unmeasured_on]:
            return unmeasured_words(unmeasured[0])
        if answer.error_risk is not None:
            return risk_words(self._at_site(answer.error_risk, answer.finding), self.prevalence)
        has_own_risk = self.main_analyses[0].error_risk is not None
        return answer.reliability or (NO_JOINT_RISK if has_own_risk else NO_RISK)

    @property
    def reliability(self) -> list[str]:
        """`trust`, how the series agree, and the expected overlap, where given."""
        dice = None if self.is_fused else self.main_analyses[0].expected_dice
        lines = [self.trust, self.answer.reliability, None if dice is None else overlap_words(dice)]
        return list(dict.fromkeys(filter(None, lines)))

    @property
    def reasons(self) -> list[str]:
        """What lies behind the verdict. Where the study gives no reason, its series give theirs."""
        answer, reasons = self.answer, list(self.answer.warnings)
        is_unexplained = answer.verdict is Verdict.CAUTION and not reasons
        if answer.reference is not None and not is_unexplained:
            return [*reasons, *self._refusals()]
        if len(self.series) == 1:
            return list(dict.fromkeys([*self.series[0].reasons, *reasons]))
        reasons += [
            f"{self.name_of(index)}: {' '.join(each.reasons)}"
            for index, each in enumerate(self.series)
            if set(each.reasons) - set(answer.warnings)
            and (answer.finding is None or each.finding is not None)
        ]
        return reasons if answer.finding is None else [*reasons, *self._refusals()]

    def _refusals(self) -> Iterator[str]:
        """Yield a sentence for each cause for which series were left out as not brain MRI."""
        names = defaultdict(list)
        for index, each in enumerate(self.series):
            if each.verdict is Verdict.REFUSED and each.facts.purpose is not Purpose.LOCALIZER:
                names[" ".join(each.reasons)].append(self.name_of(index))
        for cause, own in names.items():
            which = ", ".join(own) if len(own) <= NAMED_REFUSALS else f"{len(own)} series"
            yield f"Refused, and left out of this answer: {which}. {cause}"

    @property
    def caveats(self) -> list[str]:
        """The caveats of the main series: those about this scan, and then the general ones.

        One that not all of them have names its sequence. A series whose own finding is not the
        study's has no say on the finding.
        """
        main, sequences = self.main_analyses, defaultdict(list)
        has_basis = any(each.label == self.answer.label for each in main)
        for each in main:
            overruled = set(
                of_finding(each) if has_basis and each.label != self.answer.label else ()
            )
            for note in dict.fromkeys(note for note in each.notes if note not in overruled):
                sequences[note].append(each.sequence)
        own = [
            note if len(names) == len(main) else f"{' and '.join(names)}: {note}"
            for note, names in sequences.items()
            if note not in GENERAL
        ]
        return [*own, *(note for note in sequences if note in GENERAL)]

    @property
    def scores(self) -> list[str]:
        """The type's probability and the raw score, on the first main series with this finding."""
        agreeing = [each for each in self.main_analyses if each.finding == self.answer.finding]
        return [
            f"{each.sequence}: {line}" if self.is_fused else line
            for each in agreeing[:1]
            for line in score_lines(each)
        ]

    @cached_property
    def lesions(self) -> LesionTable:
        """The largest comes first. A lone lesion's risk is left to `trust`, unless it is higher."""
        rows = [self._row(each, self._extent(each)) for each in self.answer.lesions]
        if len(rows) == 1 and (stated := self.answer.error_risk) is not None:
            higher = max(stated, self.answer.lesions[0].error_risk or 0)
            if self._chance(higher) == self._chance(stated):
                del rows[0][RISK]
        return LesionTable.of("Lesions", "Lesion", rows, self._sources(), self.risk_note)

    @cached_property
    def doubtful(self) -> LesionTable:
        """They are shown apart from the lesions, and without a volume, which they do not add to."""
        rows = (
            self._row(each, {"Where to look": self._place(each)}) for each in self.answer.doubtful
        )
        return LesionTable.of(
            "Doubtful marks, not counted", "Doubtful mark", rows, DOUBTFUL_NOTE, self.risk_note
        )

    @property
    def risk_note(self) -> str:
        return f"Each chance {assumption_words(self.prevalence)}."

    @property
    def outer_outline(self) -> Outline:
        """What an outline other than a core covers. On plain T1 it is not the whole abnormality."""
        if self.answer.whole_series is not None:
            return Outline.WHOLE
        is_box = self.series[self.answer.reference or 0].outline is Outline.BOX
        return Outline.BOX if is_box and not self.is_fused else Outline.LESION

    def name_of(self, series: int) -> str:
        return series_name(self.series, series)

    def mark_of(self, lesion: StudyLesion) -> Lesion:
        """Return the mark on one series that gives this lesion its size."""
        return self.series[lesion.measured_on].marks[lesion.measured_lesion]

    def lines(self) -> Iterator[str]:
        """Yield the whole answer as plain text, for the terminal and the SR."""
        yield from (self.headline, self.verdict_words)
        yield from (*self.reasons, *self.reliability, *self.scores)
        for index in self.main:
            yield f"Input: {self.name_of(index)}, {series_words(self.series[index].facts)}"
        for table in (self.lesions, self.doubtful):
            if table.rows:
                yield from (*table.lines, table.note)
        yield from (f"Caveat: {caveat}" for caveat in self.caveats)

    def _at_site(self, risk: float, marked: bool) -> float:
        return at_prevalence(risk, self.prevalence, marked=marked) if self.prevalence else risk

    def _chance(self, risk: float | None) -> str:
        return chance_words(None if risk is None else self._at_site(risk, True))

    def _row(self, lesion: StudyLesion, middle: dict[str, str]) -> dict[str, str]:
        return {
            "Location": lesion.location or _side_words(lesion.side),
            "Size": _size_words(self.mark_of(lesion)) + ", cut off" * lesion.reaches_edge,
            **middle,
            RISK: self._chance(lesion.error_risk),
        }

    def _extent(self, lesion: StudyLesion) -> dict[str, str]:
        volumes = {"Core": volume_words(lesion.core_ml), "Whole": volume_words(lesion.whole_ml)}
        if self.is_fused:
            return volumes | {"Seen on": " and ".join(lesion.seen_on)}
        if not self.has_inner_core:
            volumes = {"Volume": volume_words(self.mark_of(lesion).volume_ml)}
        return volumes | {"Widest on": self._slice(lesion)}

    def _place(self, lesion: StudyLesion) -> str:
        """Name the series, the slice and, where no side or slice leads to it, the pixel."""
        parts = [self.name_of(lesion.measured_on) if self.series[1:] else "", self._slice(lesion)]
        if lesion.side is None or not parts[1]:
            box = self.mark_of(lesion).box
            row, column = (box.first_row + box.last_row) // 2, (box.first_col + box.last_col) // 2
            parts.append(f"row {row}, column {column}")
        return ", ".join(filter(None, parts))

    def _slice(self, lesion: StudyLesion) -> str:
        """Name the slice on which it is widest; empty where the series has only one."""
        if self.series[lesion.measured_on].facts.slices == 1:
            return ""
        number = self.mark_of(lesion).image_number
        return f"slice {lesion.viewer_slice + 1}" if number is None else f"image {number}"

    def _sources(self) -> str:
        """Say what was outlined, and on which series."""
        core, whole = self.answer.core_series, self.answer.whole_series
        if self.has_inner_core:
            sequence = self.main_analyses[0].sequence
            return f"Outlined: {Outline.WHOLE}, which gives the size, and its core, on {sequence}."
        if core is not None and whole is not None:
            return (
                f"Core from {self.series[core].sequence}. Whole abnormality from "
                f"{self.series[whole].sequence}. The size is the core's, where there is one."
            )
        outline = self.outer_outline if core is None else Outline.CORE
        return f"Outlined: {outline}, on {self.main_analyses[0].sequence}."


def _side_words(side: Side | None) -> str:
    if side is None:
        return ""
    return "near the midline" if side is Side.MIDLINE else f"{side} side"


def _size_words(mark: Lesion) -> str:
    """Give the two diameters, or without a scale the box in pixels."""
    if mark.longest_mm is not None:
        return f"{mark.longest_mm:.0f} × {mark.perpendicular_mm:.0f} mm"
    box = mark.box
    return f"box of {box.last_col - box.first_col + 1} × {box.last_row - box.first_row + 1} px"


def volume_words(volume_ml: float | None) -> str:
    """Word a volume. It is empty where none was measured, and "none" where it is zero."""
    if not volume_ml:
        return "" if volume_ml is None else "none"
    return f"{volume_ml:.1f} ml" if volume_ml >= 0.1 else "under 0.1 ml"
