"""`candidscan audit dataset`: a test set's datasheet, and its readers' consensus."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from candidscan.bench.choices import Consensus, Wanted
from candidscan.bench.datasets.checks.agreement import (
    PairAgreement,
    Reader,
    agreements,
    dice_column,
)
from candidscan.bench.datasets.checks.population import MakeUp, Target, make_up
from candidscan.bench.datasets.checks.quality import MEANINGS, measure_quality, unusual
from candidscan.bench.datasets.checks.readers import (
    LABEL_PREFIX,
    consensus_mask,
    majority_label,
    pairwise_dice,
    reader_labels,
    reader_masks,
    reader_names,
)
from candidscan.bench.datasets.checks.sample_size import Need, needs
from candidscan.bench.rendering import render
from candidscan.bench.running.jobs import Workers, job_key
from candidscan.bench.running.uploads import read_upload
from candidscan.bench.scoring.evaluation_report.contents import Problem
from candidscan.bench.scoring.factors import factor_table, with_lesion_factors
from candidscan.bench.scoring.inputs.labels import (
    Vocabulary,
    labels_state_findings,
    with_named_labels,
)
from candidscan.bench.scoring.overlap import describe_lesion, true_mask
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.masks import read_mask, safe_stem, write_mask
from candidscan.data.tables.manifest import Case, write_manifest
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS

CASES_FILE, CONSENSUS_FILE, CONSENSUS_FOLDER = "cases.csv", "consensus.csv", "consensus"
HTML_FILE, JSON_FILE = "datasheet.html", "datasheet.json"
LISTED = 15
MEASURED = (*MEANINGS, "true_px", "lesion_mm", "lesion_position", "reader_dice", "problem")


@dataclass(frozen=True)
class DatasheetOptions:
    target: Target = field(default_factory=dict)
    readers: Sequence[Reader] = ()
    wanted: Wanted = field(default_factory=Wanted)
    consensus: Consensus = Consensus.MAJORITY
    disputed_is_uncertain: bool = False
    negative: Sequence[str] = ()
    """Further labels that mean no tumour."""


class Disputed(BaseModel, frozen=True):
    case_id: str
    dice: float | None
    labels: dict[str, str]


class Datasheet(BaseModel, frozen=True):
    format: int = 1
    cases: int
    patients: int
    without_patient_id: int
    without_reference: int
    problems: list[Problem]
    prevalence_by_case: Figure
    prevalence_by_patient: Figure
    make_up: list[MakeUp]
    quality: dict[str, list[float]]
    """The 5th, 50th and 95th percentile of each measure."""
    unusual: dict[str, str]
    readers: list[Reader]
    agreement: list[PairAgreement]
    least_agreed: list[Disputed]
    consensus: Consensus | None
    wanted: Wanted
    sample_size: list[Need]


def write_datasheet(
    cases: Sequence[Case], out: Path, audit: DatasheetOptions, workers: Workers
) -> Datasheet:
    """Writes the datasheet's files into `out`. A case that cannot be read is among its problems."""
    cases = _with_one_vocabulary(cases, audit.negative)
    folder, jobs = out.resolve() / CONSENSUS_FOLDER, {}
    for position, case in enumerate(cases, start=1):
        job = Inspection(case, position, audit.consensus, audit.disputed_is_uncertain, folder)
        jobs[job_key(job, case.files.values())] = job
    found = workers.run(
        "Cases",
        inspect_case,
        jobs,
        out,
        reusable=lambda c: not {"problem", "consensus_mask"} & set(c),
    )
    table = pd.DataFrame([_stated(case) | cells for case, cells in zip(cases, found, strict=True)])
    table = table.reindex(columns=list(dict.fromkeys([*_stated(cases[0]), *MEASURED, *table])))
    extra = [
        "label",
        "label_source",
        "modality",
        *(audit.target.keys() & cases[0].row.cells.keys()),
    ]
    factors = with_lesion_factors(factor_table(cases, extra), table)
    factors["label"] = table.label.astype(object).fillna("")
    table["unusual"] = unusual(table, [factors.dataset, factors.sequence])
    write_frame(out / CASES_FILE, table)
    if readers := list(dict.fromkeys(name for case in cases for name in reader_names(case))):
        agreed = zip(cases, found, strict=True)
        write_manifest(out / CONSENSUS_FILE, [_consensus_row(*each, folder) for each in agreed])
    sheet = _datasheet(cases, table, factors, readers, audit)
    (out / JSON_FILE).write_text(sheet.model_dump_json(indent=1), "utf-8")
    values = {"sheet": sheet, "meanings": MEANINGS, "fewest": FEWEST_PATIENTS, "listed": LISTED}
    page = render("document.html", title="Datasheet", body="datasheet.html", **values)
    (out / HTML_FILE).write_text(page, "utf-8")
    return sheet


def _with_one_vocabulary(cases: Sequence[Case], negative: Sequence[str]) -> list[Case]:
    """The reference's and the readers' labels as `evaluate` reads them, so `normal` is `none`."""
    by_reader = [reader_labels(case) for case in cases]
    every = [*(case.label for case in cases), *(each for own in by_reader for each in own.values())]
    vocabulary = Vocabulary(every, negative=negative)
    vocabulary.check_negative(str(cases[0].row.table))
    cases = with_named_labels(cases, vocabulary)
    labels_state_findings(cases, vocabulary, needed=True)
    named = []
    for case, own in zip(cases, by_reader, strict=True):
        cells = {LABEL_PREFIX + reader: vocabulary.name(label) for reader, label in own.items()}
        named.append(replace(case, row=replace(case.row, cells={**case.row.cells, **cells})))
    return named


