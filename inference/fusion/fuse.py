"""The one path from the answers about a study's series to the answer about the study."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candidscan.data.vocabulary import TUMOUR_TYPES, FileKind, Label
from candidscan.inference.analysis import Analysis, Outline, Result, Verdict
from candidscan.inference.follow.identity import look_different
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.fusion.answer import (
    Region,
    SeriesFit,
    StudyAnswer,
    StudyLesion,
    StudyResult,
    Volumes,
)
from candidscan.inference.fusion.lesion import (
    CORE_SEQUENCES,
    WHOLE_SEQUENCES,
    FusedLesion,
    Support,
    is_dropped,
    outlining,
)
from candidscan.inference.fusion.location import Locator
from candidscan.inference.fusion.marks import Layer, Mark, grouped
from candidscan.inference.parallel import in_parallel
from candidscan.inference.pipeline import UNSURE_FINDING
from candidscan.inference.registration.fit import Fit
from candidscan.inference.registration.rigid import POOR_FIT, Registration, register
from candidscan.inference.registration.volume import why_unplaced
from candidscan.inference.reliability import CAUTION_FROM
from candidscan.inference.series_choice import SeriesChoice, is_complete
from candidscan.inference.wording import headline, of_incomplete_study, series_name, study_headline

NO_LOCATION = "No lobe or region is named, since the scan does not fit the template well enough."
# Of training and validation patients, one head's series peak above 0.1, and two heads' below 0.08.
ONE_HEAD_PEAK = 0.09
OTHER_PERSON = f"{POOR_FIT}, and it may be of another person"
RELIABILITY = {
    Support.CONFIRMED: "Two or more sequences mark the same place, which makes it more reliable.",
    Support.CONTRADICTED: "The sequences do not mark the same place, which makes it less reliable.",
    Support.UNCHECKED: None,
}


def fuse(series: Sequence[Result], *, locate: bool = True) -> StudyResult:
    """Registers the series to the best one, and joins their marks into lesions.

    A series that does not fit is named in a warning, and adds only its finding. Without `locate`
    no lesion gets a location, which spares the registration to the template.
    """
    analyses = [result.analysis for result in series]
    choice = SeriesChoice.of(analyses)
    shown = [*choice.best, *choice.others]
    # Nothing ties a loose picture to the patient of a series.
    shown = [index for index in shown if series[index].scan.grid] or shown
    # A classifier that cannot say "no tumour" would give every study a tumour.
    counted = [index for index in shown if analyses[index].can_say_none] or shown
    study = _fused(series, counted, locate=locate)
    asides = [_not_counted(analyses, index) for index in shown if index not in counted]
    warnings = (*study.answer.warnings, *asides)
    return replace(study, answer=study.answer.model_copy(update={"warnings": warnings}))


def _not_counted(analyses: list[Analysis], index: int) -> str:
    name, own = series_name(analyses, index), headline(analyses[index])
    return f"{name} has an answer of its own, which is not counted: {own}."


def _fused(series: Sequence[Result], shown: list[int], *, locate: bool) -> StudyResult:
    analyses = [result.analysis for result in series]
    if (leader := _leader(analyses, shown)) is not None:
        return _led_by(leader, series, shown, locate=locate)
    outlined = [index for index in shown if series[index].mask is not None]
    if not outlined:
        fields = _finding(analyses, shown, [], 0, ())
        return StudyResult(StudyAnswer(**fields), tuple(series), {}, {})
    reference = min(outlined, key=lambda index: why_unplaced(series[index].scan) is not None)
    scan, others = series[reference].scan, [index for index in outlined if index != reference]
    found = in_parallel(lambda index: registered(series[reference], series[index]), others)
    tried = dict(zip(others, found, strict=True))
    good = {index: each for index, each in tried.items() if each.is_good}
    layers = {reference: Layer(reference, series[reference], np.eye(4))} | {
        index: Layer(index, series[index], each.index_matrix) for index, each in good.items()
    }
    if not why_unplaced(scan):
        good[reference] = Registration(scan, scan, np.eye(4), Fit(1.0, 1.0))

    kept, doubtful, dropped = _sifted([FusedLesion(marks, layers) for marks in grouped(layers)])
    doubtful += _weak_marks(layers, [*kept, *doubtful])
    locator = Locator.of(scan) if (kept or doubtful) and locate else None
    weak = [each.described(locator) for each in doubtful]
    for index in sorted(tried.keys() - layers.keys()):
        apart = {index: Layer(index, series[index], np.eye(4))}
        weak += [each.described(None) for each in _weak_marks(apart, [])]
    lesions = tuple(each.described(locator) for each in kept)
    cores, wholes = outlining(layers, CORE_SEQUENCES), outlining(layers, WHOLE_SEQUENCES)
    outlined_whole = {mark.series for lesion in kept for mark in lesion.abnormality}
    wholes.sort(key=lambda layer: layer.index not in outlined_whole)
    warnings = [*_unfused(analyses, reference, tried), *_notes(lesions, len(dropped))]
    if kept and locate and not locator and not why_unplaced(scan):
        warnings.append(NO_LOCATION)
    answer = StudyAnswer(
        **_finding(analyses, shown, kept, len(weak), layers),
        volumes_ml=Volumes(
            core=_total_ml(cores, [each.core_ml for each in lesions]),
            whole=_total_ml(wholes, [each.whole_ml for each in lesions]),
        ),
        lesions=lesions,
        doubtful=tuple(weak),
        dropped=tuple(each.described(locator) for each in dropped),
        reference=reference,
        core_series=cores[0].index if cores else None,
        whole_series=wholes[0].index if wholes else None,
        fits=tuple(_fit(index, each) for index, each in tried.items()),
        warnings=(*warnings, *_types_differ(analyses, shown), *_cautions(analyses, list(layers))),
    )
    if any(each.problem == OTHER_PERSON for each in tried.values()):
        answer = answer.model_copy(update={"verdict": Verdict.CAUTION})
    parts = {
        Region.CORE: _numbered(layers, [each.core for each in kept]),
        Region.AROUND: _numbered(layers, [each.abnormality for each in kept]),
    }
    return StudyResult(answer, tuple(series), good, parts)


def _leader(analyses: list[Analysis], shown: list[int]) -> int | None:
    """Return the series whose answer is the study's, if its model has left nothing to fuse.

    That is a model that read several sequences, or that outlines another part than fusing would
    take. The second kind overrules no lesion on another series by finding none.
    """
    for index in shown:
        if analyses[index].read_with[:1] == (analyses[index].sequence,):
            return index
    finding = any(analyses[index].finding for index in shown)
    agreeing = (index for index in shown if analyses[index].finding is finding)
    return next((index for index in agreeing if _outlines_another_part(analyses[index])), None)


def _outlines_another_part(analysis: Analysis) -> bool:
    is_named = analysis.outline in (Outline.CORE, Outline.WHOLE)
    usual = Outline.CORE if analysis.sequence in CORE_SEQUENCES else Outline.WHOLE
    is_fusable = analysis.sequence in (*CORE_SEQUENCES, *WHOLE_SEQUENCES)
    is_unusual = analysis.has_core or not is_fusable or analysis.outline is not usual
    return analysis.by_added_model and is_named and is_unusual


def _led_by(
    leader: int, series: Sequence[Result], shown: list[int], *, locate: bool
) -> StudyResult:
    """Return one series' answer as the study's. The others are registered only to be shown."""
    own, analyses = series[leader], [result.analysis for result in series]
    study = study_alone(own, leader)
    others = [index for index in shown if index != leader]
    dissent = [
        _not_counted(analyses, index)
        for index in others
        if analyses[index].finding != own.analysis.finding and not analyses[index].read_with
    ]
    changes: dict[str, Any] = {"warnings": (*dissent, *study.answer.warnings)}
    good = {}
    if own.mask is not None and not why_unplaced(own.scan):
        found = in_parallel(lambda index: registered(own, series[index]), others)
        good = {index: each for index, each in zip(others, found, strict=True) if each.is_good}
        good[leader] = Registration(own.scan, own.scan, np.eye(4), Fit(1.0, 1.0))
    if study.answer.lesions and locate and (locator := Locator.of(own.scan)):
        places = [locator.locate(mark.points) for mark in Layer(leader, own, np.eye(4)).marks()]
        changes["lesions"] = tuple(
            each.model_copy(update={"location": str(at), "side": at.side} if at else {})
            for each, at in zip(study.answer.lesions, places, strict=True)
        )
    return StudyResult(study.answer.model_copy(update=changes), tuple(series), good, study.parts)


def lacking(study: StudyResult, missing: Sequence[str]) -> StudyResult:
    """Return a study as incomplete, if there are sentences on series that it lacks."""
    answer = study.answer
    if not missing:
        return study
    changes = {
        "headline": of_incomplete_study(answer.headline),
        "verdict": Verdict.REFUSED if answer.verdict is Verdict.REFUSED else Verdict.CAUTION,
        "complete": False,
        "missing": tuple(missing),
        "warnings": (*missing, *answer.warnings),
    }
    return replace(study, answer=answer.model_copy(update=changes))


def registered(reference: Result, other: Result) -> Registration:
    """Only a folder ties NIfTI files together, so their anatomy must show that they belong."""
    registration = register(reference.scan, other.scan)
    is_tied = reference.scan.kind is other.scan.kind is FileKind.DICOM
    if is_tied or registration.problem not in (None, POOR_FIT):
        return registration
    same_sequence = reference.analysis.sequence is other.analysis.sequence
    is_weak = registration.problem or registration.fit.peak < ONE_HEAD_PEAK
    if is_weak or look_different(registration.fit, same_sequence=same_sequence):
        return replace(registration, problem=OTHER_PERSON)
    return registration


def _sifted(lesions: list[FusedLesion]) -> tuple[list[FusedLesion], ...]:
    """Those kept, those that are doubtful and those dropped, each from the largest down.

    Only the marks of a model that gives each a risk become doubtful. Of any other, it is not known
    what the silence of its other sequences is worth.
    """
    lesions = sorted(lesions, key=lambda each: -(each.volume_ml or 0))
    kept: list[FusedLesion] = []
    doubtful, dropped = [], []
    for lesion in lesions:
        is_beside_confirmed = any(each.support is Support.CONFIRMED for each in kept)
        is_outvoted = is_beside_confirmed and lesion.support is Support.CONTRADICTED
        if kept and is_dropped(lesion.support, lesion.volume_ml):
            dropped.append(lesion)
        elif lesion.is_rated and (is_outvoted or lesion.is_overruled):
            doubtful.append(lesion)
        else:
            kept.append(lesion)
    return kept, doubtful, dropped


def _weak_marks(layers: Mapping[int, Layer], listed: list[FusedLesion]) -> list[FusedLesion]:
    """The series' own doubtful marks, but for those in a place that is listed already."""
    weak: list[FusedLesion] = []
    for mark in (mark for layer in layers.values() for mark in layer.doubtful_marks()):
        if not any(each.holds(mark) for each in (*listed, *weak)):
            weak.append(FusedLesion([mark], layers))
    return weak


