"""A card's stored table in the form that the scoring engine reads, by row, series or lesion."""

import json

import pandas as pd

from candidscan.bench.scoring.factors import SIZE_BANDS, band
from candidscan.bench.scoring.overlap import COUNTS, overlap_scores
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, labels_conflict

# A table lacks these when none of its cases has an outline or a scale.
OPTIONAL_COLUMNS = (*COUNTS, "false_marks", "lesion_mm_and_touched", "doubtful_marks")


def by_row(cases: pd.DataFrame) -> pd.DataFrame:
    """Adds what follows from the stored columns: both findings, and the overlap scores."""
    cases = cases.reindex(columns=cases.columns.union(OPTIONAL_COLUMNS))
    findings = {
        finding: cases[label].map(lambda name: float(name != Label.NONE), na_action="ignore")
        for finding, label in (("finding", "label"), ("true_finding", "true_label"))
    }
    return cases.assign(**findings, **overlap_scores(cases))


def typed_rows(cases: pd.DataFrame) -> pd.DataFrame:
    """Those whose reference names one of the three types."""
    return cases[cases.true_label.isin(TUMOUR_TYPES)]


def by_upload(cases: pd.DataFrame) -> pd.DataFrame:
    """Each upload's first row, which holds what is counted over the whole upload."""
    return by_row(cases.drop_duplicates("upload"))


def by_series(cases: pd.DataFrame) -> pd.DataFrame:
    """The overlap scores of each upload of several slices in which every row has an outline."""
    return _summed(by_row(cases).query("upload_slices > 1"))


def by_size(size: str, cases: pd.DataFrame) -> pd.DataFrame:
    """The overlap scores of each upload whose largest reference lesion is in this band of size."""
    largest_mm = by_lesion(cases).groupby("upload").size_mm.max()
    fitting = [upload for upload, mm in largest_mm.items() if band(mm, SIZE_BANDS) == size]
    return _summed(by_row(cases[cases.upload.isin(fitting)]))


def _summed(cases: pd.DataFrame) -> pd.DataFrame:
    sums = cases.groupby(["upload", "patient_id"])[list(COUNTS)].sum(skipna=False).reset_index()
    return sums.assign(**overlap_scores(sums))


def by_lesion(cases: pd.DataFrame) -> pd.DataFrame:
    """Each reference lesion's longest diameter, and whether a mark touches it."""
    rows = [
        (upload.upload, upload.patient_id, *lesion)
        for upload in by_row(cases).dropna(subset="lesion_mm_and_touched").itertuples()
        for lesion in json.loads(upload.lesion_mm_and_touched)
    ]
    return pd.DataFrame(rows, columns=["upload", "patient_id", "size_mm", "touched"])


def is_wrong(cases: pd.DataFrame) -> pd.Series:
    """The finding is wrong, or the type is where both sides name one."""
    wrong = map(labels_conflict, cases.label, cases.true_label)
    return pd.Series(list(wrong), cases.index, bool)
