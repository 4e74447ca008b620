"""One network's answer from several sequences of a study, brought into register."""

from collections.abc import Sequence as Series
from dataclasses import replace

import numpy as np

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane, Purpose, Sequence
from candidscan.inference.analysis import Analysis, Result, SequenceBasis, Verdict
from candidscan.inference.fusion.fuse import registered
from candidscan.inference.measure.lesions import voxel_ml
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Candidates, Progress, SliceAnswer, gather
from candidscan.inference.networks.normalize import Frame
from candidscan.inference.pipeline import Checked, Pipeline
from candidscan.inference.registration.rigid import Registration
from candidscan.inference.registration.volume import resampled, why_unplaced

STILL_MM = 1.5
"""Scans on one grid that seem to have moved less than this are left as they are, and stay sharp."""


def read_together(
    pipeline: Pipeline,
    model: AddedModel,
    series: Series[Result],
    progress: Progress | None = None,
) -> dict[int, Result]:
    """Return the model's answer on each series that it reads, by index.

    It is empty if the study lacks a sequence, or its series cannot be brought into register. The
    network works on the finest series' grid, and its answer is moved from there to the others.
    """
    wanted, chosen = model.description.sequences, _best_series(series)
    if not chosen.keys() >= set(wanted):
        return {}
    read = [chosen[sequence] for sequence in wanted]
    first = min(read, key=lambda i: (voxel_ml(series[i].scan) or 0, i != chosen.get(Sequence.T1C)))
    reference, others = series[first], [index for index in read if index != first]
    if not model.fits(reference.scan):
        return {}
    links = {}
    for index in others:
        if (link := _link(reference, series[index])).problem:
            return {}
        if not _is_still(link):
            links[index] = link
    on_grid = [
        replace(reference.scan, voxels=links[index].onto_fixed(series[index].scan.voxels))
        if index in links
        else replace(reference.scan, voxels=series[index].scan.voxels)
        for index in read
    ]
    found = model.read(on_grid, progress)
    checked = _checked(pipeline, [series[index] for index in (first, *others)])
    results = {first: pipeline.answer(checked[0], model, found)}
    for index, own in zip(others, checked[1:], strict=True):
        moved = _moved(results[first], links[index].inverse()) if index in links else found
        results[index] = pipeline.answer(own, model, moved)
    return results


def _best_series(series: Series[Result]) -> dict[Sequence, int]:
    """Choose by the input alone, so that the same series are read whichever model answered them."""

    def rank(analysis: Analysis) -> tuple[object, ...]:
        facts = analysis.facts
        is_original, is_whole = facts.purpose is Purpose.DIAGNOSTIC, analysis.complete is not False
        return is_original, is_whole, facts.slices, facts.plane is Plane.AXIAL

    usable = [i for i, each in enumerate(series) if each.analysis.verdict is not Verdict.REFUSED]
    ranked = sorted(usable, key=lambda index: (rank(series[index].analysis), -index))
    return {series[index].analysis.sequence: index for index in ranked}


def _link(reference: Result, other: Result) -> Registration:
    """Scans that cannot be registered count as aligned if a user gave them as such."""
    link = registered(reference, other)
    is_given = all(x.analysis.sequence_basis is SequenceBasis.USER for x in (reference, other))
    if is_given and why_unplaced(reference.scan) and _share_a_grid(reference.scan, other.scan):
        return replace(link, problem=None)
    return link


def _is_still(link: Registration) -> bool:
    return _share_a_grid(link.fixed, link.moving) and link.moved_mm < STILL_MM


def _share_a_grid(one: Scan, other: Scan) -> bool:
    places = [each.grid.display_to_ras_mm if each.grid else np.eye(4) for each in (one, other)]
    return one.voxels.shape == other.voxels.shape and np.allclose(places[0], places[1], atol=0.01)


def _checked(pipeline: Pipeline, series: list[Result]) -> list[Checked]:
    """Check each series again, as one that an added model reads. Each takes on what any lacks."""
    sequences = tuple(each.analysis.sequence for each in series)
    checked = [pipeline.check(each.scan, each.analysis.supplied, sequences) for each in series]
    analyses = [each.analysis for each in checked]
    missing = tuple(f"{each.sequence}: {sign}" for each in analyses for sign in each.missing)
    shared: dict[str, object] = {"read_with": sequences, "missing": missing}
    shared |= {"complete": False} if missing else {}
    return [replace(each, analysis=each.analysis.model_copy(update=shared)) for each in checked]


def _moved(source: Result, link: Registration) -> Candidates:
    """Return what a result marks as the candidates of the scan that is `fixed` in the link."""
    assert source.slice_scores is not None
    by_slice = np.broadcast_to(source.slice_scores[:, None, None], source.scan.voxels.shape)
    shape = link.fixed.voxels.shape
    evidence = resampled(by_slice.astype(np.float32), link.index_matrix, shape, nearest=True)
    outline = np.zeros(shape, np.float32)
    if source.outline_scores is not None:
        outline = link.onto_fixed(source.outline_scores) / np.float32(255)
    core = None if source.core is None else link.onto_fixed(source.core).astype(np.float32)
    types = np.array(list((source.type_scores or {}).values()), np.float32)
    frame = Frame(0, 0, shape[1], shape[2], shape[1:])

    def read_slice(_scan: Scan, index: int) -> SliceAnswer:
        own_core = None if core is None else core[index]
        return SliceAnswer(frame, outline[index], evidence[index], types, core=own_core)

    return gather(link.fixed, read_slice, None)
