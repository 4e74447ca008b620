"""One series as a study by itself. It repeats the series' answer, and nothing is registered."""

from candidscan.inference.analysis import Analysis, Lesion, Outline, Result
from candidscan.inference.fusion.answer import (
    Region,
    StudyAnswer,
    StudyLesion,
    StudyResult,
    Volumes,
)
from candidscan.inference.measure.lesions import numbered
from candidscan.inference.wording import headline


def study_alone(result: Result, index: int = 0) -> StudyResult:
    """Return the study whose only series this is, or of a larger one, that series' share."""
    answer = answer_alone(result.analysis, index)
    if result.mask is None:
        return StudyResult(answer, (result,), {}, {})
    own = Region.CORE if result.analysis.outline is Outline.CORE else Region.AROUND
    numbers = {index: numbered(result.mask)} if answer.lesions else {}
    parts = {region: numbers if region is own else {} for region in Region}
    if result.core is not None and result.core.any():
        parts[Region.CORE] = {index: numbers[index] * result.core}
    return StudyResult(answer, (result,), {}, parts)


def answer_alone(analysis: Analysis, index: int = 0) -> StudyAnswer:
    """Return the answer of `study_alone`, which needs no pixels."""
    marks = tuple(_lesion(analysis, index, *each) for each in enumerate(analysis.marks))
    return StudyAnswer(
        headline=headline(analysis),
        finding=analysis.finding,
        label=analysis.label,
        verdict=analysis.verdict,
        complete=analysis.complete,
        error_risk=analysis.error_risk,
        volumes_ml=_volumes(analysis, analysis),
        lesions=marks[: len(analysis.lesions)],
        doubtful=marks[len(analysis.lesions) :],
        reference=None if analysis.outline is None else index,
        core_series=index if analysis.outline is Outline.CORE or analysis.has_core else None,
        whole_series=index if analysis.outline is Outline.WHOLE else None,
        warnings=analysis.reasons,
    )


def _volumes(analysis: Analysis, of: Analysis | Lesion) -> Volumes:
    return Volumes(
        core=of.volume_ml if analysis.outline is Outline.CORE else of.core_ml,
        whole=of.volume_ml if analysis.outline is Outline.WHOLE else None,
    )


def _lesion(analysis: Analysis, series: int, index: int, mark: Lesion) -> StudyLesion:
    volumes = _volumes(analysis, mark)
    return StudyLesion(
        core_ml=volumes.core,
        whole_ml=volumes.whole,
        location=None,
        side=mark.side,
        seen_on=(analysis.sequence,),
        series=(series,),
        measured_on=series,
        measured_lesion=index,
        viewer_slice=mark.viewer_slice,
        longest_mm=mark.longest_mm,
        perpendicular_mm=mark.perpendicular_mm,
        reaches_edge=mark.reaches_edge,
        error_risk=mark.error_risk,
    )
