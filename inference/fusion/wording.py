"""A study's answer in words, for the terminal and the SR."""

from collections.abc import Iterator

from candidscan.inference.analysis import Side
from candidscan.inference.fusion.answer import StudyAnswer, StudyLesion


def study_lines(answer: StudyAnswer) -> Iterator[str]:
    """The finding, how far it can be trusted, each lesion, and the warnings."""
    yield answer.headline
    if answer.finding is not None:
        verdict = f"Verdict: {answer.verdict.replace('_', ' ')}."
        yield " ".join(filter(None, [verdict, answer.reliability]))
    for number, lesion in enumerate(answer.lesions, start=1):
        yield lesion_line(number, lesion)
    yield from (f"Caveat: {warning}" for warning in answer.warnings)


def lesion_line(number: int, lesion: StudyLesion) -> str:
    """Its place, its size, and the sequences that mark it."""
    return f"Lesion {number}: {', '.join(_lesion_words(lesion))}"


def _lesion_words(lesion: StudyLesion) -> Iterator[str]:
    if lesion.location:
        yield lesion.location
    elif lesion.side:
        yield "near the midline" if lesion.side is Side.MIDLINE else f"{lesion.side} side"
    if lesion.longest_mm is not None:
        yield f"{lesion.longest_mm:.0f} × {lesion.perpendicular_mm:.0f} mm"
    for name, volume_ml in (("core", lesion.core_ml), ("whole", lesion.whole_ml)):
        if volume_ml:
            yield f"{name} {volume_ml:.1f} ml" if volume_ml >= 0.1 else f"{name} under 0.1 ml"
    yield f"seen on {' and '.join(lesion.seen_on)}"
