"""Our experiments as a reader would know them, and their stored summaries as charts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from candidscan.bench.cards.evidence.estimates import Chart, Estimate, Interval
from candidscan.bench.cards.evidence.stored import SEQUENCE_WORDS, Evidence
from candidscan.bench.running.stress_curves import CLEAN, COLOURS, DICE
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.stored_results import ANSWERS, GAP, NO_MODEL, SUBGROUPS_FILE, SUMMARY_FILE
from candidscan.data.vocabulary import Label
from candidscan.models.sources import source_name
from candidscan.models.tier import Tier

OVERLAP = "Outline overlap (Dice), where 1 is perfect"
SMALL = "These are small networks trained for the experiment, not the model in use."
MEANINGS = {metric.name: metric.meaning for metric in BY_KEY.values()}
STRENGTH_WORDS = {
    "noise": "noise of {:g}% of white",
    "blur": "blur of {:g} px",
    "compression": "JPEG quality {:g}",
    "contrast": "contrast changed by a gamma of {:g}",
    "cropping": "{:g}% of width and height cut off",
    "overlays": "{:g} texts and arrows",
    "phone photo": "strength {:g}",
}
ANSWER_WORDS: dict[str, str] = {
    Label.NONE: "not marked",
    Label.TUMOUR: "tumour of no type",
    NO_MODEL: "on a sequence that no model reads",
}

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
    return f"{name} ({SEQUENCE_WORDS.get(sequence, sequence)})" if sequence else name


def _given(row: Row) -> Placed:
    return "", row.measure, stored_estimate(row, row.given)


def _subgroup(row: Row) -> Placed:
    metric, (factor, _, level) = BY_KEY[row.metric], row.group.partition(": ")
    plain = {
        "dataset": f"source: {source_name(level)}",
        "sequence": f"sequence: {SEQUENCE_WORDS.get(level, level)}",
    }
    label = plain.get(factor, row.group)
    remark = "differs from all cases by more than chance" if row.stands_out is True else ""
    estimate = stored_estimate(row, label, row.folder, is_share=False, remark=remark)
    return f"{metric.name}, {row.folder}", metric.name, estimate


def _damage(row: Row) -> Placed:
    if row.measure not in COLOURS:
        return None
    label = STRENGTH_WORDS[row.damage].format(row.strength) if row.level else CLEAN
    is_share = row.measure != DICE
    estimate = stored_estimate(row, label, Tier.DEVELOPMENT, unit="slices", is_share=is_share)
    return row.damage, row.measure if is_share else OVERLAP, estimate


def _disease(row: Row) -> Placed:
    counts = {each: getattr(row, each, 0) for each in ANSWERS}
    counts[ANSWERS[-1]] = row.images - sum(counts.values())  # its column's name is no attribute
    answers = ", ".join(f"{n} {ANSWER_WORDS.get(each, each)}" for each, n in counts.items() if n)
    label = f"{row.diagnosis.rstrip('.')}: {answers}"
    estimate = Estimate(label, "", None, row.patients, row.images, "pictures")
    return "", "What the model called each picture", estimate


def _fusion(row: Row) -> Placed:
    is_share = row.measure == "Tumour found"
    label = "the study's answer" if row.reading == "study" else row.reading
    return "", row.measure, stored_estimate(row, label, row.tier, is_share=is_share)


def _leakage(row: Row) -> Placed:
    title = f"{OVERLAP}: {source_name(row.dataset)}, trained on {row.labels}"
    return None if row.split == GAP else ("", title, stored_estimate(row, row.split))


def _transfer(row: Row) -> Placed:
    label = f"{row.architecture.replace('cnn', 'CNN')} trained on {_domain(row.trained_on)}"
    return f"tested on {_domain(row.tested_on)}", OVERLAP, stored_estimate(row, label)


def _ablation(row: Row) -> Placed:
    label = "every step" if row.recipe == "full" else row.recipe
    return f"tested on {_domain(row.tested_on)}", OVERLAP, stored_estimate(row, label)


EXPERIMENTS = {
    "shortcuts": Experiment(
        "Guessing without the tumour",
        "We hid the tumour or shrank the picture, and asked for the type or the source. A score "
        "above that of the commonest answer comes from a shortcut in the data, or from what "
        "remains: the painted patch, any swelling, and the tumour's place. The network must name a "
        "type even where it marks nothing, so it can score higher here than on its card.",
        _given,
    ),
    "transfer": Experiment("Training on one source, testing on another", SMALL, _transfer),
    "ablation": Experiment("Leaving out a step of training", SMALL, _ablation),
    "fusion": Experiment(
        "Reading sequences together",
        "A study's answer joins the marks on contrast T1 and FLAIR. We compare it with each "
        "sequence alone, and with keeping every mark. Here a mark must lie on the tumour to count.",
        _fusion,
    ),
    "location": Experiment(
        "Aligning sequences and placing a lesion",
        "We moved scans by a known amount and planted lesions in known places. Two series are "
        "fused when they are aligned and read as one study.",
        _given,
    ),
    "stress": Experiment(
        "Damaged pictures",
        "We damaged test slices in five steps. As right answers fall, refusals and cautions should "
        "rise, so that few answers are “wrong, yet in scope”, which means wrong with no warning.",
        _damage,
    ),
    "diseases": Experiment(
        "Other diseases",
        "No model was fitted on these teaching pictures. Each diagnosis is one patient, so they "
        "are examples, not rates. A picture need not show the lesion.",
        _disease,
    ),
    "subgroups": Experiment(
        "Groups of patients",
        "We split the test cases by age, sex, race, tumour size and more. A group is flagged only "
        "if its gap outlasts a correction for the many groups. Groups overlap with sources, so a "
        "gap may have another cause. Each site goes by the abbreviation that its source gave it.",
        _subgroup,
        f"*/{SUBGROUPS_FILE}",
    ),
    "leakage": Experiment(
        "One patient in both training and test",
        "With slices mixed, a patient has slices in both training and test. Training on boxes "
        f"repeats the experiment with cruder labels. {SMALL}",
        _leakage,
    ),
    "follow": Experiment("Following a patient", "Whether a simulated change is noticed."),
    "identity": Experiment("Telling two people apart", "Whether only a mix-up gets a warning."),
    "noise": Experiment("Scanning the same head again", "How much an unchanged lesion varies."),
    "loop": Experiment("Learning from reports", "Figures before and after fine-tuning."),
    "duplicates": Experiment("Finding copied pictures", "Known copies, and how many are found."),
    "metadata": Experiment("Reading age and sex from reports", "Rules against a language model."),
    "datasheet": Experiment("Checking the external test sets", "Each case's image and lesion."),
    "nnunet": Experiment("Scoring another network", "A short run of nnU-Net on sarcomas on CT."),
    "scale": Experiment("Time and memory", "Predicting and scoring thousands of cases."),
}
