"""Failure patterns: groups of studies with more confirmed reports than the rest."""

from collections.abc import Iterable
from dataclasses import astuple

import numpy as np
import pandas as pd
from scipy import stats
from sqlmodel import select

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.statistics.intervals import interval_of, numbered
from candidscan.review.statistics.models import read_model_studies
from candidscan.review.statistics.studies import conflicts
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import NamedPattern
from candidscan.service.vocabulary import Factor, Role

FALSE_DISCOVERY_RATE = 0.05
LONGEST_NAME, LONGEST_CAVEAT = 60, 240
STEP, A_MONDAY = pd.Timedelta(weeks=4), pd.Timestamp("1970-01-05", tz="UTC")
QUICK_DRAWS = 1000
AUDITED = ["audited_error", "audited_low", "audited_high"]
RATE = ["uploads", "confirmed", "rate", "low", "high", "patients"]
FACTORS = [factor.value for factor in Factor]


def rank(studies: pd.DataFrame, factors: Iterable[str] = FACTORS) -> pd.DataFrame:
    """Test each value of each factor against the rest: one-sided Fisher, Benjamini-Hochberg.

    `studies` has a column for each factor, `patient` and `confirmed`. In the test, the studies of
    one patient share a weight of 1. Groups that stand out come first, and then the order is by the
    lower end of the interval. The column `uploads` counts a group's studies.
    """
    hits, patients = studies.confirmed.to_numpy(bool), numbered(studies.patient)
    weights = 1 / np.bincount(patients)[patients]
    members = {
        (name, str(value)): rows
        for name in factors
        for value, rows in studies.groupby(name).indices.items()
    }
    rates = [(*key, *_rate(hits[rows], patients[rows])) for key, rows in members.items()]
    groups = pd.DataFrame(rates, columns=["factor", "value", *RATE])
    sums = [(weights[rows].sum(), weights[rows] @ hits[rows]) for rows in members.values()]
    sizes, wrong = np.rint(sums).reshape(-1, 2).T
    is_tested = (groups.patients >= FEWEST_PATIENTS) & (groups.uploads < len(studies))
    groups["q"] = float("nan")
    if is_tested.any():
        chance = stats.hypergeom.sf(wrong - 1, patients.max() + 1, round(weights @ hits), sizes)
        groups.loc[is_tested, "q"] = stats.false_discovery_control(chance[is_tested].clip(0, 1))
    others = (len(studies) - groups.uploads).replace(0, np.nan)
    groups["rest"] = (hits.sum() - groups.confirmed) / others
    groups["stands_out"], groups["is_tested"] = groups.q <= FALSE_DISCOVERY_RATE, is_tested
    return groups.sort_values(
        ["stands_out", "is_tested", "low"], ascending=False, ignore_index=True
    )


def random_sample(studies: pd.DataFrame) -> pd.DataFrame:
    """Return the settled studies that the audit drew, with `confirmed` for a wrong answer.

    Reports follow the served answer, and would show another model's failures only where that
    failed too. The draw is blind to both, so a chosen model's patterns are sought in this sample.
    """
    sample = studies[studies.auditable & studies.drawn & studies.true_label.notna()]
    return sample.assign(confirmed=conflicts(sample.answer, sample.true_label))


def over_time(studies: pd.DataFrame, factor: Factor, value: str) -> pd.DataFrame:
    """Return the rate of confirmed reports in steps of four weeks, in a group and in the rest."""
    start = A_MONDAY + (studies["at"] - A_MONDAY) // STEP * STEP
    steps = studies[["confirmed", "patient"]].groupby([start, studies[factor.value] == value])
    rates = [(*key, *_rate(own.confirmed, own.patient)) for key, own in steps]
    return pd.DataFrame(rates, columns=["from", "inside", *RATE])


def _rate(hits: np.ndarray | pd.Series, patients: np.ndarray | pd.Series) -> tuple[float, ...]:
    """Return the values of `RATE` for one group."""
    share = interval_of(hits, patients)
    return len(hits), int(hits.sum()), *astuple(share), len(pd.unique(patients))


def pattern_names(database: Database) -> dict[tuple[str, str], str]:
    """Return the names that admins have given, by factor and value."""
    with database.session() as session:
        return {(each.factor, each.value): each.name for each in session.exec(select(NamedPattern))}


class Patterns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ranked(
        self, admin: User, studies: pd.DataFrame | None = None, model: str | None = None
    ) -> pd.DataFrame:
        """Return the table of `rank`, with each group's audited error, name and caveat.

        With `model`, it is that of the model's `random_sample`.
        """
        admin.require(Role.ADMIN)
        studies = read_model_studies(self._database, model) if studies is None else studies
        groups = rank(random_sample(studies) if model else studies)
        field, keys = Field(studies), list(zip(groups.factor, groups.value, strict=True))
        audited = {
            (factor.value, value): astuple(accuracy.error)
            for factor in Factor
            for value, accuracy in field.by(factor, draws=QUICK_DRAWS).items()
            if accuracy.error
        }
        with self._database.session() as session:
            named = {
                (p.factor, p.value): (p.name, p.caveat) for p in session.exec(select(NamedPattern))
            }
        errors = pd.DataFrame(
            [audited.get(key, [None] * 3) for key in keys], columns=AUDITED, dtype=float
        )
        names = pd.DataFrame([named.get(key, ("", "")) for key in keys], columns=["name", "caveat"])
        return pd.concat([groups, errors, names], axis=1)

    def name(
        self,
        admin: User,
        factor: Factor,
        value: str,
        name: str | None = None,
        caveat: str | None = None,
    ) -> None:
        """Name a group, or give it a caveat, which matching series carry from now on.

        None leaves that part as it is stored. Raises SiteError without a name, or if too long.
        """
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            unnamed = NamedPattern(factor=factor, value=value, name="")
            pattern = session.get(NamedPattern, (factor, value)) or unnamed
            for part, text in {"name": name, "caveat": caveat}.items():
                if text is not None:
                    setattr(pattern, part, " ".join(text.replace("\0", "").split()))
            if not 0 < len(pattern.name) <= LONGEST_NAME or len(pattern.caveat) > LONGEST_CAVEAT:
                raise SiteError(
                    f"A name has 1 to {LONGEST_NAME} characters, and a caveat up to "
                    f"{LONGEST_CAVEAT}."
                )
            session.add(pattern)
            action = "set a caveat on" if caveat else "named the pattern"
            note(session, admin, action, f"{factor} {value}")

    def forget(self, admin: User, factor: Factor, value: str) -> None:
        """Drop a group's name and caveat."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            pattern = session.get(NamedPattern, (factor, value))
            if pattern:
                session.delete(pattern)
                note(session, admin, "stopped following", f"{factor} {value}")
