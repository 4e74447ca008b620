"""Whole studies through the pipeline, for the two figures that head a card."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import group_rows, read_upload
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.pipeline import Pipeline

AS_STUDIES = "-studies"
"""Added to a source's name, on the rows of a card's table that stand for a whole study."""


def group_studies(cases: Iterable[Case]) -> list[list[Case]]:
    """A patient's rows in one folder are a study. Without a tumour, so is each series of slices.

    Tumour-free people have several visits in the corpus, and patients with a tumour have one.
    """
    cases = list(cases)
    with_tumour = {case.patient_id for case in cases if case.label != Label.NONE}
    studies = defaultdict(list)
    for case in cases:
        visit = "" if case.patient_id in with_tumour else case.text("series_id")
        studies[case.dataset, case.patient_id, case.image.parent, visit].append(case)
    return list(studies.values())


def score_studies(pipeline: Pipeline, cases: Iterable[Case], track: Track) -> pd.DataFrame:
    """One row for each study, in the columns of `score_cases`, with its count of doubtful marks."""
    rows, studies = [], group_studies(cases)
    for study in track(studies, "Whole studies", len(studies)):
        results = [pipeline.analyze(read_upload(series).scan) for series in group_rows(study)]
        answer, first = fuse(results, locate=False).answer, study[0]
        tumours = [case.label for case in study if case.label != Label.NONE]
        rows.append(
            {
                "upload": first.case_id + AS_STUDIES,
                "case_id": first.case_id + AS_STUDIES,
                "patient_id": first.patient_id,
                "dataset": first.dataset + AS_STUDIES,
                "true_label": tumours[0] if tumours else Label.NONE,
                "upload_slices": sum(result.analysis.facts.slices for result in results),
                "verdict": answer.verdict,
                "label": answer.label,
                "doubtful_marks": len(answer.doubtful),
            }
        )
    return pd.DataFrame(rows).convert_dtypes()
