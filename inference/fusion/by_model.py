"""A study as one added model answers it, whatever its kind and whether or not it serves."""

from collections.abc import Sequence

from candidscan.inference.analysis import Analysis, Result, Verdict
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.fuse import fuse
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
    own = [
        pipeline.analyze(each.scan, each.analysis.supplied, progress=progress, by=model)
        if _may_read(model, each.analysis)
        else Result(unread(each.analysis), each.scan)
        for each in series
    ]
    return fuse(own) if any(each.analysis.finding is not None for each in own) else None


def _may_read(model: AddedModel, analysis: Analysis) -> bool:
    is_read = analysis.verdict is not Verdict.REFUSED
    return is_read and analysis.sequence in model.description.sequences
