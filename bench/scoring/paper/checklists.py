"""The items of CLAIM 2024 and TRIPOD+AI, with what an evaluation can say to each."""

from pathlib import Path

import pandas as pd

from candidscan.bench.scoring.evaluation_report.cohort import REFERENCE
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport
from candidscan.bench.scoring.paper import prose
from candidscan.bench.scoring.paper.latex import PaperTable
from candidscan.bench.scoring.paper.prose import counted, in_words

CLAIM, TRIPOD = "CLAIM 2024", "TRIPOD+AI"
SOURCES = (
    "The items are those of CLAIM 2024 (Tejani et al., Radiology: Artificial Intelligence 2024, "
    "doi:10.1148/ryai.240300) and TRIPOD+AI (Collins et al., BMJ 2024, "
    "doi:10.1136/bmj-2023-078378). Their topics are abridged here, so fill in the official forms."
)
ANSWERED, IN_PART, OPEN = "answered", "in part", "open"
Answers = dict[tuple[str, str], tuple[str, str]]
"""The state and the answer, by guideline and item."""


def checklist(report: EvaluationReport, *, has_worst: bool) -> pd.DataFrame:
    """Return every item with its `state` and `answer`. What the run cannot know stays open."""
    items = pd.read_csv(Path(__file__).with_name("checklists.csv"), dtype=str)
    answers = _of_the_data(report) | _of_the_figures(report, has_worst=has_worst)
    own = (answers.get(key, (OPEN, "")) for key in zip(items.guideline, items["item"], strict=True))
    return items.join(pd.DataFrame(own, columns=["state", "answer"]))


def checklist_table(items: pd.DataFrame) -> PaperTable:
    rows = {
        name: each[["item", "topic", "state", "answer"]].to_numpy().tolist()
        for name, each in items.groupby("guideline")
    }
    header = ["Item", "Topic", "State", "Answer"]
    return PaperTable("checklists", SOURCES, header, rows, (0.05, 0.3, 0.1, 0.45))


def _of_the_data(report: EvaluationReport) -> Answers:
    cohort = report.cohort
    missing = " ".join(prose.missing_data(report)) or "Each case had a reference and an answer."
    classes = [f"{prose.class_words(x.level)} {x.cases:,}" for x in cohort.levels(REFERENCE)]
    patients = f" from {counted(cohort.patients, 'patient')}" * (not cohort.without_patient)
    by_class = f" ({', '.join(classes)})" * bool(classes)
    scored = f"Scored: {counted(cohort.cases, 'case')}{patients}{by_class}."
    flow = f"{scored} Left out: {cohort.left_out:,}. Add those excluded before this run."
    answers = dict.fromkeys(
        [(CLAIM, "12"), (TRIPOD, "11")],
        (IN_PART, f"{missing} Add what was missing before this run."),
    )
    answers |= dict.fromkeys([(CLAIM, "35"), (TRIPOD, "20a")], (IN_PART, flow))
    answers[TRIPOD, "21"] = IN_PART, f"{scored} Add the numbers for training and tuning."
    if rules := " ".join(prose.answer_rules(report)):
        answers[TRIPOD, "15"] = IN_PART, f"{rules} Add how that rule was chosen, and on what data."
    described = dict.fromkeys(x.characteristic.replace("_", " ") for x in cohort.rows)
    if facts := [name for name in described if name != REFERENCE]:
        words = f"The cohort table gives {in_words(facts)}. Add it for any other part of the data."
        answers |= dict.fromkeys([(CLAIM, "36"), (TRIPOD, "20b")], (IN_PART, words))
    return answers


def _of_the_figures(report: EvaluationReport, *, has_worst: bool) -> Answers:
    level, answers = report.by_case, Answers()
    if not prose.measured(level):
        return answers
    metrics = " ".join(prose.metric_methods(report))
    factors = prose.tested_factors(report)
    answers[CLAIM, "28"] = ANSWERED, metrics
    answers[CLAIM, "29"] = ANSWERED, " ".join(prose.statistical_methods(report))
    answers[CLAIM, "37"] = ANSWERED, " ".join(prose.main_result(report))
    answers[TRIPOD, "12e"] = IN_PART, "The methods paragraph names each measure. Add your reasons."
    answers[TRIPOD, "23a"] = IN_PART, "The main result has each interval. No subgroup was tested."
    if any(each.value is not None for each in prose.class_figures(level)):
        answers[CLAIM, "38"] = ANSWERED, "The table by class gives each estimate with its 95% CI."
    shown = ["the confusion matrix"] * bool(level.confusion) + ["the worst cases"] * has_worst
    if shown:
        answers[CLAIM, "39"] = IN_PART, f"The report shows {in_words(shown)}. Add why they failed."
    if factors:
        by = f"The subgroup table gives {report.model} by"
        answers[CLAIM, "30"] = IN_PART, f"{by} {in_words(factors)}. No input was varied."
        answers[TRIPOD, "23a"] = (
            ANSWERED,
            f"The main result has each interval. {by} {in_words(factors)}.",
        )
        if places := [name for name in factors if name in ("site", "dataset")]:
            words = f"{by} {in_words(places)}, and each one's gap to all cases was tested."
            answers |= dict.fromkeys([(TRIPOD, "12d"), (TRIPOD, "23b")], (ANSWERED, words))
        if people := [name for name in factors if name in ("age", "sex", "race")]:
            answers[TRIPOD, "14"] = (
                IN_PART,
                f"{by} {in_words(people)}. Add what was done about gaps.",
            )
    return answers