def _stated(case: Case) -> dict[str, object]:
    labels = reader_labels(case)
    return {
        "case_id": case.case_id,
        "patient_id": case.patient_id,
        "label": case.label or majority_label(labels),
        **{LABEL_PREFIX + name: label for name, label in labels.items()},
    }


def _consensus_row(case: Case, found: dict[str, str], folder: Path) -> dict[str, object]:
    """A label that the manifest states, as from pathology, outranks the readers' majority."""
    columns = {"consensus_mask": "mask", "uncertain": "uncertain"}
    masks = {column: folder / found[key] for key, column in columns.items() if key in found}
    return case.cells | {"label": _stated(case)["label"]} | masks


def _datasheet(
    cases: Sequence[Case],
    table: pd.DataFrame,
    factors: pd.DataFrame,
    readers: list[str],
    audit: DatasheetOptions,
) -> Datasheet:
    by_label = (table.label != Label.NONE).astype(float).where(table.label.notna())
    present = (table.true_px > 0).astype(float).where(table.true_px.notna(), by_label)
    by_patient = present.groupby(table.patient_id).max()
    described = {reader.name: reader for reader in audit.readers}
    ages = pd.Series([case.age for case in cases], dtype=float)
    measures = table[list(MEANINGS)].astype(float).dropna(axis=1, how="all")
    return Datasheet(
        cases=len(table),
        patients=len(by_patient),
        without_patient_id=sum(not case.text("patient_id") for case in cases),
        without_reference=present.isna().sum(),
        problems=[
            Problem(case_id=row.case_id, cause=row.problem)
            for row in table.dropna(subset="problem").itertuples()
        ],
        prevalence_by_case=_share(present, table.patient_id),
        prevalence_by_patient=_share(by_patient, by_patient.index.to_series()),
        make_up=make_up(factors, table.patient_id, ages, audit.target),
        quality=measures.quantile([0.05, 0.5, 0.95]).round(4).to_dict("list"),
        unusual=table.set_index("case_id").unusual.dropna().to_dict(),
        readers=list(({name: Reader(name=name) for name in readers} | described).values()),
        agreement=agreements(table, readers),
        least_agreed=_least_agreed(cases, table.reader_dice.astype(float)),
        consensus=audit.consensus if readers else None,
        wanted=audit.wanted,
        sample_size=needs(
            audit.wanted,
            with_lesion=int((by_patient == 1).sum()),
            without_lesion=int((by_patient == 0).sum()),
            outlined=table.patient_id[table.true_px > 0].nunique(),
        ),
    )


def _share(values: pd.Series, patients: pd.Series) -> Figure:
    return Resamples(patients).draw(ratio(values.to_numpy(), 1)).figure(is_share=True)


def _least_agreed(cases: Sequence[Case], dice: pd.Series) -> list[Disputed]:
    """Disputed labels first, then the lowest mean Dice between readers."""
    every = [
        Disputed(
            case_id=case.case_id, dice=None if pd.isna(own) else own, labels=reader_labels(case)
        )
        for case, own in zip(cases, dice, strict=True)
    ]

    def agreement(each: Disputed) -> tuple[bool, float]:
        return len(set(each.labels.values())) < 2, 1 if each.dice is None else each.dice

    return sorted((each for each in every if agreement(each) < (True, 1)), key=agreement)[:LISTED]


@dataclass(frozen=True)
class Inspection:
    case: Case
    position: int
    consensus: Consensus
    disputed_is_uncertain: bool
    folder: Path
    """Where consensus masks go."""


def inspect_case(job: Inspection) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    try:
        _inspect(job, cells)
    except UnreadableError as error:
        cells["problem"] = str(error)
    return cells


def _inspect(job: Inspection, cells: dict[str, Any]) -> None:
    case = job.case
    scan = read_upload([case]).scan
    cells |= measure_quality(scan)
    truth, masks, doubted = (
        true_mask(case, scan),
        reader_masks(case, scan),
        case.row.file("uncertain"),
    )
    uncertain = read_mask(doubted, scan) if doubted else np.zeros(scan.voxels.shape, bool)
    if masks:
        dice = pairwise_dice({name: mask & ~uncertain for name, mask in masks.items()})
        cells |= {dice_column(*pair): value for pair, value in dice.items()}
        cells["reader_dice"] = fmean(dice.values()) if dice else None
        votes, stem = np.array(list(masks.values())), safe_stem(job.position, case.case_id)
        truth = consensus_mask(votes, job.consensus)
        cells["consensus_mask"] = write_mask(scan, truth, job.folder, stem).name
        if job.disputed_is_uncertain:
            uncertain = uncertain | (votes.any(axis=0) & ~votes.all(axis=0))
            cells["uncertain"] = write_mask(scan, uncertain, job.folder, f"{stem}-uncertain").name
    if truth is not None:
        cells |= {"true_px": int(truth.sum()), **describe_lesion(truth, scan.spacing)}
