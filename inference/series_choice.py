"""Which of a study's series to show first or fold away, and which of two studies' to compare."""

from collections.abc import Sequence as Series
from dataclasses import dataclass
from typing import Self

from candidscan.data.vocabulary import FileKind, Plane, Purpose, Sequence
from candidscan.inference.analysis import Analysis, Verdict
from candidscan.inference.gate.coverage import FEW_SLICES

TESTED_SEQUENCES = (Sequence.T1C, Sequence.FLAIR)
DERIVED = "A derived series (reformat, projection or screen capture); the originals are shown."
PREFERRED = (Sequence.T1C, Sequence.FLAIR, Sequence.T2, Sequence.T1)


@dataclass(frozen=True)
class SeriesChoice:
    """Series are named by their index in the study."""

    best: tuple[int, ...]
    """The best contrast T1 and the best FLAIR; with neither, the best of what has an answer."""
    others: tuple[int, ...]
    folded: dict[int, str]
    """The series that are not shown, with the reason for each."""

    @classmethod
    def of(cls, series: Series[Analysis]) -> Self:
        has_original = any(_answered(each) and not _derived(each) for each in series)
        reasons = (_reason_to_fold(each, has_original=has_original) for each in series)
        folded = {index: reason for index, reason in enumerate(reasons) if reason}
        shown = [index for index in range(len(series)) if index not in folded]
        ranked = sorted(shown, key=lambda index: _rank(series[index]), reverse=True)
        firsts = [
            next((index for index in ranked if series[index].sequence is sequence), None)
            for sequence in TESTED_SEQUENCES
        ]
        best = tuple(index for index in firsts if index is not None) or tuple(ranked[:1])
        others = tuple(index for index in shown if index not in best)
        return cls(best, others, folded)


def _answered(analysis: Analysis) -> bool:
    return analysis.finding is not None


def _derived(analysis: Analysis) -> bool:
    return analysis.facts.purpose is Purpose.DERIVED


def _reason_to_fold(analysis: Analysis, *, has_original: bool) -> str | None:
    if _answered(analysis):
        return DERIVED if has_original and _derived(analysis) else None
    if analysis.facts.purpose is Purpose.LOCALIZER and analysis.facts.modality == "MR":
        return "A localizer, made to plan the scan."
    return analysis.reasons[0]


def _rank(analysis: Analysis) -> tuple[object, ...]:
    """Rank by the input alone. The finding would pick the series that agrees with a false mark."""
    facts = analysis.facts
    return (
        facts.slices >= FEW_SLICES,
        facts.file_kind is not FileKind.PICTURE,
        analysis.complete is not False,
        analysis.verdict is Verdict.IN_SCOPE,
        facts.plane is Plane.AXIAL,
        not facts.warnings,
        facts.slices,
    )


def is_complete(series: Series[Analysis]) -> bool | None:
    """Whether the best series are all complete. A slab beside a whole series takes nothing away."""
    known = {series[index].complete for index in SeriesChoice.of(series).best} - {None}
    return all(known) if known else None


def best_of_each_sequence(series: Series[Analysis]) -> dict[Sequence, int]:
    """Indices into `series`, among those with an answer."""
    choice = SeriesChoice.of(series)
    best: dict[Sequence, int] = {}
    for index in (*choice.best, *sorted(choice.others, key=lambda i: -series[i].facts.slices)):
        best.setdefault(series[index].sequence, index)
    return best


def shared_series(
    earlier: Series[Analysis], later: Series[Analysis]
) -> dict[Sequence, tuple[int, int]]:
    """The indices of the best pair in each sequence that both studies have.

    Sequences on which a lesion is marked come first, and among them contrast T1, then FLAIR.
    """
    one, other = best_of_each_sequence(earlier), best_of_each_sequence(later)
    order = dict.fromkeys((*PREFERRED, *one))
    pairs = [(each, (one[each], other[each])) for each in order if each in one and each in other]
    pairs.sort(key=lambda pair: not (earlier[pair[1][0]].finding or later[pair[1][1]].finding))
    return dict(pairs)
