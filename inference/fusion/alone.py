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


def study_alone(result: Result) -> StudyResult:
    """Return the study whose only series this is."""
    answer = answer_alone(result.analysis)
    if result.mask is None:
        return StudyResult(answer, (result,), {}, {})
    own = Region.AROUND if answer.core_series is None else Region.CORE
    numbers = {0: numbered(result.mask)} if answer.lesions else {}
    parts = {region: numbers if region is own else {} for region in Region}
    return StudyResult(answer, (result,), {}, parts)


def answer_alone(analysis: Analysis) -> StudyAnswer:
    """Return the answer of `study_alone`, which needs no pixels."""
    marks = tuple(_lesion(analysis, *each) for each in enumerate(analysis.marks))
    return StudyAnswer(
        headline=headline(analysis),
        finding=analysis.finding,
        label=analysis.label,
        verdict=analysis.verdict,
        complete=analysis.complete,
        error_risk=analysis.error_risk,
        volumes_ml=_volumes(analysis, analysis.volume_ml),
        lesions=marks[: len(analysis.lesions)],
        doubtful=marks[len(analysis.lesions) :],
        reference=None if analysis.outline is None else 0,
        core_series=0 if analysis.outline is Outline.CORE else None,
        whole_series=0 if analysis.outline is Outline.WHOLE else None,
        warnings=analysis.reasons,
    )


def _volumes(analysis: Analysis, volume_ml: float | None) -> Volumes:
    return Volumes(
        core=volume_ml if analysis.outline is Outline.CORE else None,
        whole=volume_ml if analysis.outline is Outline.WHOLE else None,
    )


def _lesion(analysis: Analysis, index: int, mark: Lesion) -> StudyLesion:
    volumes = _volumes(analysis, mark.volume_ml)
    return StudyLesion(
        core_ml=volumes.core,
        whole_ml=volumes.whole,
        location=None,
        side=mark.side,
        seen_on=(analysis.sequence,),
        series=(0,),
        measured_on=0,
        measured_lesion=index,
        viewer_slice=mark.viewer_slice,
        longest_mm=mark.longest_mm,
        perpendicular_mm=mark.perpendicular_mm,
        reaches_edge=mark.reaches_edge,
        error_risk=mark.error_risk,
    )
