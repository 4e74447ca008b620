"""`candidscan evaluate`, from a reference and predictions to the tables of an evaluation."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from candidscan.bench.running.jobs import Workers, job_key
from candidscan.bench.running.uploads import group_rows
from candidscan.bench.scoring.cases import DIFFERS, Job, Scored, score_upload
from candidscan.bench.scoring.evaluation_report.contents import (
    GROUP_PREFIX,
    EvaluationReport,
    Problem,
    summarize,
)
from candidscan.bench.scoring.evaluation_report.results import AGAINST_FOLDER, Evaluation, Tables
from candidscan.bench.scoring.factors import FACTORS, UNSTATED, factor_table, with_lesion_factors
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.pairing import Pairing, pair_tables
from candidscan.bench.scoring.inputs.reading import (
    describe_cautions,
    describe_reading,
)
from candidscan.bench.scoring.inputs.sources import Source, read_rows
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
from candidscan.data.tables.manifest import Case, cases_from
from candidscan.data.tables.table import column_name

MOST_LEVELS, MOST_CROSSED, MOST_DILATION = 100, 3, 20
# No manifest column has a space in its name, so no factor can be called this.
PATIENT = "the patient"
WITHOUT_IMAGES = (
    "The images are not here, so the grid and the spacing are those of the masks, or else "
    "pixel_mm and slice_mm."
)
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
    hidden_prefix: str = ""
    """Taken off the paths in messages."""
    option_names: Mapping[str, str] = field(default_factory=dict)
    """What messages call `--negative` and `--region`, where there is no command line."""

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
        return message.replace(self.hidden_prefix, "")


def evaluate(
    truth: Source | Sequence[Case],
    predictions: Source,
    options: Options | None = None,
    *,
    against: Source | None = None,
    workers: Workers | None = None,
    journal: Path | None = None,
) -> Evaluation:
    """Score predictions against a reference. Each is a table, a folder of masks or a DataFrame.

    Raises UnreadableError for tables that cannot be read for certain. A case that cannot be
    scored is named among the report's problems. A run resumes from the folder `journal`.
    """
    options = options or Options()
    sources = {"predictions": predictions} | ({} if against is None else {"against": against})
    try:
        return _evaluate(truth, sources, options, workers or Workers(), journal)
    except UnreadableError as error:
        raise UnreadableError(*map(options.worded, error.args)) from error


def _evaluate(
    truth: Source | Sequence[Case],
    sources: Mapping[str, Source],
    options: Options,
    workers: Workers,
    journal: Path | None,
) -> Evaluation:
    cases = truth if isinstance(truth, Sequence) else cases_from(read_rows(truth, "truth"))
    factors = _factors(cases, tuple(map(column_name, options.by)))
    images = [case.image for case in cases if case.has_image]
    if images and not any(image.exists() for image in images):
        cases = [case.with_cells(image="") for case in cases]
        if any(case.mask for case in cases):
            options = replace(options, notes=(*options.notes, WITHOUT_IMAGES))
    pairings = [
        pair_tables(cases, read_rows(source, name, factors.index), options.negative)
        for name, source in sources.items()
    ]
    with tempfile.TemporaryDirectory(prefix="candidscan-evaluate-") as scratch:
        folder = journal or Path(scratch)
        own, *others = (
            _score(pairing, factors, options, workers, each)
            for pairing, each in zip(pairings, (folder, folder / AGAINST_FOLDER), strict=False)
        )
    rival = next(iter(others), None)
    names = [_short_name(source, name, options) for name, source in sources.items()]
    report = _report(own, rival, names, options)
    if pairings[0].offered.masks and not report.problems:
        _check_regions(own, options, str(cases[0].row.table))
    if pairings[0].columns and not (report.by_case.metrics or report.problems):
        cause = f"no metric follows from its {listed(pairings[0].columns)} and the reference's "
        raise UnreadableError(names[0], cause + listed(cases[0].row.cells))
    return Evaluation(report, own, rival)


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
    pairing: Pairing, factors: pd.DataFrame, options: Options, workers: Workers, journal: Path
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
    reading = list(map(options.worded, describe_reading(pairing, table, regions)))
    cautions = list(describe_cautions(pairing, table, differing))
    return Tables(table, series, regions, problems, reading, cautions)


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


def _report(
    own: Tables, rival: Tables | None, names: list[str], options: Options
) -> EvaluationReport:
    regions = [region.name for region in own.regions]
    by_series = None
    if own.series is not None:
        theirs = rival and rival.series
        by_series = summarize(own.series, theirs, cross=options.cross, typed=False, regions=regions)
    reading, problems = list(own.reading), list(own.problems)
    if rival:
        theirs_only = (x for x in rival.reading + rival.notes if x not in own.reading + own.notes)
        reading += [f"The other model. {each}" for each in theirs_only]
        problems += [
            Problem(case_id=problem.case_id, cause=f"for the other model, {problem.cause}")
            for problem in rival.problems
            if problem not in own.problems
        ]
    notes = [*options.notes, *own.notes]
    if lacking := [name for name in FACTORS if (own.cases[GROUP_PREFIX + name] == UNSTATED).all()]:
        notes.append(f"No case states these subgroups: {', '.join(lacking).replace('_', ' ')}.")
    return EvaluationReport(
        model=names[0],
        against=names[1] if rival else None,
        reading=reading,
        nsd_mm=options.nsd_mm,
        smallest_lesion_mm3=options.smallest_lesion_mm3,
        smallest_reference_mm3=options.for_masks.lesions.smallest_reference_mm3,
        lesion_dilation=options.for_masks.lesions.dilation,
        regions={region.name: list(region.labels) for region in own.regions},
        notes=notes,
        problems=problems,
        by_case=summarize(own.cases, rival and rival.cases, cross=options.cross, regions=regions),
        by_series=by_series,
    )


def _short_name(source: Source, name: str, options: Options) -> str:
    """Name the predictions.

    The name includes the folder, since most tables are called predictions.csv.
    """
    if isinstance(source, pd.DataFrame):
        return f"the {name} DataFrame"
    return "/".join(Path(str(source.resolve()).removeprefix(options.hidden_prefix)).parts[-2:])
