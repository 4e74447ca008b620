"""The per-case table and the figures on the card of an added model."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.cards import measures as m
from candidscan.bench.cards.cases import score_cases, upload_of
from candidscan.bench.cards.populations import BY_SIZE, OF_SERIES, Figures, Population
from candidscan.bench.cards.studies import AS_STUDIES
from candidscan.bench.running.predict import Failure, Prediction, answered
from candidscan.bench.scoring.masks.layers import Cells, Layers
from candidscan.bench.scoring.statistics import mean
from candidscan.data.readers.masks import read_mask
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence, our_label
from candidscan.inference.analysis import OUTLINE_ON, Analysis, Outline
from candidscan.models.description import Description, Kind
from candidscan.models.labels import Part
from candidscan.models.tier import Tier

KEPT_LABEL, STUDY_LABEL = "kept_label", "study_label"
"""Columns that a case is given: its class if that is a kept name, and its study's truth."""
# A manifest's row can be a slice or a volume, and its tumours can be of any size.
FINDINGS = tuple(
    replace(
        x,
        name=x.name.replace("slices", "cases"),
        meaning=x.meaning.replace("Of slices", "Of cases"),
    )
    for x in (m.SENSITIVITY, m.FALSE_ALARMS)
)
OF_STUDIES = (
    replace(
        m.STUDIES_FOUND,
        meaning="Of whole studies of people with a tumour, the share with a lesion marked, whether "
        "or not in the right place. No answer counts as a miss. Higher is better.",
    ),
    m.STUDIES_MARKED,
)
PART_WORDS = {Part.CORE: Outline.CORE, Part.WHOLE: Outline.WHOLE}
BY_KIND = {
    Kind.SEGMENTER: (m.SLICE_DICE, *OF_SERIES, *m.BOXES, *BY_SIZE),
    Kind.DETECTOR: tuple(replace(each, beside_result=True) for each in m.BOXES),
    Kind.CLASSIFIER: (),
}
OF_A_PART = (m.SLICE_DICE, *OF_SERIES)


def dataset_of(described: Description, tier: Tier) -> str:
    """Return the name under which a tier's cases stand in the card's table."""
    return described.name if tier is described.test_tier else f"{described.name} {tier}"


def added_figures(described: Description) -> Figures:
    """Return each tier's figures on whole studies, by sequence, and by sub-region.

    A model that cannot say "no tumour" marks every case, so it gets no figure on finding one.
    """
    by_kind = () if described.parts else BY_KIND[described.kind]
    measures = (*_of_classes(described), *(FINDINGS if described.can_say_none else ()), *by_kind)
    figures: Figures = {}
    for tier, words in described.tiers.items():
        prefix = "" if tier is described.test_tier else f"{tier}_"
        whole = Population(
            f"{prefix}test",
            words,
            (dataset_of(described, tier),),
            without_notes=tuple(sorted(described.parts)),
            unit="cases",
            stated_tier=tier,
        )
        if described.can_say_none:
            sources = (whole.sources[0] + AS_STUDIES,)
            studies = Population(
                f"{prefix}studies", words, sources, unit="studies", stated_tier=tier
            )
            figures[studies] = OF_STUDIES
        for name in described.sequences:
            key = prefix + name.lower()
            own = replace(whole, key=key, words=f"{name}, {words}", sequence=name)
            figures[own] = measures
            for part in sorted(described.parts, reverse=True):
                region = replace(own, key=f"{key}_{part}", notes=(part,), without_notes=())
                named = (replace(x, name=f"{x.name}, {PART_WORDS[part]}") for x in OF_A_PART)
                figures[region] = tuple(named)
        # These count a wrong type only among our three, so they would flatter other names.
        if set(described.classes) <= set(Label):
            figures[whole] = m.BY_VERDICT
    return figures


