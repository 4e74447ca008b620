"""`candidscan evaluate`, from a reference and predictions to the tables of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from candidscan.bench.running.jobs import Workers, job_key
from candidscan.bench.running.uploads import group_rows
from candidscan.bench.scoring.answers import Answer
from candidscan.bench.scoring.cases import AS_EMPTY, DIFFERS, IN_3D, Job, Scored, score_upload
from candidscan.bench.scoring.evaluation_report.cohort import describe_cohort
from candidscan.bench.scoring.evaluation_report.contents import (
    Answering,
    EvaluationReport,
    Problem,
    summarize_models,
)
from candidscan.bench.scoring.evaluation_report.results import Evaluation, Tables, model_folder
from candidscan.bench.scoring.factors import (
    FACTORS,
    GROUP_PREFIX,
    UNSTATED,
    factor_table,
    with_lesion_factors,
)
from candidscan.bench.scoring.inputs.forms.gathering import Source, read_inputs
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.memory import without_root
from candidscan.bench.scoring.inputs.pairing import Pairing, pair_tables
from candidscan.bench.scoring.inputs.reading import (
    describe_cautions,
    describe_reading,
)
from candidscan.bench.scoring.inputs.sources import Inputs, Layout, Predictions
from candidscan.bench.scoring.masks.layers import REGION_SCORES, MaskOptions
from candidscan.bench.scoring.masks.lesionwise import BRATS_RULES
from candidscan.bench.scoring.masks.regions import (
    BRATS,
    BRATS_2024,
    CAVITY,
    LABEL_PREFIX,
    Region,
    has_cavity,
    label_regions,
    labels_in,
    parse_regions,
)
from candidscan.bench.scoring.overlap import COUNTS
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import COARSEST_MM
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import column_name
from candidscan.data.vocabulary import Label

MOST_LEVELS, MOST_CROSSED, MOST_DILATION = 100, 3, 20
# No manifest column has a space in its name, so no factor can be called this.
PATIENT = "the patient"
FIRST_COLUMNS = (
    *("case_id", "patient_id", "dice", "nsd", "iou", "hd95_mm", "volume_error_signed"),
    *("volume_error_symmetric", "true_px", "marked_px", "overlap_px", "true_finding", "finding"),
    *("true_label", "label", "lesion_mm", "lesion_position", "problem"),
)


@dataclass(frozen=True)
class Options:
    """Raises OptionError for a value out of range."""

    nsd_mm: float = 2.0
    by: tuple[str, ...] = ()
    """Further manifest columns to group by."""
    cross: int = 2
    negative: tuple[str, ...] = ()
    """Further labels that mean no tumour."""
    regions: tuple[str, ...] = ()
    """Each as `core=1,4` or `brats`."""
    smallest_lesion_mm3: float | None = None
    lesion_dilation: int | None = None
    """None takes that of the `lesion_rules`."""
    lesion_rules: str = "glioma"
    """Which of BraTS 2023's challenges the lesion-wise scores follow."""
    notes: tuple[str, ...] = ()
    layout: Layout = field(default_factory=Layout)
    most_cases: int | None = None
    option_names: Mapping[str, str] = field(default_factory=dict)
    """What messages call `--negative` and the other options, where there is no command line."""

    def __post_init__(self) -> None:
        parse_regions(self.regions)
        if self.lesion_rules not in BRATS_RULES:
            raise OptionError(f"lesion_rules must be one of {', '.join(BRATS_RULES)}")
        for name, value, low, high in (
            ("nsd_mm", self.nsd_mm, 0, COARSEST_MM),
            ("cross", self.cross, 1, MOST_CROSSED),
            ("smallest_lesion_mm3", self.smallest_lesion_mm3 or 0, 0, 1e6),
            ("lesion_dilation", self.lesion_dilation or 0, 0, MOST_DILATION),
        ):
            if not low <= value <= high:
                raise OptionError(f"{name} must be from {low} to {high:,.0f}")

    @property
    def for_masks(self) -> MaskOptions:
        rules = replace(BRATS_RULES[self.lesion_rules], smallest_mm3=self.smallest_lesion_mm3)
        if self.lesion_dilation is not None:
            rules = replace(rules, dilation=self.lesion_dilation)
        return MaskOptions(self.nsd_mm, parse_regions(self.regions), rules)

    def worded(self, message: str) -> str:
        """Return a message with the paths and the options as the caller knows them."""
        for flag, name in self.option_names.items():
            message = message.replace(flag, name)
        return without_root(message)


