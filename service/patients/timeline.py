"""A patient's sizes from study to study, each with how far it may be off."""

from collections.abc import Callable
from dataclasses import dataclass

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Analysis
from candidscan.inference.follow.changes import total_product_mm2
from candidscan.inference.follow.follow_up import floor_for
from candidscan.inference.measure.comparison import typical_error
from candidscan.inference.series_choice import PREFERRED, best_of_each_sequence
from candidscan.models.card import ModelCard
from candidscan.models.figures import volume_errors
from candidscan.service.patients.links import Visit


@dataclass(frozen=True)
class Size:
    value: float | None
    """0 where no lesion is marked, and None where the files give no scale."""
    band: tuple[float, float] | None = None


@dataclass(frozen=True)
class Point:
    day: int
    code: str
    analysis: Analysis
    volume_ml: Size
    """Its band is the model's typical error against a reference outline."""
    product_mm2: Size
    """Summed over the lesions. Its band is the noise floor."""


def timelines(
    visits: list[Visit], cards_of: Callable[[Analysis], list[ModelCard]]
) -> dict[Sequence, list[Point]]:
    """Return a timeline for each sequence, whose outlines differ in meaning, the longest first.

    Studies without a date, or whose answer is hidden, are left out.
    """
    lines: dict[Sequence, list[Point]] = {each: [] for each in PREFERRED}
    for visit in visits:
        if visit.day is None or visit.case.row.answer_hidden:
            continue
        answers = [stored.analysis for stored in visit.case.series]
        for sequence, index in best_of_each_sequence(answers).items():
            analysis = answers[index]
            sizes = _volume(analysis, cards_of(analysis)[0]), _product(analysis)
            lines.setdefault(sequence, []).append(
                Point(visit.day, visit.case.row.code, analysis, *sizes)
            )
    ranked = sorted(lines.items(), key=lambda line: -len(line[1]))
    return {sequence: points for sequence, points in ranked if points}


def _volume(analysis: Analysis, card: ModelCard) -> Size:
    volume_ml, error = analysis.volume_ml, typical_error(volume_errors(card, analysis.sequence))
    if not volume_ml or error is None:
        return Size(volume_ml)
    return Size(volume_ml, (max(volume_ml * (1 - error), 0), volume_ml * (1 + error)))


def _product(analysis: Analysis) -> Size:
    product_mm2, floor = total_product_mm2(list(analysis.lesions)), floor_for(analysis)
    if product_mm2 is None:
        return Size(None if analysis.finding else 0)
    return Size(product_mm2, floor.products_around(product_mm2) if floor else None)
