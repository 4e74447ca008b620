"""Joining what a product's objects say about a study into its one answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.inference.analysis import Verdict
from candidscan.inference.fusion.answer import (
    Region,
    StudyAnswer,
    StudyLesion,
    StudyResult,
    Volumes,
)
from candidscan.inference.measure.lesions import measure_lesions, numbered, voxel_ml
from candidscan.inference.series_choice import SeriesChoice
from candidscan.service.errors import SiteError
from candidscan.service.intake.fused import ShadowAnswer, pack_outlines
from candidscan.service.intake.results import Results
from candidscan.service.products.outlines import Reading, volume_ml
from candidscan.service.products.statements import Kind, Statement
from candidscan.service.storage.tables import StoredResult

MOST_LESIONS = 50
"""So many are listed, the largest first. The volumes count all."""
DISAGREE = "One of its objects gives a lesion and another none. The lesion is counted."
ADDED_UP = "It sent its lesions or regions in several objects, which are added up."
NOT_DRAWN = (
    "Part of its outline cannot be drawn, since its series was replaced or does not line up."
)

Outlines = Mapping[int, Mapping[Region, NDArray[np.bool_]]]
"""By the index of the series."""


def answer_of(
    model: str, readings: Sequence[Reading], served: StudyResult, scan_ids: Sequence[str]
) -> ShadowAnswer:
    """Return the answer of one version's objects. `scan_ids` are those of the served series.

    An outline outranks a report's figures, and a SEG an RTSTRUCT.
    """
    marking = [each for each in readings if each.statement.finding]
    by_kind = ([each for each in marking or readings if each.statement.kind is k] for k in Kind)
    basis = next(filter(None, by_kind))
    statements = [each.statement for each in basis]
    warnings = [warning for each in statements for warning in each.warnings]
    if marking and len(basis) > 1:
        warnings.append(ADDED_UP)
    denying_kinds = {each.statement.kind for each in readings if not each.statement.finding}
    if marking and denying_kinds - {statements[0].kind}:
        warnings.append(DISAGREE)
    types = {each.statement.label for each in marking}.intersection(TUMOUR_TYPES)
    label = (types.pop() if len(types) == 1 else Label.TUMOUR) if marking else Label.NONE

    outlines, is_whole = _outlines(basis, served, scan_ids)
    reference = next(iter(outlines), served.answer.reference)
    numbers = {index: numbered(np.any([*own.values()], axis=0)) for index, own in outlines.items()}
    parts = {
        region: {i: numbers[i] * own[region] for i, own in outlines.items() if region in own}
        for region in Region
    }
    answer = StudyAnswer(
        headline=_headline(label),
        finding=bool(marking),
        label=label,
        verdict=Verdict.IN_SCOPE,
        reference=reference,
        core_series=next(iter(parts[Region.CORE]), None),
        whole_series=next(iter(parts[Region.AROUND]), None),
        warnings=tuple(dict.fromkeys(warnings if is_whole else [*warnings, NOT_DRAWN])),
    )
    study = replace(served, answer=answer, parts=parts)
    if len(basis) == 1 or not marking:
        volumes = statements[0].volumes_ml
    elif statements[0].kind is Kind.SR or _are_separate_lesions(basis):
        volumes = _summed(statements)
    else:
        volumes = _joined(study, statements) if is_whole else Volumes()
    lesions = _lesions(study, numbers, volumes) if outlines else ()
    answer = answer.model_copy(update={"volumes_ml": volumes, "lesions": lesions})
    return ShadowAnswer(model, answer, pack_outlines(parts))


def best_first(study: StudyResult) -> list[int]:
    """Return the index of every series, in the order in which an outline is tried on them."""
    choice = SeriesChoice.of([each.analysis for each in study.series])
    return [*choice.best, *choice.others, *choice.folded]


def latest_of(results: Results, case_id: str, model: str) -> StoredResult | None:
    """Return the answer of one version of a product that counts for a case, if it gave any."""
    newest_first = reversed(results.of_case(case_id, with_shadows=True))
    return next((each for each in newest_first if each.model == model), None)


def is_stored(results: Results, latest: StoredResult, shadow: ShadowAnswer) -> bool:
    """Whether a stored result already says just this, and can still be drawn."""
    if latest.answer == shadow.answer:
        with suppress(SiteError):
            return pack_outlines(results.load(latest).parts) == shadow.outline_files
    return False


def _headline(label: Label) -> str:
    words = {Label.NONE: "No lesion marked", Label.TUMOUR: "Tumour, type unknown"}
    return words.get(label, f"Tumour: {label}")


def _outlines(
    readings: Sequence[Reading], served: StudyResult, scan_ids: Sequence[str]
) -> tuple[Outlines, bool]:
    """Return the outlines that can be drawn together, the core's first, and whether all can."""
    outlines: dict[int, dict[Region, NDArray[np.bool_]]] = {}
    drawing = [each for each in readings if each.masks or each.statement.outline_hash]
    is_whole = True
    for reading in sorted(drawing, key=lambda each: Region.CORE not in each.masks):
        index = scan_ids.index(reading.scan_id) if reading.scan_id in scan_ids else None
        together = {*outlines, index}
        if index is None or not (len(together) == 1 or together.issubset(served.registrations)):
            is_whole = False
            continue
        own = outlines.setdefault(index, {})
        for region, mask in reading.masks.items():
            own[region] = own[region] | mask if region in own else mask
    return outlines, is_whole


