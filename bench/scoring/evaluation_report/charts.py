"""An evaluation's charts. Each is drawn only where its metric has enough patients."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import cycle

import matplotlib
from matplotlib.figure import Figure

from candidscan.bench.charts import BLUE, GREEN, GREY, ORANGE, PINK, as_svg, as_text, new_chart
from candidscan.bench.scoring.evaluation_report.contents import Level
from candidscan.bench.scoring.evaluation_report.curves import (
    LESION,
    Curve,
    FrocPoint,
    ReliabilityBin,
)

CHART_NAMES = ("roc_models", "roc", "precision_recall", "froc", "reliability")
SIZE_INCHES = (5, 3.6)
MOST_CURVES = 8
UNIT_RANGE = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}


@dataclass(frozen=True)
class Chart:
    name: str
    description: str
    figure: Figure

    @cached_property
    def svg(self) -> bytes:
        return as_svg(self.figure)

    @property
    def pdf(self) -> bytes:
        content = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            self.figure.savefig(content, format="pdf", metadata={"CreationDate": None})
        return content.getvalue()


def draw_charts(level: Level) -> Iterator[Chart]:
    """Draw each chart of `CHART_NAMES` that the level has figures for."""
    whose = f", for {level.models[0].name}" * (len(level.models) > 1)
    detecting = [
        curve.model_copy(update={"of": model.name})
        for model in level.models
        for curve in model.curves
        if curve.of == LESION
    ]
    if len(detecting) > 1:
        yield Chart("roc_models", "ROC of each model, for a lesion against none", _roc(detecting))
    if curves := level.curves[:MOST_CURVES]:
        yield Chart("roc", f"ROC: sensitivity against false positive rate{whose}", _roc(curves))
        words = f"Precision against recall{whose}"
        yield Chart("precision_recall", words, _precision_recall(curves))
    if points := [point for point in level.froc if point.recall.value is not None]:
        words = f"FROC: lesion recall against false positives per scan{whose}"
        yield Chart("froc", words, _froc(points))
    if level.reliability and level.metrics["ece"].overall.value is not None:
        words = f"Reliability: accuracy against probability{whose}"
        yield Chart("reliability", words, _reliability(level.reliability))


def _styled(curves: list[Curve]) -> Iterator[tuple[Curve, str, str]]:
    styles = [(line, colour) for line in ("-", ":") for colour in (BLUE, ORANGE, GREEN, PINK)]
    return ((curve, *style) for curve, style in zip(curves, cycle(styles)))


def _roc(curves: list[Curve]) -> Figure:
    figure, (axes,) = new_chart(*SIZE_INCHES)
    axes.plot((0, 1), (0, 1), "--", color=GREY)
    for curve, line, colour in _styled(curves):
        label = f"{as_text(curve.of)}: AUC {curve.auc:.3f}"
        axes.plot(curve.false_positive_rate, curve.sensitivity, line, color=colour, label=label)
    axes.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity", **UNIT_RANGE)
    axes.legend(frameon=False, loc="lower right", fontsize=8)
    return figure


def _precision_recall(curves: list[Curve]) -> Figure:
    figure, (axes,) = new_chart(*SIZE_INCHES)
    for curve, line, colour in _styled(curves):
        label = f"{as_text(curve.of)}: AP {curve.average_precision:.3f}"
        axes.step(curve.recall, curve.precision, line, where="post", color=colour, label=label)
    axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", **UNIT_RANGE)
    axes.legend(frameon=False, loc="lower left", fontsize=8)
    return figure


def _froc(points: list[FrocPoint]) -> Figure:
    figure, (axes,) = new_chart(*SIZE_INCHES)
    allowed = [point.false_positives_per_scan for point in points]
    recall, low, high = (
        [getattr(point.recall, name) for point in points] for name in ("value", "low", "high")
    )
    axes.fill_between(allowed, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.semilogx(allowed, recall, "o-", color=BLUE, base=2)
    axes.set_xticks(allowed, [str(Fraction(each)) for each in allowed])
    axes.set(title="FROC", xlabel="False positives per scan", ylabel="Lesion recall", ylim=(0, 1))
    return figure


def _reliability(bins: list[ReliabilityBin]) -> Figure:
    figure, (axes,) = new_chart(*SIZE_INCHES)
    axes.plot((0, 1), (0, 1), "--", color=GREY)
    for each in bins:
        place = (each.confidence, each.accuracy)
        axes.plot(*place, "o", color=BLUE)
        axes.annotate(f"{each.cases:,}", place, (5, -10), textcoords="offset points", size=8)
    axes.set(title="Reliability, with cases in each bin", xlabel="Probability", ylabel="Accuracy")
    return figure