def evaluate(
    truth: Source | Sequence[Case],
    predictions: Source | Sequence[Source] = (),
    options: Options | None = None,
    *,
    workers: Workers | None = None,
    journal: Path | None = None,
) -> Evaluation:
    """Score the predictions of one model or several against a reference.

    Without `predictions`, the options name the columns of the one table `truth`. Raises
    UnreadableError for what cannot be read for certain, and OptionError. A case that cannot be
    scored is named among the report's problems. A run resumes from the folder `journal`.
    """
    options = options or Options()
    sources = predictions if isinstance(predictions, Sequence) else [predictions]
    try:
        return _evaluate(truth, sources, options, workers or Workers(), journal)
    except (UnreadableError, OptionError) as error:
        raise type(error)(*map(options.worded, error.args)) from error


def _evaluate(
    truth: Source | Sequence[Case],
    sources: Sequence[Source],
    options: Options,
    workers: Workers,
    journal: Path | None,
) -> Evaluation:
    by = tuple(map(column_name, options.by))
    inputs = read_inputs(truth, sources, options.layout, by=by, negative=options.negative)
    cases = inputs.cases
    if options.most_cases and len(cases) > options.most_cases:
        cause = f"the page takes {options.most_cases:,} cases; use candidscan evaluate for more"
        raise UnreadableError(str(cases[0].row.table), cause)
    factors = _factors(cases, by)
    negative = (*options.negative, *[Label.NONE] * inputs.vouches_for_lesions)
    pairings = [pair_tables(cases, model, negative) for model in inputs.models]
    models = [
        _score(model, pairing, factors, options, workers, journal and journal / model_folder(n))
        for n, (model, pairing) in enumerate(zip(inputs.models, pairings, strict=True))
    ]
    report = _report(models, inputs, options)
    if pairings[0].offered.masks and not report.problems:
        _check_regions(models[0], options, str(cases[0].row.table))
    if pairings[0].columns and not (report.by_case.metrics or report.problems):
        cause = f"no metric follows from its {listed(pairings[0].columns)} and the reference's "
        raise UnreadableError(report.model, cause + listed(cases[0].row.cells))
    return Evaluation(report, models)


def _factors(cases: Sequence[Case], by: tuple[str, ...]) -> pd.DataFrame:
    manifest = str(cases[0].row.table)
    for column in by:
        if column not in cases[0].row.cells:
            raise UnreadableError(manifest, f"it has no column {column} to group by")
        if column not in FACTORS and len({case.text(column) for case in cases}) > MOST_LEVELS:
            cause = f"{column} has over {MOST_LEVELS} values; put them in bands"
            raise UnreadableError(manifest, cause)
    return factor_table(cases, by).assign(**{PATIENT: [case.patient_id for case in cases]})


def _score(
    model: Predictions,
    pairing: Pairing,
    factors: pd.DataFrame,
    options: Options,
    workers: Workers,
    journal: Path | None,
) -> Tables:
    """Score every case. Only one upload's masks are in memory at a time."""

    def run(title: str, for_masks: MaskOptions) -> list[Scored]:
        jobs = {}
        for group in group_rows(pairing.cases):
            rows = [(case, pairing.answers.get(case.case_id)) for case in group]
            boxes = {case.case_id: pairing.true_boxes[case.case_id] for case in group}
            job = Job(rows, boxes, pairing.offered, for_masks)
            jobs[job_key(job, job.files)] = job
        return workers.run(title, score_upload, jobs, journal, reusable=_has_no_problem)

    for_masks = options.for_masks
    scored = run("Scoring", for_masks)
    # What label 4 means shows only once every mask of the set has been read.
    whole_maps = pd.DataFrame([row for each in scored for row in each["cases"] + each["series"]])
    if BRATS[0] in for_masks.regions and has_cavity(whole_maps, pairing.table):
        newer = dict(zip(BRATS, BRATS_2024, strict=True))
        renewed = tuple(newer.get(region, region) for region in for_masks.regions)
        for_masks = replace(for_masks, regions=renewed, cavity=CAVITY)
        scored = run("Rescoring", for_masks)

    by_case = {row["case_id"]: row for each in scored for row in each["cases"]}
    in_3d = [row.pop(IN_3D, False) for each in scored for row in each["cases"] + each["series"]]
    differing = sum(row.pop(DIFFERS, False) for row in by_case.values())
    pairing.refuse_copy("outlines", differing)
    for row in by_case.values():
        row["problem"] = row["problem"] and options.worded(row["problem"])
    scores = pd.DataFrame([by_case[name] for name in factors.index])
    regions = [*for_masks.regions, *label_regions(scores, for_masks.regions)]
    table, series = _table(scores, factors, regions), None
    if whole := [row for each in scored for row in each["series"]]:
        frame = pd.DataFrame(whole)
        series = _table(frame, factors.loc[frame.pop("first_case_id")], regions)
    troubled = pd.concat([table, series]).dropna(subset="problem")
    problems = [
        Problem(case_id=row.case_id, cause=options.worded(row.problem))
        for row in troubled.itertuples()
    ]
    problems += [
        Problem(case_id=name, cause="it has a prediction but is not in the manifest")
        for name in pairing.answers
        if name not in by_case
    ]
    sentences = [*model.reading, model.rule, *describe_reading(pairing, table, regions)]
    reading = [options.worded(each) for each in sentences if each]
    cautions = list(describe_cautions(pairing, table, differing))
    known = table[table.true_label.notna() | table.true_finding.notna()]
    answering = Answering(
        name=model.name,
        rule=model.rule,
        unanswered=sum(not pairing.answers.get(name, Answer()).answered for name in known.case_id),
        unreadable=sum(AS_EMPTY in cause for cause in known.problem.dropna()),
    )
    return Tables(
        pairing, answering, table, series, regions, problems, reading, cautions, any(in_3d)
    )


