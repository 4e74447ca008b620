"""The one measured figure that fits a result's sequence and size, as a sentence."""

from collections.abc import Iterable

from candidscan.bench.scoring.factors import SIZE_BANDS, band
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Analysis, Outline
from candidscan.models.card import Metric, ModelCard
from candidscan.models.tier import Tier

WHERE = {Tier.DEVELOPMENT: "of the training sources", Tier.EXTERNAL: "from other hospitals"}
DICE_KEYS = ("dice", "dice_3d")


def fitting_figure(card: ModelCard, analysis: Analysis) -> str:
    """For an outlined lesion, give how well such outlines fit. Else, how many tumours are found.

    Where several test sets fit, the least favourable one is given.
    """
    own = [each for each in card.metrics if each.sequence is analysis.sequence]
    if not analysis.can_say_none:
        return _naming([each for each in own if each.key.endswith("accuracy")], analysis.sequence)
    if analysis.lesions and analysis.outline is not Outline.BOX:
        size = band(analysis.lesions[0].longest_mm, SIZE_BANDS)
        overall = [each for each in own if each.key.endswith(DICE_KEYS)]
        by_size = [each for each in own if each.size]
        if size in SIZE_BANDS.values() and by_size:
            sized = [each for each in by_size if each.size == size]
            return _overlap(sized, f"tumours {size} across", analysis.sequence)
        if overall:
            return _overlap(overall, "tumours of all sizes", analysis.sequence)
    studies = [each for each in card.metrics if each.heads_card]
    if studies and analysis.facts.slices > 1:
        return _detection(studies, "found", "marked", "In tests on whole studies")
    return _detection(own, "sensitivity", "false_alarms", f"In tests on {analysis.sequence}")


def _naming(metrics: list[Metric], sequence: Sequence) -> str:
    worst = _least_favourable(metrics, higher_is_better=True)
    if worst is None:
        return f"Too few patients were tested on {sequence} to tell how often the name is right."
    return (
        f"In tests on {sequence} scans known to show one of its classes, the model named "
        f"{worst.value:.0%} correctly ({_evidence(worst)})."
    )


def _overlap(metrics: list[Metric], tumours: str, sequence: Sequence) -> str:
    worst = _least_favourable(metrics, higher_is_better=True)
    if worst is None:
        return f"Too few {tumours} were tested on {sequence} to tell how well they are outlined."
    return (
        f"On {sequence}, outlines of {tumours} overlapped the true ones by {worst.value:.0%} "
        f"(Dice; {_evidence(worst)})."
    )


def _detection(metrics: list[Metric], found_key: str, false_key: str, opening: str) -> str:
    found, false = (
        _least_favourable((m for m in metrics if m.key.endswith(key)), higher_is_better=is_good)
        for key, is_good in ((found_key, True), (false_key, False))
    )
    is_one_tier = bool(found and false and found.tier is false.tier)
    parts = [
        f"{metric.value:.0%} of {metric.unit} {kind} a tumour ({_evidence(metric, named=named)})"
        for metric, kind, named in ((found, "with", True), (false, "without", not is_one_tier))
        if metric
    ]
    if not parts:
        return f"{opening}, too few patients were read to tell how often the model is right."
    lacking = "" if found else " How many tumours it finds there is not known."
    lacking += "" if false else " How often it marks a scan without one is not known."
    return f"{opening}, the model marked {' and '.join(parts)}.{lacking}"


def _least_favourable(metrics: Iterable[Metric], *, higher_is_better: bool) -> Metric | None:
    measured = {each.value: each for each in metrics if each.value is not None}
    return measured[(min if higher_is_better else max)(measured)] if measured else None


def _evidence(metric: Metric, *, named: bool = True) -> str:
    where = f" {WHERE[metric.tier]}" if named else ""
    return f"{metric.low:.0%} to {metric.high:.0%}, {metric.patients} patients{where}"