def _finding(
    analyses: list[Analysis],
    shown: list[int],
    kept: list[FusedLesion],
    doubtful: int,
    fused: Collection[int],
) -> dict[str, Any]:
    """The type is that of the best series that marks a kept lesion."""
    if not shown:
        return {"headline": study_headline(analyses, shown, None)}
    marking = {mark.series for lesion in kept for mark in lesion.marks}
    marking = marking or {i for i in shown if analyses[i].finding and i not in fused}
    unmarked = [index for index in shown if not analyses[index].finding]
    basis = [analyses[index] for index in shown if index in (marking or unmarked or shown)]
    supports = {lesion.support for lesion in kept}
    support = next((each for each in Support if each in supports), Support.UNCHECKED)
    risk = min((each.error_risk for each in basis if each.error_risk is not None), default=None)
    is_unsure = Support.CONTRADICTED in supports or (risk or 0) >= CAUTION_FROM
    is_disputed = not kept and (doubtful > 0 or 0 < len(unmarked) < len(shown))
    complete = is_complete(analyses)
    is_doubted = complete is False or all(_input_doubts(each) for each in basis)
    return {
        "headline": study_headline(analyses, shown, basis[0] if marking else None, doubtful),
        "finding": bool(marking),
        "label": basis[0].label if marking else Label.NONE,
        "verdict": Verdict.CAUTION if is_unsure or is_disputed or is_doubted else Verdict.IN_SCOPE,
        "complete": complete,
        "error_risk": risk if len(shown) == 1 else None,
        "reliability": RELIABILITY[support],
    }


