"""What the model called the diseases that it has no name for."""

import pandas as pd
from sqlalchemy import Executable, select
from sqlmodel import col

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.review.readings import Diagnosis
from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Profile, Read, Report
from candidscan.service.vocabulary import ReadPurpose, Role

CALLED = {
    **dict.fromkeys(TUMOUR_TYPES, "Given one of the three types"),
    Label.TUMOUR: "Marked without such a type",
    Label.NONE: "Not marked",
}


def count_other_diagnoses(admin: User, database: Database) -> pd.DataFrame:
    """Scans by `model` and `diagnosis`, with a column for each value of `CALLED`.

    It counts audit reads and decided reports, each scan once for each model. These are no rates,
    since people choose what they report. Raises PermissionError for anyone but an admin.
    """
    admin.require(Role.ADMIN)
    scan = (col(Profile.fingerprint), col(Profile.model), col(Profile.label))
    read: Executable = select(*scan, col(Read.label).label("diagnosis")).where(
        col(Read.analysis_id) == Profile.analysis_id,
        col(Read.purpose) == ReadPurpose.AUDIT,
        col(Read.label).is_not(None),
    )
    decided: Executable = select(*scan, col(Report.true_label).label("diagnosis")).where(
        col(Report.analysis_id) == Profile.analysis_id, col(Report.true_label).is_not(None)
    )
    found = pd.concat([database.frame(query) for query in (decided, read)], ignore_index=True)
    found = found.drop_duplicates(["fingerprint", "model"])
    found = found[found.diagnosis.isin(list(Diagnosis)) & found.label.notna()]
    counts = pd.crosstab([found.model, found.diagnosis], found.label.map(CALLED))
    return counts.reindex(columns=list(dict.fromkeys(CALLED.values())), fill_value=0).reset_index()
