"""A result as DICOM. It carries the source's identifiers, so it is only ever built in memory."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.inference.analysis import Outline, Result
from candidscan.inference.exports.references import StandIns
from candidscan.inference.exports.seg import segmentation
from candidscan.inference.exports.segments import WHOLE_RGB, Segment
from candidscan.inference.exports.sr import measurement_report
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.wording import study_lines
from candidscan.inference.measure.lesions import numbered
from candidscan.inference.wording import confidence_lines, headline, verdict_words


def seg_and_sr(result: Result) -> tuple[bytes, bytes]:
    """The encoded SEG and SR. The scan needs its origin. Raises UnreadableError."""
    analysis, mask = result.analysis, result.mask
    assert mask is not None
    segments = [
        Segment(
            f"Lesion {number}: {analysis.outline} (automatic)",
            f"Lesion {number}",
            slice(lesion.first_slice, lesion.last_slice + 1),
            lesion.side,
            lesion.longest_mm,
            lesion.perpendicular_mm,
            lesion.volume_ml,
        )
        for number, lesion in enumerate(analysis.lesions, start=1)
    ]
    comments = [
        f"{headline(analysis)}. Sequence {analysis.sequence}; outline: {analysis.outline}.",
        *confidence_lines(analysis),
        verdict_words(analysis),
        *(f"Caveat: {note}" for note in analysis.notes),
    ]
    return _both(result, result.scan.to_source_slices(numbered(mask)), segments, comments)


def study_seg_and_sr(
    study: StudyResult, reference: int, remarks: Sequence[str] = ()
) -> tuple[bytes, bytes]:
    """As `seg_and_sr`, with each lesion's core and its whole abnormality, which overlap."""
    result, outlines = study.series[reference], list(_outlines(study, reference))
    shape = result.scan.to_source_slices(result.scan.voxels).shape
    # Zeros take no memory until they are written to.
    pixels = np.zeros((*shape, max(len(outlines), 1)), np.uint8)
    for number, (segment, slab) in enumerate(outlines):
        pixels[segment.source_slices, ..., number] = slab
    comments = [*study_lines(study.answer), *remarks]
    return _both(result, pixels, [each for each, _ in outlines], comments)


def _outlines(study: StudyResult, reference: int) -> Iterator[tuple[Segment, NDArray[np.bool_]]]:
    """Each with its own source slices only."""
    scan = study.series[reference].scan
    for number, lesion in enumerate(study.answer.lesions, start=1):
        core, around = study.lesion_on(reference, number)
        sizes = lesion.longest_mm, lesion.perpendicular_mm
        regions = []
        if core is not None:
            regions.append((Outline.CORE, core, sizes, lesion.core_ml))
        if around is not None:
            name = Outline.LESION if lesion.whole_ml is None else Outline.WHOLE
            whole, own = (around, sizes) if core is None else (around | core, (None, None))
            regions.append((name, whole, own, lesion.whole_ml))
        for name, mask, (longest_mm, across_mm), volume_ml in regions:
            source, title = scan.to_source_slices(mask), f"Lesion {number}: {name}"
            marked = np.flatnonzero(source.any(axis=(1, 2)))
            slices = slice(marked[0], marked[-1] + 1) if len(marked) else slice(0, 1)
            segment = Segment(
                f"{title} (automatic)", title, slices, lesion.side, longest_mm, across_mm, volume_ml
            )
            shown = segment if name is Outline.CORE else replace(segment, rgb=WHOLE_RGB)
            yield shown, source[slices].copy()


def _both(
    result: Result, pixels: NDArray[Any], segments: list[Segment], comments: list[str]
) -> tuple[bytes, bytes]:
    version = result.analysis.models[-1].weights_sha256[:16]
    try:
        stand_ins = StandIns(result.scan)
        seg = segmentation(pixels, stand_ins.images, segments, version)
        sr = measurement_report(stand_ins.images, seg, segments, comments, version)
        for dataset in (seg, sr):
            stand_ins.put_right(dataset)
        return encoded(seg), encoded(sr)
    except (ValueError, TypeError) as error:
        cause = "no DICOM SEG or SR was written, since its UIDs or its geometry are not valid"
        raise UnreadableError(result.scan.source, cause) from error


def encoded(dataset: Dataset) -> bytes:
    """As a DICOM file."""
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()