def _are_separate_lesions(readings: Sequence[Reading]) -> bool:
    """Whether they outline the same regions on one series, and share no voxel."""
    kinds = {(each.scan_id, each.statement.structures) for each in readings}
    if len(kinds) > 1 or not all(each.masks for each in readings):
        return False
    voxels = np.concatenate([each.voxels for each in readings])
    return len(np.unique(voxels)) == len(voxels)


def _summed(statements: Sequence[Statement]) -> Volumes:
    """Add up the lesions' own volumes. Those of different regions may overlap, and give none."""
    if len({each.structures for each in statements}) > 1:
        return Volumes()
    totals = {}
    for name in Volumes.model_fields:
        volumes = [getattr(each.volumes_ml, name) for each in statements]
        totals[name] = None if None in volumes else round(sum(volumes), 3)
    return Volumes(**totals)


def _joined(study: StudyResult, statements: Sequence[Statement]) -> Volumes:
    """Measure several outlines, counting once what they share."""

    def joined_ml(index: int | None, regions: Sequence[Region]) -> float | None:
        if index is None or (labels := study.labels_on(index)) is None:
            return None
        return volume_ml(np.isin(labels, regions), study.series[index].scan)

    answer = study.answer
    widest = answer.reference if answer.whole_series is None else answer.whole_series
    has_whole = any(each.volumes_ml.whole is not None for each in statements)
    return Volumes(
        core=joined_ml(answer.core_series, [Region.CORE]),
        whole=joined_ml(widest, list(Region)) if has_whole else None,
    )


def _lesions(
    study: StudyResult, numbers: Mapping[int, NDArray[np.uint16]], volumes: Volumes
) -> tuple[StudyLesion, ...]:
    """Measure the lesions on the first outlined series."""
    index = next(iter(numbers))
    series, own = study.series[index], numbers[index]
    count = min(int(own.max()), MOST_LESIONS)
    measured = measure_lesions(series.scan, own, dict.fromkeys(range(1, count + 1), 1.0))
    core, each_ml = study.parts[Region.CORE].get(index), voxel_ml(series.scan)
    core_voxels = None if core is None else np.bincount(core[core > 0], minlength=count + 1)
    has_whole = volumes.whole is not None and len(numbers) == 1
    return tuple(
        StudyLesion(
            core_ml=None
            if core_voxels is None or each_ml is None
            else round(int(core_voxels[number]) * each_ml, 3),
            whole_ml=lesion.volume_ml if has_whole else None,
            location=None,
            side=lesion.side,
            seen_on=(series.analysis.sequence,),
            series=(index,),
            measured_on=index,
            measured_lesion=number - 1,
            viewer_slice=lesion.viewer_slice,
            longest_mm=lesion.longest_mm,
            perpendicular_mm=lesion.perpendicular_mm,
            reaches_edge=lesion.reaches_edge,
        )
        for number, lesion in enumerate(measured, start=1)
    )
