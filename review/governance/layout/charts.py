"""The governance report's charts. They are drawn from its figures, so they show nothing hidden."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from candidscan.bench.charts import BLUE, GREEN, GREY, ORANGE, PINK
from candidscan.review.governance.figures.accuracy import FieldAccuracy, SourceConcordance
from candidscan.review.governance.governance_report import GovernanceReport
from candidscan.review.governance.layout.sections import (
    FIELD,
    SCANNERS,
    TURNAROUND,
    concordance_title,
    figure_rows,
    main_share,
)

WIDTH_INCHES, COURSE_INCHES, ROW_INCHES = 7, 2.1, 0.16
DOTS_PER_INCH, POINTS, MOST_ROWS = 200, 7, 40
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#e69f00", "#56b4e9")


@dataclass(frozen=True)
class Chart:
    png: bytes
    height_per_width: float


def charts(governance: GovernanceReport) -> dict[str, Chart]:
    """Draw the charts, and return them by the title of the section that each belongs to."""
    return {title: _drawn(axes) for title, axes in _plots(governance)}


def _plots(governance: GovernanceReport) -> Iterator[tuple[str, Axes]]:
    if governance.course:
        yield TURNAROUND, _turnaround(governance)
    if governance.course and governance.scanners[1:]:
        yield SCANNERS, _scanners(governance)
    axes = _by_group(governance.field_accuracy, "Wrong answers")
    if axes:
        yield FIELD, axes
    for source, of in governance.concordance.items():
        axes = _by_group(of, "Agreement on the finding")
        if axes:
            yield concordance_title(source), axes


def _turnaround(governance: GovernanceReport) -> Axes:
    axes, waits = _course(governance), [step.to_result for step in governance.course]
    for name, label, colour, marker in (
        ("percentile_90", "90th percentile", ORANGE, "^"),
        ("median", "Median", BLUE, "o"),
    ):
        minutes = [getattr(each, name).value / 60 if each else np.nan for each in waits]
        axes.plot(minutes, label=label, markersize=3, linewidth=1, color=colour, marker=marker)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.set_ylabel("Minutes to a result", size=POINTS)
    return axes


def _scanners(governance: GovernanceReport) -> Axes:
    axes, below = _course(governance), np.zeros(len(governance.course))
    largest = sorted(governance.scanners, key=lambda each: -(each.studies or 0))
    for scanner, colour in zip((each for each in largest if each.studies), COLOURS, strict=False):
        shares = [step.by_scanner.get(scanner.name, 0) / step.studies for step in governance.course]
        axes.bar(range(len(below)), shares, bottom=below, color=colour, label=scanner.name)
        below += shares
    if not np.allclose(below, 1):
        axes.bar(
            range(len(below)), 1 - below, bottom=below, color="#cccccc", label="Other or hidden"
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel("Share of studies", size=POINTS)
    return axes


def _course(governance: GovernanceReport) -> Axes:
    axes, steps = _axes(COURSE_INCHES), governance.course
    starts = [governance.period.time_words(step.start).replace(" ", "\n") for step in steps]
    every = 2 if len(steps) > 6 else 1
    axes.set_xticks(range(len(steps))[::every], starts[::every])
    axes.set_xlabel(f"Runs of about {steps[0].studies:,} studies, by their start", size=POINTS)
    return axes


def _by_group(of: FieldAccuracy | SourceConcordance, title: str) -> Axes | None:
    every = {name: main_share(own) for name, own in list(figure_rows(of))[:MOST_ROWS]}
    shares = {name: share for name, share in every.items() if share}
    if len(shares) < 2:
        return None
    axes = _axes(0.5 + ROW_INCHES * len(shares))
    values = [each.value for each in shares.values()]
    spans = np.array([(each.value - each.low, each.high - each.value) for each in shares.values()])
    axes.axvline(values[0], color=GREY, linewidth=0.6, linestyle=":")
    axes.errorbar(values, list(shares), xerr=spans.T, fmt="o", color=BLUE, markersize=3, lw=1)
    axes.set_ylim(len(shares) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"{title}, with 95% intervals", size=POINTS)
    return axes


def _axes(height_inches: float) -> Axes:
    axes = Figure((WIDTH_INCHES, height_inches), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=POINTS)
    return axes


def _drawn(axes: Axes) -> Chart:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=POINTS, frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DOTS_PER_INCH)
    return Chart(content.getvalue(), figure.get_figheight() / WIDTH_INCHES)
