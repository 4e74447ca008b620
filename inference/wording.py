"""Single phrases about an answer. `presentation` puts them together."""

import re
from collections.abc import Iterator, Sequence

from candidscan.data.facts import SeriesFacts
from candidscan.data.vocabulary import TUMOUR_TYPES, FileKind, Label
from candidscan.inference.analysis import Analysis, Verdict
from candidscan.inference.networks.probability import COVERAGE
from candidscan.inference.series_choice import is_complete

RESEARCH_ONLY = "For research only. Not a medical device."
AUTOMATIC = "Automatic result, for research only. Not a medical device."
NEVER_NONE = "this model cannot say “no tumour”"
NOT_READ = "This model does not read this series."


def study_headline(
    series: Sequence[Analysis], shown: Sequence[int], basis: Analysis | None, doubtful: int = 0
) -> str:
    """Return a study's headline. `shown` are its series that have an answer.

    `basis` is the series that gives the type of its tumour, and None if it has no tumour marked.
    `doubtful` counts its doubtful marks. Loose pictures may be of different people, so they are
    counted instead.
    """
    if not shown:
        return headline(series[0]) if len(series) == 1 else "No series could be given a finding"
    if basis is None:
        return _no_lesion_headline(doubtful, is_complete(series))
    if len(shown) > 1 and all(series[i].facts.file_kind is FileKind.PICTURE for i in shown):
        if not all(series[index].can_say_none for index in shown):
            return f"Each of {len(shown)} pictures has its own answer; {NEVER_NONE}"
        marked = sum(bool(series[index].finding) for index in shown)
        return f"A lesion is marked on {marked} of {len(shown)} pictures"
    return headline(basis)


def headline(analysis: Analysis) -> str:
    if analysis.verdict is Verdict.REFUSED:
        return "Refused: no finding is given"
    if analysis.label is None:
        is_unread = any(reason.startswith(NOT_READ) for reason in analysis.reasons)
        return "No finding from this model" if is_unread else "No model covers this sequence"
    if analysis.label is Label.NONE:
        return _no_lesion_headline(len(analysis.doubtful), analysis.complete)
    if not analysis.can_say_none:
        return f"If this is a tumour, it is most like {analysis.label}; {NEVER_NONE}"
    if analysis.classes and analysis.label is not Label.TUMOUR:
        return f"Lesion; this model calls it {analysis.label}"
    if analysis.other_kind:
        return "Tumour; a tumour of another kind is likely"
    if analysis.label is Label.TUMOUR:
        return "Tumour, type unknown"
    return f"Tumour; if one of three types, {analysis.label}"


def of_incomplete_study(words: str) -> str:
    """Return a study's headline, for when whole series of it are missing."""
    return re.sub(r"^No lesion marked(?! on)", "No lesion marked on an incomplete study", words)


def _no_lesion_headline(doubtful: int, complete: bool | None) -> str:
    unmarked = "No lesion marked" + (" on an incomplete series" if complete is False else "")
    marks = "1 doubtful mark" if doubtful == 1 else f"{doubtful} doubtful marks"
    return f"{unmarked}, but {marks} to look at" if doubtful else unmarked


def score_lines(analysis: Analysis) -> Iterator[str]:
    """Yield the type with its condition, its probability or why it has none, and the raw score."""
    typed = len(analysis.classes) > 1 if analysis.classes else analysis.label in TUMOUR_TYPES
    if typed and analysis.classes:
        own = ", ".join(analysis.classes)
        yield f"If this is one of the model's classes ({own}), it is most like {analysis.label}."
    elif typed:
        three = "glioma, meningioma or pituitary tumour"
        yield f"If this is one of these three ({three}), it is most like {analysis.label}."
        yield _probability_words(analysis)
    if analysis.score is not None:
        subject = "the type" if typed or analysis.other_kind else "this answer"
        yield f"Raw score for {subject}: {analysis.score:.2f} (uncalibrated, not a probability)"


def _probability_words(analysis: Analysis) -> str:
    if analysis.probability is not None:
        chance = "over 99%" if analysis.probability > 0.99 else f"{analysis.probability:.0%}"
        types = " or ".join(analysis.label_set or ())
        return f"Calibrated probability, in that case: {chance}. {COVERAGE:.0%} set: {types}."
    if analysis.verdict is Verdict.CAUTION:
        return "No probability is given: calibration does not hold under caution."
    if not analysis.by_added_model and analysis.sequence != "T1c":
        return "No probability is given: the types were calibrated on contrast T1 only."
    kind = "series" if analysis.facts.slices > 1 else "single slices"
    return f"No probability is given: this model was not calibrated on {kind}."


def risk_words(risk: float, prevalence: float | None) -> str:
    """Word the chance that a finding is wrong."""
    return (
        f"{_one_in(risk)} findings like this one {'were' if risk > 0.55 else 'was'} wrong "
        f"on other patients' scans (this {assumption_words(prevalence)})."
    )


def assumption_words(prevalence: float | None) -> str:
    """Say what share of tumours a risk assumes: a site's own, or else the one it was fitted at."""
    if prevalence is None:
        return "assumes that half of all scans have a tumour"
    return f"assumes that {100 * prevalence:.2g}% of scans have a tumour, as at this site"


def unmeasured_words(unmeasured_on: str) -> str:
    return f"How often the model is wrong has not been measured on {unmeasured_on}."


def chance_words(risk: float | None) -> str:
    """Word one mark's risk for a table, whose note must give `assumption_words`."""
    return "" if risk is None else _one_in(risk).lower().replace("fewer than", "under")


def overlap_words(expected_dice: float) -> str:
    return (
        f"If this is a tumour, expect the outline to overlap the true one by about "
        f"{round(expected_dice * 20) / 20:.0%} (Dice)."
    )


def _one_in(risk: float) -> str:
    """Round a risk, no finer than the few hundred validation patients can support."""
    if risk > 0.55:
        return f"About {min(round(10 * risk), 9)} in 10"
    if risk < 1 / 50:
        return "Fewer than 1 in 50"
    return f"About 1 in {round(1 / risk) if risk > 0.1 else 5 * round(0.2 / risk)}"


def sequence_question(analysis: Analysis) -> str:
    """Ask which sequence it is. Empty unless the pixels left that open."""
    if not analysis.sequence_choices:
        return ""
    return (
        f"Which sequence is this? The images could be {' or '.join(analysis.sequence_choices)}. "
        f"Until you say, they are read as {analysis.sequence}."
    )


def series_name(study: Sequence[Analysis], index: int) -> str:
    """Name a series uniquely within its study, by the scanner's number where there is one."""
    analysis, number = study[index], study[index].facts.series_number
    sharing = [i for i, each in enumerate(study) if each.facts.series_number == number]
    if number is None:
        name = f"file {sharing.index(index) + 1}"
    else:
        name = f"series {number}" + (f".{sharing.index(index) + 1}" if sharing[1:] else "")
    return name if analysis.verdict is Verdict.REFUSED else f"{analysis.sequence} ({name})"


def series_words(facts: SeriesFacts) -> str:
    slices = "1 slice" if facts.slices == 1 else f"{facts.slices} slices"
    parts = [facts.plane, slices, f"{facts.cols} × {facts.rows} px"]
    spacing = facts.spacing_mm
    if spacing.in_plane:
        known = (spacing.between_cols, spacing.between_rows, spacing.between_slices)
        parts.append(" × ".join(f"{mm:.3g}" for mm in known if mm) + " mm")
    return ", ".join(part for part in parts if part)
