"""A result as DICOM. It carries the source's identifiers, so it is only ever built in memory."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.inference.analysis import Outline
from candidscan.inference.exports.references import StandIns
from candidscan.inference.exports.seg import CORE_RGB, OUTER_RGB, Segment, segmentation
from candidscan.inference.exports.sr import measurement_report
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.presentation import Presentation

NO_LESION_IN_PART = "Incomplete study: no lesion marked in the part that was seen"
Slab = NDArray[np.bool_]
"""A segment's voxels on its own source slices."""


def seg_and_sr(study: StudyResult, series: int, remarks: Sequence[str] = ()) -> tuple[bytes, bytes]:
    """Return the encoded SEG and SR, on the reference or a series in register with it.

    That series' scan needs its origin. `remarks` end the SR's text. Raises UnreadableError.
    """
    scan, outlines = study.series[series].scan, list(_outlines(study, series))
    version = study.series[series].analysis.models[-1].weights_sha256[:16]
    segments = [segment for segment, _ in outlines]
    pixels = _pixels(scan.to_source_slices(scan.voxels).shape, outlines)
    comments = [*Presentation.of(study).lines(), *remarks]
    try:
        stand_ins = StandIns(scan)
        seg = segmentation(pixels, stand_ins.images, segments, version)
        sr = measurement_report(stand_ins.images, seg, segments, comments, version)
        if study.answer.complete is False:
            sr.CompletionFlag = "PARTIAL"
            if not segments:
                seg.SegmentSequence[0].SegmentLabel = NO_LESION_IN_PART
        for dataset in (seg, sr):
            stand_ins.put_right(dataset)
        return encoded(seg), encoded(sr)
    except (ValueError, TypeError) as error:
        cause = "no DICOM SEG or SR was written, since its UIDs or its geometry are not valid"
        raise UnreadableError(scan.source, cause) from error


def encoded(dataset: Dataset) -> bytes:
    """Return the dataset as a DICOM file."""
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def _outlines(study: StudyResult, series: int) -> Iterator[tuple[Segment, Slab]]:
    """Yield each lesion's core, and its outer outline, which includes the core."""
    scan, words = study.series[series].scan, Presentation.of(study)
    for number, lesion in enumerate(study.answer.lesions, start=1):
        core, around = study.lesion_on(series, number)
        sizes = lesion.longest_mm, lesion.perpendicular_mm
        is_core_sized = core is not None and not words.has_inner_core
        core_sizes, own = (sizes, (None, None)) if is_core_sized else ((None, None), sizes)
        regions = []
        if core is not None:
            regions.append((Outline.CORE, core, core_sizes, lesion.core_ml))
        if around is not None:
            outer = around if core is None else around | core
            outer_ml = lesion.whole_ml if words.is_fused else words.mark_of(lesion).volume_ml
            regions.append((words.outer_outline, outer, own, outer_ml))
        for name, mask, diameters_mm, volume_ml in regions:
            source, title = scan.to_source_slices(mask), f"Lesion {number}: {name}"
            marked = np.flatnonzero(source.any(axis=(1, 2)))
            slices = slice(marked[0], marked[-1] + 1) if len(marked) else slice(0, 1)
            rgb = CORE_RGB if name is Outline.CORE else OUTER_RGB
            segment = Segment(
                f"{title} (automatic)", title, slices, lesion.side, *diameters_mm, volume_ml, rgb
            )
            yield segment, source[slices].copy()


def _pixels(shape: tuple[int, ...], outlines: list[tuple[Segment, Slab]]) -> NDArray[Any]:
    """Return segment numbers, or where segments overlap a last axis of masks, which is larger."""
    numbers = np.zeros(shape, np.uint16)
    for number, (segment, slab) in enumerate(outlines, start=1):
        numbers[segment.source_slices][slab] = number
    if np.count_nonzero(numbers) == sum(np.count_nonzero(slab) for _, slab in outlines):
        return numbers
    masks = np.zeros((*shape, len(outlines)), np.uint8)  # zeros take no memory until written to
    for index, (segment, slab) in enumerate(outlines):
        masks[segment.source_slices, ..., index] = slab
    return masks