def _of_classes(described: Description) -> tuple[m.Measure, ...]:
    if set(described.classes) == set(TUMOUR_TYPES):
        return (m.TYPE_ACCURACY,)
    named = m.Measure(
        "class_accuracy", "Class named correctly",
        "Accuracy: of cases of one of the model's classes of lesion, the share given that class. "
        "A case that was refused or left unmarked counts as wrong. Higher is better.",
        lambda rows: mean(rows.label == rows.true_label, rows.true_label.isin(described.classes)),
    )  # fmt: skip
    return (named,) if described.classes[1:] else ()


def score_added(
    answers: Iterable[Prediction | Failure], described: Description, cases: list[Case], tier: Tier
) -> pd.DataFrame:
    """Return a row for each answer, for each sub-region of it, and for each whole study.

    `note` names the sub-region. `cases` are all that are answered, each with its `sequence`,
    `study_id` and `STUDY_LABEL`. Of their own labels, only the model's class names stay.
    """
    of_whole = {
        x.mask for x in cases if OUTLINE_ON.get(Sequence(x.text("sequence"))) is not Outline.CORE
    }
    tables, studies = [], defaultdict(list)
    for _, members in groupby(map(answered, answers), key=upload_of):
        upload = list(members)
        studies[upload[0].case.text("study_id")].append((upload[0].case, upload[0].series))
        tables.append(score_cases(upload).assign(note=""))
        for part in described.parts:
            layers = partial(_part_layers, part, described, of_whole)
            tables.append(score_cases(upload, layers).assign(note=part))
    table = pd.concat(tables, ignore_index=True).convert_dtypes()
    kept = {case.case_id: case.text(KEPT_LABEL) for case in cases}
    pairs = zip(table.case_id, table.true_label, strict=True)
    table = table.assign(
        true_label=[kept[name] or our_label(label) for name, label in pairs],
        dataset=dataset_of(described, tier),
    )
    # Where no tumour's region is outlined, the tumour-free rows alone would be left to score.
    true_px = table.reindex(columns=["true_px"]).true_px.fillna(0)
    is_outlined = (true_px > 0).groupby([table.note, table.true_sequence]).transform("any")
    whole = [_study_row(own) for own in studies.values() if any(x.complete for _, x in own)]
    of_studies = pd.DataFrame(whole).assign(dataset=dataset_of(described, tier) + AS_STUDIES)
    kept_rows = table[(table.note == "") | is_outlined]
    return pd.concat([kept_rows, of_studies.convert_dtypes()], ignore_index=True)


def _study_row(series: list[tuple[Case, Analysis]]) -> Cells:
    """Fusing never overrules an added model, so a study is marked if one of its series is."""
    first, findings = series[0][0], {analysis.finding for _, analysis in series}
    return {
        **dict.fromkeys(("upload", "case_id"), first.text("study_id") + AS_STUDIES),
        "patient_id": first.patient_id,
        "true_label": first.text(STUDY_LABEL),
        "upload_slices": sum(analysis.facts.slices for _, analysis in series),
        "label": Label.TUMOUR if True in findings else Label.NONE if False in findings else None,
    }


def _part_layers(
    part: Part, described: Description, of_whole: set[Path | None], answer: Prediction
) -> Layers:
    """Return one sub-region's reference and the model's outline of it.

    A column such as `core_mask` names its region, and leaves the other to `mask`. A label map
    holds both. Any other mask is the core on T1 and contrast T1, unless another sequence shares it.
    """
    case, layers = answer.case, Layers.of_reference(answer.case, answer.scan)
    named = {each: path for each in Part if (path := case.row.file(f"{each}_mask"))}
    truth = layers.truth
    if part in named:
        truth = read_mask(named[part], answer.scan)
    elif case.mask and truth is not None and not named:
        if described.core_values:
            truth = np.isin(truth, described.core_values) if part is Part.CORE else truth
        elif (part is Part.WHOLE) != (case.mask in of_whole):
            truth = None
    marked = answer.core if part is Part.CORE and answer.series.has_core else answer.mask
    return replace(layers, truth=truth, marked=layers.marked if marked is None else marked)
