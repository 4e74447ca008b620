"""What a child process does to answer in shadow. It reads and changes nothing of the site."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from candidscan.inference.analysis import Result, Verdict
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.by_model import answer_by
from candidscan.inference.fusion.fuse import fuse, lacking
from candidscan.inference.installed import pipeline_of
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.pipeline import Pipeline, unread
from candidscan.models.bundle import Bundle
from candidscan.service.intake.fused import ShadowAnswer


def answer_in_shadow(
    bundles: Path,
    folder: Path,
    key: str,
    series: Sequence[Result],
    missing: Sequence[str],
    progress: Progress,
) -> ShadowAnswer | None:
    """Return the answer of the model in `folder`, or None if the study does not fit it.

    `key` is its card's, and `missing` says which series the study is known to lack.
    """
    name, pipeline = _loaded(bundles, folder, key)
    if pipeline.only:
        study = answer_by(pipeline, pipeline.only, series, progress)
    else:
        study = _by_tumour_model(pipeline, series, progress)
    return ShadowAnswer.of(name, lacking(study, missing)) if study else None


@lru_cache(maxsize=1)
def _loaded(bundles: Path, folder: Path, _key: str) -> tuple[str, Pipeline]:
    _loaded.cache_clear()  # or two models would be in memory at once
    bundle = Bundle.open(folder)
    return bundle.card.short_name, pipeline_of(bundles, bundle)


def _by_tumour_model(
    pipeline: Pipeline, series: Sequence[Result], progress: Progress
) -> StudyResult | None:
    own = [
        Result(unread(each.analysis), each.scan)
        if each.analysis.verdict is Verdict.REFUSED
        else pipeline.analyze(each.scan, each.analysis.supplied, progress=progress)
        for each in series
    ]
    return fuse(own) if any(each.analysis.finding is not None for each in own) else None