def _input_doubts(analysis: Analysis) -> list[str]:
    """Why a series calls for caution, apart from its own error risk."""
    reasons = analysis.reasons if analysis.verdict is Verdict.CAUTION else ()
    return [reason for reason in reasons if reason != UNSURE_FINDING]


def _cautions(analyses: list[Analysis], fused: list[int]) -> Iterator[str]:
    for index in fused:
        if doubts := _input_doubts(analyses[index]):
            yield f"Caution on {series_name(analyses, index)}: {' '.join(doubts)}"


def _types_differ(analyses: list[Analysis], shown: list[int]) -> Iterator[str]:
    typed = [index for index in shown if analyses[index].label in TUMOUR_TYPES]
    if len({analyses[index].label for index in typed}) > 1:
        each = (f"{analyses[index].label} on {series_name(analyses, index)}" for index in typed)
        yield f"The type differs: {'; '.join(each)}."


def _unfused(
    analyses: list[Analysis], reference: int, tried: Mapping[int, Registration]
) -> Iterator[str]:
    for index, registration in tried.items():
        if problem := registration.problem:
            own, best = series_name(analyses, index), series_name(analyses, reference)
            marks = "marks a lesion" if analyses[index].finding else "marks no lesion"
            yield (
                f"{own} could not be registered to {best}, since {problem}. It is left out of "
                f"the study's lesions and volumes. By itself it {marks}."
            )


def _notes(lesions: tuple[StudyLesion, ...], dropped: int) -> Iterator[str]:
    for number, lesion in enumerate(lesions, start=1):
        if lesion.note:
            yield f"Lesion {number}: {lesion.note}"
    if dropped:
        marks = "1 small mark was" if dropped == 1 else f"{dropped} small marks were"
        yield f"{marks} left out, since no other sequence marks the same place."


def _total_ml(layers: list[Layer], volumes: list[float | None]) -> float | None:
    if not any(layer.result.analysis.volume_ml is not None for layer in layers):
        return None
    return round(sum(each or 0.0 for each in volumes), 3)


def _fit(index: int, registration: Registration) -> SeriesFit:
    return SeriesFit(
        series=index,
        registered=registration.is_good,
        agreement=round(registration.fit.agreement, 3),
        moved_mm=round(registration.moved_mm, 1),
    )


def _numbered(layers: Mapping[int, Layer], lesions: list[list[Mark]]) -> dict[int, NDArray[Any]]:
    marking = {mark.series for marks in lesions for mark in marks}
    return {index: layers[index].renumbered(lesions) for index in marking}
