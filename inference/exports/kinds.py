"""The kinds of export, and which of them a result supports."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from candidscan.data.nifti_placement import with_slices_in_place
from candidscan.data.readers.masks import is_flat, mask_nifti, mask_png, nifti_bytes
from candidscan.data.vocabulary import Export
from candidscan.inference.analysis import Analysis, Result
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.fusion.answer import StudyAnswer, StudyResult
from candidscan.inference.wording import AUTOMATIC
from candidscan.models.card import ModelCard

NO_FIELD_ACCURACY = "No field accuracy has been measured for this model at this site."
OUTSIDE_A_SITE = "No field accuracy is given: a site measures it, and this was made outside one."
LABELS_NOTE = "Automatic, for research only. 1 tumour core, 2 rest of the abnormality."


@dataclass(frozen=True)
class ExportFile:
    field: str
    """Its name in JSON output."""
    suffix: str
    content: bytes


def answer_fields(analysis: Analysis) -> dict[str, Any]:
    """Return a series' facts and its answer in one flat mapping, as the JSON outputs hold them."""
    answer = analysis.model_dump(mode="json", exclude={"facts"})
    return asdict(analysis.facts) | answer | {"notice": AUTOMATIC}


def study_fields(answer: StudyAnswer, series: Iterable[Analysis]) -> dict[str, Any]:
    """Return a study's answer with its series' own, as the JSON outputs hold them."""
    own = [answer_fields(analysis) for analysis in series]
    return answer.model_dump(mode="json") | {"series": own, "notice": AUTOMATIC}


def export(
    kind: Export,
    subject: StudyResult | Result,
    cards: Iterable[ModelCard],
    title: str,
    *,
    field_accuracy: str = OUTSIDE_A_SITE,
    change: Sequence[str] = (),
) -> list[ExportFile]:
    """Return the files of one kind, or none where the result does not support it.

    One series is exported as a study by itself, but its JSON is flat and its mask holds 0 and 1.
    A mask, a SEG and an SR lie on the reference series, and the last two need its `origin`.
    `field_accuracy` is the PDF's sentence on it: a site's figures, or `NO_FIELD_ACCURACY`.
    `change` holds its sentences on the change since the prior study.
    Raises UnreadableError where the source rules out a file that would be right.
    """
    if kind is Export.JSON:
        return [_json(subject)]
    if kind is Export.MASK:
        return _mask(subject)
    study = study_alone(subject) if isinstance(subject, Result) else subject
    # matplotlib, ReportLab and highdicom are slow to load, so they are imported only when needed.
    if kind is Export.PDF:
        from candidscan.inference.exports.pdf.result import result_pdf

        pdf = result_pdf(study, list(cards), title, field_accuracy, change)
        return [ExportFile("pdf", ".pdf", pdf)]
    reference = study.answer.reference
    if reference is None:
        return []
    if kind is Export.OVERLAY:
        from candidscan.inference.exports.key_images import captioned_images
        from candidscan.inference.exports.planes import captioned_png

        image, caption = next(captioned_images(study))
        return [ExportFile("overlay", "-overlay.png", captioned_png(image, caption))]
    scan = study.series[reference].scan
    if not (scan.origin and scan.grid):
        return []
    from candidscan.inference.exports.dicom import seg_and_sr

    seg, sr = seg_and_sr(study, reference)
    return [ExportFile("seg", "-seg.dcm", seg), ExportFile("sr", "-sr.dcm", sr)]


def _json(subject: StudyResult | Result) -> ExportFile:
    if isinstance(subject, Result):
        fields = answer_fields(subject.analysis)
    else:
        fields = study_fields(subject.answer, (each.analysis for each in subject.series))
    return ExportFile("json", ".json", (json.dumps(fields, indent=2) + "\n").encode())


def _mask(subject: StudyResult | Result) -> list[ExportFile]:
    if isinstance(subject, Result):
        return _binary_mask(subject)
    reference = subject.answer.reference
    if reference is None:
        return []
    scan, labels = subject.series[reference].scan, subject.labels_on(reference)
    if is_flat(scan):
        return _binary_mask(subject.series[reference])
    assert labels is not None
    content = nifti_bytes(*with_slices_in_place(scan, labels), note=LABELS_NOTE)
    return [ExportFile("mask", "-labels.nii.gz", content)]


def _binary_mask(result: Result) -> list[ExportFile]:
    scan, mask = result.scan, result.mask
    if mask is None:
        return []
    if is_flat(scan):
        return [ExportFile("mask", "-mask.png", mask_png(mask, note=AUTOMATIC))]
    return [ExportFile("mask", "-mask.nii.gz", mask_nifti(scan, mask, note=AUTOMATIC))]
