"""The verdict: whether a scan is one that the models were tested on, and why not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Purpose, Sequence
from candidscan.inference.analysis import OUTLINE_ON, SequenceBasis, Verdict
from candidscan.inference.gate.model import GateOutput
from candidscan.inference.gate.sequence import UNLIKELY_SCORE, SequenceChoice, choose_sequence
from candidscan.inference.measure.head_size import impossible_scale
from candidscan.inference.supplied import Supplied

# The top of the range of `GateOutput.ood_score`, for what is refused without asking the network.
CERTAINLY_FOREIGN = 2.0
# Annotations colour a few pixels; a photograph or a colour map colours many.
COLOURED_SHARE = 0.25
FEWEST_HEAD_PX = 40
LOW_RESOLUTION_PX = 128
ADULT_YEARS = 18
ADDED_MODEL = (
    "An added model answers here. The input check does not know its training data, so it cannot "
    "tell whether this scan is like them."
)
# Secondary captures of MRI are often filed under these, so only the pixels can tell.
MR_MODALITIES = (None, "MR", "OT", "SC")
MODALITY_NAMES = {
    "CT": "a CT scan",
    "CR": "an X-ray",
    "DX": "an X-ray",
    "MG": "a mammogram",
    "US": "an ultrasound scan",
    "PT": "a PET scan",
    "NM": "a nuclear medicine scan",
    "XA": "an angiogram",
    "SEG": "a segmentation",
}


@dataclass(frozen=True)
class Scope:
    verdict: Verdict
    reasons: tuple[str, ...]
    ood_score: float
    sequence: Sequence = Sequence.OTHER
    basis: SequenceBasis | None = None
    has_possible_scale: bool = True
    """False if no head could be of the stated size, so that no size may be given."""
    choices: tuple[Sequence, ...] = ()
    unmeasured_on: str | None = None
    """As in `Analysis`."""


def judge(
    scan: Scan,
    gate_output: GateOutput | None,
    supplied: Supplied,
    thresholds: Mapping[str, float],
    added: Collection[Sequence] = (),
    *,
    has_error_risk: bool = False,
) -> Scope:
    """The verdict with its reasons, and the sequence to analyse the scan as.

    `gate_output` is None for a blank scan. `added` holds the sequences that an added model serves.
    Where the model `has_error_risk`, caution follows that, and not how unfamiliar the images look.
    """
    if gate_output is None:
        return Scope(Verdict.REFUSED, ("The image is blank.",), CERTAINLY_FOREIGN)
    if reason := _ruled_out(scan, gate_output):
        return Scope(Verdict.REFUSED, (reason,), CERTAINLY_FOREIGN)
    if gate_output.brain_score < thresholds["refuse_below"]:
        return Scope(
            Verdict.REFUSED, ("This does not look like a brain MRI.",), gate_output.ood_score
        )

    if scan.purpose is Purpose.LOCALIZER and not supplied.sequence:
        reason = "This is a localizer, which no model covers."
        return Scope(Verdict.CAUTION, (reason,), gate_output.ood_score, basis=SequenceBasis.HEADER)
    choice = choose_sequence(scan, gate_output, supplied.sequence)
    is_added, wrong_scale = choice.sequence in added, impossible_scale(scan, gate_output.head_px)
    reasons = (
        *_sequence_doubts(choice, is_added=is_added),
        *_image_doubts(gate_output, thresholds, judge_novelty=not (is_added or has_error_risk)),
        *([wrong_scale] if wrong_scale else []),
        *_patient_doubts(scan, supplied),
    )
    verdict = Verdict.CAUTION if reasons else Verdict.IN_SCOPE
    open_choices = gate_output.sequence_choices if choice.basis is SequenceBasis.PIXELS else ()
    choices = tuple(dict.fromkeys((choice.sequence, *open_choices))) if open_choices else ()
    sequence, basis, score = choice.sequence, choice.basis, gate_output.ood_score
    unmeasured_on = _unmeasured_on(scan, supplied, choice, gate_output)
    return Scope(verdict, reasons, score, sequence, basis, not wrong_scale, choices, unmeasured_on)


def _unmeasured_on(
    scan: Scan, supplied: Supplied, choice: SequenceChoice, gate_output: GateOutput
) -> str | None:
    if _is_child(scan, supplied):
        return "children"
    if supplied.after_treatment:
        return "scans from after treatment"
    is_unlikely = gate_output.sequence_scores.get(choice.sequence, 1) < UNLIKELY_SCORE
    return "scans that may be read as the wrong sequence" if choice.doubt and is_unlikely else None


def _is_child(scan: Scan, supplied: Supplied) -> bool:
    return supplied.child or (scan.age_years is not None and scan.age_years < ADULT_YEARS)


def _ruled_out(scan: Scan, gate_output: GateOutput) -> str | None:
    if scan.modality not in MR_MODALITIES:
        name = MODALITY_NAMES.get(str(scan.modality), "another kind of image")
        return f"The file's header says that this is {name}, not an MRI."
    if scan.colour_share > COLOURED_SHARE:
        return "This is a colour image, and the models read only greyscale MRI."
    if gate_output.head_px < FEWEST_HEAD_PX:
        return f"The image is too small to read: its subject spans {gate_output.head_px} pixels."
    return None


def _sequence_doubts(choice: SequenceChoice, *, is_added: bool) -> list[str]:
    sequence = choice.sequence
    if sequence not in OUTLINE_ON and not is_added:
        name = "this sequence" if sequence is Sequence.OTHER else sequence
        return [f"No model covers {name}. Contrast T1 and FLAIR are read best."]
    doubts = [choice.doubt] if choice.doubt else []
    return [*doubts, ADDED_MODEL] if is_added else doubts


def _image_doubts(
    gate_output: GateOutput, thresholds: Mapping[str, float], *, judge_novelty: bool
) -> list[str]:
    doubts = []
    if gate_output.brain_score < thresholds["doubt_below"]:
        doubts.append("The input check is not sure that this is a brain MRI.")
    elif gate_output.novelty > thresholds["novel_above"] and judge_novelty:
        doubts.append("The images look unlike the scans that the model was trained and tested on.")
    if gate_output.head_px < LOW_RESOLUTION_PX:
        doubts.append(f"Low resolution: the head spans only about {gate_output.head_px} pixels.")
    return doubts


def _patient_doubts(scan: Scan, supplied: Supplied) -> list[str]:
    doubts = []
    if _is_child(scan, supplied):
        doubts.append("The patient is a child, and the model was not tested on children.")
    if supplied.after_treatment:
        doubts.append(
            "The scan is from after treatment. The model cannot tell tumour from a cavity, "
            "scarring or radiation effects, and was not tested on that."
        )
    return doubts
