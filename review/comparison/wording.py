"""A comparison of two models in words."""

from candidscan.review.comparison.paired import Difference, Figure, Paired
from candidscan.review.comparison.scoreboard import Comparison
from candidscan.service.vocabulary import Source

TOO_FEW = "too few to tell"
TRUTHS = {
    None: "By the blind audit",
    Source.STATED: "By stated diagnoses",
    Source.EXTRACTED: "By diagnoses extracted from reports",
}
NO_TYPES = "One of the two named no type, so both are judged on their finding alone."


def points_words(difference: Difference) -> str:
    """Such as "+3.1 (+1.0 to +5.2)", in percentage points."""
    shares = (difference.value, difference.low, difference.high)
    return "{:+z.1f} ({:+z.1f} to {:+z.1f})".format(*(100 * share for share in shares))


def verdict_words(comparison: Comparison, first: str, second: str) -> str:
    """Say whether either model is wrong more often, by the first truth that is enough to tell."""
    for source, paired in comparison.items():
        if error := paired.figures[Figure.ERROR]:
            more = "more" if error.value > 0 else "less"
            verdict = (
                f"{first} is wrong {more} often than {second}"
                if error.is_clear
                else f"there is no clear difference between {first} and {second}"
            )
            rates = f"{error.first:.1%} against {error.second:.1%} wrong answers"
            gap = f"a difference of {points_words(error)} points"
            return f"{TRUTHS[source]}, {verdict}: {rates} on the same studies, {gap}."
    if any(paired.studies for paired in comparison.values()):
        return f"{first} against {second}: {TOO_FEW}, until more of their studies have been read."
    return f"No study that can be scored has answers by both {first} and {second}."


def basis_words(source: Source | None, paired: Paired) -> str:
    """Say what a paired difference rests on."""
    words = f"Diagnosed cases that both answered: {paired.studies:,}. They are not a random sample."
    if source is None:
        words = (
            f"Studies given for review that both answered: {paired.studies:,}. "
            f"Read blind: {paired.audited:,}. Reported: {paired.reported:,}."
        )
    return words if paired.has_types else f"{words} {NO_TYPES}"


def paired_rows(paired: Paired, *, on_tumours: bool) -> list[tuple[str, str, str, str]]:
    """Return each figure's name, its two values and their difference."""
    return [
        (figure.value, f"{each.first:.1%}", f"{each.second:.1%}", points_words(each))
        if each
        else (figure.value, "", "", TOO_FEW)
        for figure, each in paired.figures.items()
        if on_tumours or figure is not Figure.ERROR_ON_TUMOURS
    ]
