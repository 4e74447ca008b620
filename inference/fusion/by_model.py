"""A study as one added model answers it, whatever its kind and whether or not it serves."""

from collections.abc import Sequence

from candidscan.inference.analysis import Analysis, Result, Verdict
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.pipeline import Pipeline

NOT_READ = "This model does not read this series."
OF_THE_INPUT = (
    *("facts", "verdict", "reasons", "complete", "missing", "supplied", "ood_score"),
    *("sequence", "sequence_basis", "sequence_choices"),
)


def answer_by(
    pipeline: Pipeline, model: AddedModel, series: Sequence[Result]
) -> StudyResult | None:
    """Return the study as this model alone answers it, or None if the study does not fit it.

    `series` are any model's results, of which only the scans and the input check's word are used.
    They keep their order, and one that the model does not read has no finding. Raises BundleError
    if the network fails.
    """
    own = [_alone(pipeline, model, each) for each in series]
    return fuse(own) if any(each.analysis.finding is not None for each in own) else None


def _alone(pipeline: Pipeline, model: AddedModel, result: Result) -> Result:
    analysis = result.analysis
    if analysis.verdict is Verdict.REFUSED or analysis.sequence not in model.description.sequences:
        return _unread(result)
    own = pipeline.analyze(result.scan, analysis.supplied, by=model)
    return own if own.analysis.by_added_model else _unread(own)


def _unread(result: Result) -> Result:
    analysis = result.analysis
    fields = {name: getattr(analysis, name) for name in OF_THE_INPUT}
    if analysis.verdict is not Verdict.REFUSED:
        fields |= {"verdict": Verdict.CAUTION, "reasons": (NOT_READ,)}
    return Result(Analysis(**fields, models=analysis.models[:1]), result.scan)
