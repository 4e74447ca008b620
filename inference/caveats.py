"""What a reader should know about this one answer. Each caveat appears only when it applies."""

from collections.abc import Iterator

from candidscan.data.vocabulary import TUMOUR_TYPES, FileKind, Label, Purpose
from candidscan.inference.analysis import Analysis, Outline

CLEAR_SCORE = 0.7
SMALL_LESION_MM = 10
THICK_SLICE_MM = 6
NOT_RULED_OUT = "This does not rule out a tumour, and the model looks for no other disease."
OTHER_DISEASES = "Other diseases, such as a stroke or multiple sclerosis, can be marked as well."
OTHER_KINDS = (
    "A tumour of another kind, such as a metastasis, or an abscess often gets one of these three "
    "names too."
)
GENERAL = (NOT_RULED_OUT, OTHER_DISEASES, OTHER_KINDS)
"""These hold for every answer of their kind, so they come after those about the scan itself."""


def caveats(analysis: Analysis) -> tuple[str, ...]:
    return (*_of_input(analysis), *_of_sizes(analysis), *of_finding(analysis))


def of_finding(analysis: Analysis) -> Iterator[str]:
    if analysis.finding and analysis.outline is None:
        yield "This model draws no outline, so it does not show where a lesion is."
    # Where there is an error risk, that speaks for the finding.
    scored = analysis.error_risk is None or analysis.label in TUMOUR_TYPES
    if scored and analysis.score is not None and analysis.score < CLEAR_SCORE:
        yield "A close call: the raw score of this answer is low."
    if analysis.label is Label.NONE:
        yield NOT_RULED_OUT
    elif analysis.classes:
        yield "A lesion of a kind that this model does not know gets one of its names too."
    elif analysis.label is Label.TUMOUR and analysis.by_added_model:
        yield from ("This model gives no type.", OTHER_DISEASES)
    elif analysis.other_kind:
        yield (
            "It looks like none of glioma, meningioma and pituitary tumour. The model cannot name "
            "other kinds, and one of the three remains possible."
        )
    elif analysis.label is Label.TUMOUR:
        yield f"No type could be given on {analysis.sequence}; contrast T1 shows it best."
        yield OTHER_DISEASES
    elif analysis.label in TUMOUR_TYPES:
        if len(analysis.lesions) > 1:
            yield "One type is given for all marked lesions together."
        yield OTHER_KINDS


def _of_input(analysis: Analysis) -> Iterator[str]:
    if analysis.read_with:
        yield f"One network read {' + '.join(analysis.read_with)} together, and gave one answer."
    if analysis.facts.slices == 1:
        yield "One slice only: the rest of the brain was not seen."
    if analysis.facts.purpose is Purpose.DERIVED:
        yield "A reformat, projection or screen capture. The original series is a better input."
    if choices := analysis.sequence_choices:
        yield f"The sequence is unsure: {' or '.join(choices)}. It was read as {analysis.sequence}."


def _of_sizes(analysis: Analysis) -> Iterator[str]:
    lesions, facts = analysis.lesions, analysis.facts
    if not lesions:
        return
    if any(lesion.reaches_edge for lesion in lesions):
        yield "A lesion reaches the edge of what was uploaded, so it may be larger than measured."
    if analysis.outline is Outline.BOX:
        yield "This model draws boxes, which give no diameter or volume."
    elif facts.spacing_mm.in_plane is None:
        what = "A picture" if facts.file_kind is FileKind.PICTURE else "This file"
        yield f"{what} states no scale, so no size in millimetres is given."
    elif (
        lesions[0].longest_mm or SMALL_LESION_MM
    ) < SMALL_LESION_MM and not analysis.by_added_model:
        yield f"The mark is under {SMALL_LESION_MM} mm, smaller than most tumours the model saw."
    if facts.plane is None:
        yield "No orientation is stated, so no side is given."
    if analysis.supplied.pixel_mm or analysis.supplied.plane:
        yield "Where the file states none, scale and orientation are as you supplied them."
    thickness_mm = facts.spacing_mm.between_slices or 0
    if analysis.volume_ml and thickness_mm > THICK_SLICE_MM:
        yield f"Slices are {thickness_mm:.1f} mm apart, so the volume is rough."
