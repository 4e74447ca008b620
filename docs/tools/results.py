"""Writes the shipped cards' figures into the README and docs/models.md. `make results` runs it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from candidscan.models.card import Metric
from candidscan.models.tier import Tier

ROOT = Path(__file__).parents[2]
HEADLINES = {
    "Studies with a tumour in which it is found": ("tumour_studies_found", "africa_studies_found"),
    "Studies without a tumour that are marked": ("free_studies_marked", None),
    "Single images with a tumour that are marked": ("feltrin_sensitivity", "web_sensitivity"),
    "Single images without a tumour that are marked or unanswered": (
        "lgg_flair_false_alarms",
        "web_false_alarms",
    ),
    "Outline overlap on FLAIR (Dice; 1 is perfect)": ("lgg_flair_dice_3d", "africa_flair_dice_3d"),
}
"""Each row's keys on the cards, for the training sources and for other sources."""
RESULTS = """
    cheng_type_accuracy cheng_dice cheng_lesions_10_to_30_mm cheng_ece cheng_coverage
    lgg_flair_volume_error
    unseen_kinds_other_kinds_named cyprus_false_alarms
    patients_risk_auroc patients_wrong_in_scope patients_wrong_caution
    familiar_brain_refused wrong_wrong_refused
    africa_t1c_dice_3d africa_t1c_type_accuracy
    baghdad_false_alarms
    external_risk_auroc external_wrong_in_scope external_wrong_caution
"""
"""The keys for docs/models.md, which does not repeat the headlines."""
Metrics = Mapping[str, Metric]


def _number(metric: Metric, value: float | None) -> str:
    return format(value, ".0%" if metric.is_share else ".2f")


def _figure(metric: Metric) -> str:
    if metric.value is None:
        return "Too few to tell"
    value, low, high = (_number(metric, each) for each in (metric.value, metric.low, metric.high))
    return f"{value} ({low} to {high})"


def _headline(metric: Metric) -> str:
    return f"{_figure(metric)}, {metric.patients} patients"


def _headlines(metrics: Metrics) -> Iterator[list[str]]:
    yield [
        "Measure, with its 95% interval",
        "New patients of the training sources",
        "Other sources",
    ]
    for name, keys in HEADLINES.items():
        yield [name, *(_headline(metrics[key]) if key else "Not measured" for key in keys)]


def _results(metrics: Metrics, tier: Tier) -> Iterator[list[str]]:
    yield ["Measured on", "Measure", "Patients", "Result (95% interval)"]
    above = None
    for metric in (metrics[key] for key in RESULTS.split() if metrics[key].tier is tier):
        population = metric.population[0].upper() + metric.population[1:]
        cells = [metric.name, str(metric.patients), _figure(metric)]
        yield ["" if population == above else population, *cells]
        above = population


def _table(rows: Iterator[list[str]]) -> str:
    header = next(rows)
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def pages_with_current_figures() -> dict[Path, str]:
    """Return each page's text, with the first table under each of these headings written anew."""
    cards = [Bundle.open(SHIPPED / name).card for name in (TUMOUR, GATE)]
    metrics = {metric.key: metric for card in cards for metric in card.metrics}
    tables = {
        ("README.md", "## How good it is"): _headlines(metrics),
        ("docs/models.md", "### Development"): _results(metrics, Tier.DEVELOPMENT),
        ("docs/models.md", "### External"): _results(metrics, Tier.EXTERNAL),
    }
    pages = {ROOT / name: (ROOT / name).read_text("utf-8") for name, _ in tables}
    for (name, heading), rows in tables.items():
        text = pages[ROOT / name]
        old = re.compile(r"^\|.*(\n\|.*)+", re.MULTILINE).search(text, text.index(heading))
        assert old, heading
        pages[ROOT / name] = text[: old.start()] + _table(rows) + text[old.end() :]
    return pages


if __name__ == "__main__":
    for path, text in pages_with_current_figures().items():
        path.write_text(text, "utf-8")