def _has_no_problem(scored: Scored) -> bool:
    return not any(row["problem"] for row in scored["cases"])


def _table(scores: pd.DataFrame, factors: pd.DataFrame, regions: Sequence[Region]) -> pd.DataFrame:
    keys = (*REGION_SCORES, *COUNTS)
    of_regions = [f"{key}_{region.name}" for region in regions for key in keys]
    of_labels = tuple(f"{key}_{LABEL_PREFIX}" for key in keys)
    others = [name for name in scores if name not in of_regions and not name.startswith(of_labels)]
    table = scores.reindex(columns=list(dict.fromkeys([*FIRST_COLUMNS, *others, *of_regions])))
    counts = [name for name in table if name.startswith(COUNTS)]
    for name in (name for name in counts if name.startswith(of_labels)):
        table[name] = table[name].fillna(table.true_px * 0)  # a label in neither mask
    factors = with_lesion_factors(factors, table).replace("", UNSTATED)
    table["patient_id"] = factors.pop(PATIENT)
    lesions = table.columns.intersection(["true_lesions", "found_lesions", "false_lesions"])
    kinds = {name: "float" for name in table if name.startswith(REGION_SCORES)}
    kinds |= dict.fromkeys([*counts, *lesions], "Int64")
    kinds |= dict.fromkeys(("true_finding", "finding"), "boolean")
    return table.astype(kinds).join(factors.add_prefix(GROUP_PREFIX))


def _check_regions(tables: Tables, options: Options, manifest: str) -> None:
    held = {*labels_in(tables.cases, "true_mask_labels"), *labels_in(tables.cases, "mask_labels")}
    asked = options.for_masks.regions
    if held and asked and all(held.isdisjoint(region.labels) for region in asked):
        cause = f"no mask holds a label of {listed(options.regions)}; they hold {sorted(held)[:20]}"
        raise UnreadableError(manifest, cause)


def _report(models: Sequence[Tables], inputs: Inputs, options: Options) -> EvaluationReport:
    own, *others = models
    regions = [region.name for region in own.regions]
    by_series = None
    if own.series is not None:
        series = {each.name: each.series for each in models}
        by_series = summarize_models(series, cross=options.cross, typed=False, regions=regions)
    reading = list(map(options.worded, inputs.reading))
    for model in models:
        sentences = model.reading + model.notes * (model is not own)
        reading += [
            each if all(each in x.reading + x.notes for x in models) else f"{model.name}: {each}"
            for each in sentences
        ]
    problems = list(own.problems) + [
        Problem(case_id=problem.case_id, cause=f"for {model.name}, {problem.cause}")
        for model in others
        for problem in model.problems
        if problem not in own.problems
    ]
    notes = [*options.notes, *inputs.notes, *own.notes]
    if lacking := [name for name in FACTORS if (own.cases[GROUP_PREFIX + name] == UNSTATED).all()]:
        notes.append(f"No case states these subgroups: {', '.join(lacking).replace('_', ' ')}.")
    cases = {each.name: each.cases for each in models}
    return EvaluationReport(
        model=own.name,
        against=others[0].name if others else None,
        reading=[each for each in dict.fromkeys(reading) if each not in notes],
        nsd_mm=options.nsd_mm,
        smallest_lesion_mm3=options.smallest_lesion_mm3,
        smallest_reference_mm3=options.for_masks.lesions.smallest_reference_mm3,
        lesion_dilation=options.for_masks.lesions.dilation,
        regions={region.name: list(region.labels) for region in own.regions},
        notes=notes,
        problems=problems,
        cohort=describe_cohort(own.cases, own.pairing.cases),
        answering=[each.answering for each in models],
        has_volumes=own.has_volumes,
        by_case=summarize_models(cases, cross=options.cross, regions=regions),
        by_series=by_series,
    )
