"""An analysis in words, the same on the page and in the terminal."""

from collections.abc import Sequence

from data.facts import SeriesFacts
from data.vocabulary import TUMOUR_TYPES, Label
from inference.analysis import Analysis, Lesion, Side, Verdict

RESEARCH_ONLY = "For research only. Not a medical device."
AUTOMATIC = "Automatic result, for research only. Not a medical device."


def headline(analysis: Analysis) -> str:
    if analysis.verdict is Verdict.REFUSED:
        return "Refused: no finding is given"
    if analysis.label is None:
        return "No model covers this sequence"
    if analysis.label is Label.NONE:
        return "No lesion marked"
    if analysis.label is Label.TUMOUR:
        return "Tumour, type unknown"
    name = "pituitary tumour" if analysis.label is Label.PITUITARY else analysis.label
    return f"Tumour, most like {name}"


def score_words(analysis: Analysis) -> str:
    subject = "the type" if analysis.label in TUMOUR_TYPES else "this answer"
    return f"Raw score for {subject}: {analysis.score:.2f} (uncalibrated, not a probability)"


def verdict_words(analysis: Analysis) -> str:
    return " ".join([f"Input check: {analysis.verdict.replace('_', ' ')}.", *analysis.reasons])


def series_name(study: Sequence[Analysis], index: int) -> str:
    """Unique within the study. It uses the scanner's series number where there is one."""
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


def lesion_words(lesion: Lesion) -> str:
    parts = []
    if lesion.side:
        parts.append("near the midline" if lesion.side is Side.MIDLINE else f"{lesion.side} side")
    if lesion.longest_mm is None:
        box = lesion.box
        width, height = box.last_col - box.first_col + 1, box.last_row - box.first_row + 1
        parts.append(f"spans {width} × {height} px")
    else:
        parts.append(f"{lesion.longest_mm:.0f} × {lesion.perpendicular_mm:.0f} mm")
    if lesion.volume_ml is not None:
        parts.append(f"{lesion.volume_ml:.1f} ml" if lesion.volume_ml >= 0.1 else "under 0.1 ml")
    if lesion.image_number is not None:
        parts.append(f"widest on image {lesion.image_number}")
    if lesion.reaches_edge:
        parts.append("reaches the edge of the upload")
    return ", ".join(parts)
