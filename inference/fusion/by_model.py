"""A study as the serving models answer it, or as one added model of any kind does alone."""

from collections.abc import Sequence

from candidscan.inference.analysis import Analysis, Result, Verdict
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.fusion.together import read_together
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.pipeline import Pipeline, unread


def answer_by(
    pipeline: Pipeline,
    model: AddedModel,
    series: Sequence[Result],
    progress: Progress | None = None,
) -> StudyResult | None:
    """Return the study as this model alone answers it, or None if the study does not fit it.

    `series` are any model's results, of which only the scans and the input check's word are used.
    They keep their order, and one that the model does not read has no finding. Raises BundleError
    if the network fails.
    """
    if model.description.together:
        read = read_together(pipeline, model, series, progress)
        own = [read.get(index) or _unread(model, each) for index, each in enumerate(series)]
        return fuse(own) if read else None
    own = [
        pipeline.analyze(each.scan, each.analysis.supplied, progress=progress, by=model)
        if _may_read(model, each.analysis)
        else _unread(model, each)
        for each in series
    ]
    return fuse(own) if any(each.analysis.finding is not None for each in own) else None


def read_study(pipeline: Pipeline, series: Sequence[Result]) -> StudyResult:
    """Return the study as the serving models answer it, from their answers about each series."""
    changed = served_together(pipeline, series)
    return fuse([changed.get(index, each) for index, each in enumerate(series)])


def served_together(pipeline: Pipeline, series: Sequence[Result]) -> dict[int, Result]:
    """Return by index the series whose answers change when they are taken as one study.

    A serving several-sequence model answers those that it reads. A series that such a model
    answered earlier, and no longer does, is answered by itself again.
    """
    answers = (read_together(pipeline, model, series) for model in pipeline.study_models)
    changed = next(filter(None, answers), {})
    for index, each in enumerate(series):
        if each.analysis.read_with and index not in changed:
            changed[index] = pipeline.analyze(each.scan, each.analysis.supplied)
    return changed


def _unread(model: AddedModel, result: Result) -> Result:
    return Result(unread(result.analysis, model.needs), result.scan)


def _may_read(model: AddedModel, analysis: Analysis) -> bool:
    is_read = analysis.verdict is not Verdict.REFUSED
    return is_read and analysis.sequence in model.description.sequences
