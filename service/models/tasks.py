"""What the child process does with a model. It reads and changes nothing of the site."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from candidscan.bench.running.adding import add_model
from candidscan.bench.running.describing import describe
from candidscan.inference.analysis import Result, Verdict
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.by_model import answer_by
from candidscan.inference.fusion.fuse import fuse, lacking
from candidscan.inference.installed import pipeline_of
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.pipeline import Pipeline, unread
from candidscan.models.bundle import Bundle
from candidscan.models.registry import Registry
from candidscan.service.intake.results import ShadowAnswer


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
    _loaded.cache_clear()  # or the model before it would count against its memory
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


def describe_network(weights: Path, _progress: Progress) -> str:
    """Return a draft of a network's description."""
    return describe(weights)


def measure_model(
    weights: Path, bundles: Path, scratch: Path, inputs: tuple[Any, Any], progress: Progress
) -> Bundle:
    """Check and measure a network, and return its bundle, which lies under `scratch`.

    `inputs` are the description and the cases that `add_model` takes.
    """
    registry = Registry(scratch, bundles)
    add_model(weights, *inputs, registry=registry, bundles=bundles, progress=progress)
    return Bundle.open(registry.entries()[0])
