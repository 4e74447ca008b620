"""Our experiments as a reader would know them, and their stored summaries as charts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.bench.running.damage import DAMAGES
from candidscan.bench.running.stress_curves import CLEAN, COLOURS, DICE
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.stored_results import ANSWERS, GAP, SUBGROUPS_FILE, SUMMARY_FILE
from candidscan.data.vocabulary import Label
from candidscan.models.sources import source_name
from candidscan.models.tier import Tier

OVERLAP = "Outline overlap (Dice), where 1 is perfect"
SMALL = "These are small networks trained for the experiment, not the model in use."
MEANINGS = {metric.name: metric.meaning for metric in BY_KEY.values()}
UNITS = {damage.name: damage.unit for damage in DAMAGES}
ANSWER_WORDS: dict[str, str] = {Label.NONE: "not marked", Label.TUMOUR: "tumour of no type"}

Row = Any
"""A row of a stored summary, with its columns as attributes."""
Placed = tuple[str, str, Estimate] | None
"""The choice and the chart under which a row's figure stands, if it is shown."""


@dataclass(frozen=True)
class Experiment:
    title: str
    about: str
    place: Callable[[Row], Placed] | None = None
    """None for one that is only in the download."""
    files: str = SUMMARY_FILE


def experiment_charts(evidence: Evidence, name: str) -> dict[str, list[Chart]]:
    """Return an experiment's charts by choice, or none if it does not hold for these weights."""
    experiment = EXPERIMENTS[name]
    table = evidence.table(name, experiment.files)
    if table is None or experiment.place is None:
        return {}
    rows: dict[str, dict[str, list[Estimate]]] = {}
    for choice, title, estimate in filter(None, map(experiment.place, table.itertuples())):
        rows.setdefault(choice, {}).setdefault(title, []).append(estimate)
    return {
        choice: [Chart(title, each, MEANINGS.get(title, "")) for title, each in own.items()]
        for choice, own in rows.items()
    }


def stored_estimate(row: Row, label: str, tier: str = "", **fields: Any) -> Estimate:
    """Return a summary row's figure. The small networks' rows hold `dice` over `slices`."""
    if hasattr(row, "dice"):
        interval = Interval.of(row.dice, row.low, row.high)
        return Estimate(label, tier, interval, row.patients, row.slices, "slices", is_share=False)
    interval = Interval.of(row.value, row.low, row.high)
    return Estimate(label, tier, interval, row.patients, row.cases, **fields)


def _domain(words: str) -> str:
    """The name of a source with its sequence, as in `lgg FLAIR`, or of an average over sources."""
    code, _, sequence = words.partition(" ")
    if code == "held-out,":
        return f"all training sources, averaged {sequence}"
    name = "all sources together" if code == "pooled" else source_name(code)
    return f"{name} ({sequence})" if sequence else name


def _given(row: Row) -> Placed:
    return "", row.measure, stored_estimate(row, row.given)


def _subgroup(row: Row) -> Placed:
    metric, (factor, _, level) = BY_KEY[row.metric], row.group.partition(": ")
    label = f"source: {source_name(level)}" if factor == "dataset" else row.group
    remark = "differs from all cases by more than chance" if row.stands_out is True else ""
    estimate = stored_estimate(row, label, row.folder, is_share=False, remark=remark)
    return f"{metric.name}, {row.folder}", metric.name, estimate


def _damage(row: Row) -> Placed:
    if row.measure not in COLOURS:
        return None
    label = f"{UNITS[row.damage]}: {row.strength:g}" if row.level else CLEAN
    is_share = row.measure != DICE
    estimate = stored_estimate(row, label, Tier.DEVELOPMENT, unit="slices", is_share=is_share)
    return row.damage, row.measure if is_share else OVERLAP, estimate


def _disease(row: Row) -> Placed:
    counts = {each: getattr(row, each, 0) for each in ANSWERS}
    counts[ANSWERS[-1]] = row.images - sum(counts.values())  # its column's name is no attribute
    answers = ", ".join(f"{n} {ANSWER_WORDS.get(each, each)}" for each, n in counts.items() if n)
    estimate = Estimate(row.diagnosis, "", None, row.patients, row.images, "images", remark=answers)
    return "", "What each was called", estimate


def _fusion(row: Row) -> Placed:
    is_share = row.measure == "Tumour found"
    return "", row.measure, stored_estimate(row, row.reading, row.tier, is_share=is_share)


def _leakage(row: Row) -> Placed:
    title = f"{OVERLAP}: {source_name(row.dataset)}, trained on {row.labels}"
    return None if row.split == GAP else ("", title, stored_estimate(row, row.split))


def _transfer(row: Row) -> Placed:
    label = f"{row.architecture.replace('cnn', 'CNN')} trained on {_domain(row.trained_on)}"
    return f"tested on {_domain(row.tested_on)}", OVERLAP, stored_estimate(row, label)


def _ablation(row: Row) -> Placed:
    return f"tested on {_domain(row.tested_on)}", OVERLAP, stored_estimate(row, row.recipe)


EXPERIMENTS = {
    "shortcuts": Experiment(
        "Guessing without the tumour",
        "Whatever beats the commonest answer is a shortcut in the data, or anatomy: a pituitary "
        "tumour has only one place. The network must name a type even where it marks nothing, so "
        "it scores higher here than on its card.",
        _given,
    ),
    "transfer": Experiment("Training on one source, testing on another", SMALL, _transfer),
    "ablation": Experiment("Leaving out a step of training", SMALL, _ablation),
    "fusion": Experiment(
        "Reading sequences together",
        "A study's answer, against each sequence alone and against keeping every mark of both.",
        _fusion,
    ),
    "location": Experiment(
        "Aligning sequences and placing a lesion",
        "On scans that were moved by a known amount, and lesions whose place is known.",
        _given,
    ),
    "stress": Experiment(
        "Damaged pictures",
        "Single test slices, ever more damaged by simulation. Refusals and cautions should rise "
        "as right answers fall, so that “wrong, yet in scope” stays low.",
        _damage,
    ),
    "diseases": Experiment(
        "Other diseases",
        "Teaching images that no model was fitted on. Each diagnosis is one patient, so these are "
        "examples, not rates. A picture need not show the lesion.",
        _disease,
    ),
    "subgroups": Experiment(
        "Groups of patients",
        "Figures by age, sex, race, tumour size and more. A flagged gap allows for the many groups "
        "searched. Groups overlap with sources, so a gap need not be caused by its factor.",
        _subgroup,
        f"*/{SUBGROUPS_FILE}",
    ),
    "leakage": Experiment(
        "One patient in both training and test",
        f"Training on boxes is a control with weaker labels. {SMALL}",
        _leakage,
    ),
    "follow": Experiment("Following a patient", "Scans that were moved and given a new lesion."),
    "identity": Experiment("Telling two people apart", "Whether comparing two people warns."),
    "noise": Experiment("Scanning the same head again", "How much an unchanged lesion varies."),
    "loop": Experiment("Learning from reports", "Figures before and after fine-tuning."),
    "duplicates": Experiment("Finding copied pictures", "Known copies, and how many are found."),
    "metadata": Experiment("Reading age and sex from reports", "Rules against a language model."),
    "datasheet": Experiment("Checking the external test sets", "Each case's image and lesion."),
    "nnunet": Experiment("Scoring another network", "A short run of nnU-Net on sarcomas on CT."),
    "scale": Experiment("Time and memory", "Predicting and scoring thousands of cases."),
}
