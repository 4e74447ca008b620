"""Who was evaluated: the counts of a paper's first table."""

from collections.abc import Iterator, Sequence

import pandas as pd
from pydantic import BaseModel

from candidscan.bench.scoring.factors import GROUP_PREFIX, OF_THE_LESION, UNSTATED, in_order
from candidscan.bench.scoring.overlap import THIRDS
from candidscan.bench.scoring.resampling import Quartiles
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label

REFERENCE = "reference"


class CohortRow(BaseModel, frozen=True):
    """A patient is counted in every row that holds one of their cases."""

    characteristic: str
    level: str
    patients: int
    cases: int


class Cohort(BaseModel, frozen=True):
    """The cases that have a reference."""

    patients: int
    cases: int
    left_out: int
    """Cases without a usable reference."""
    without_patient: int
    """Cases that are taken as independent, since nothing names their patient."""
    age: Quartiles | None
    """In years, of the patients who state one."""
    lesion_mm: Quartiles | None
    """The longest diameter of each case's largest lesion."""
    rows: list[CohortRow]

    def levels(self, characteristic: str) -> list[CohortRow]:
        return [row for row in self.rows if row.characteristic == characteristic]


def describe_cohort(table: pd.DataFrame, cases: Sequence[Case]) -> Cohort:
    """Count the scored `table`, whose rows are the `cases` in order."""
    stated = table.assign(
        age=pd.Series([case.age for case in cases], table.index, float),
        is_named=[bool(case.text("patient_id")) for case in cases],
    )
    known = stated[stated.true_label.notna() | stated.true_finding.notna()]
    ages = known.groupby("patient_id").age.mean().dropna()
    sizes = known.lesion_mm.dropna().astype(float)
    return Cohort(
        patients=known.patient_id.nunique(),
        cases=len(known),
        left_out=len(table) - len(known),
        without_patient=int((~known.is_named).sum()),
        age=Quartiles.of(ages) if len(ages) else None,
        lesion_mm=Quartiles.of(sizes) if len(sizes) else None,
        rows=[
            CohortRow(
                characteristic=name,
                level=level,
                patients=known.patient_id[levels == level].nunique(),
                cases=int((levels == level).sum()),
            )
            for name, levels in _characteristics(known)
            for level in in_order(levels.dropna())
        ],
    )


def _characteristics(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    found = table.true_finding.map({True: "lesion", False: str(Label.NONE)}).astype(object)
    labels = table.true_label.astype(object).fillna(found)
    yield REFERENCE, labels.mask(found == Label.NONE, str(Label.NONE))  # an empty mask decides
    for column in table.columns[table.columns.str.startswith(GROUP_PREFIX)]:
        name, levels = column.removeprefix(GROUP_PREFIX), table[column]
        is_made_up = levels.isin(THIRDS).any() or (name == "dataset" and levels.nunique() < 2)
        if (levels != UNSTATED).any() and not is_made_up:
            yield name, levels.mask(levels == UNSTATED) if name in OF_THE_LESION else levels
