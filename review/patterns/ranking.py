"""Failure patterns: groups of uploads with more confirmed reports than the rest."""

from collections.abc import Iterable
from dataclasses import astuple

import pandas as pd
from scipy import stats
from sqlmodel import select

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.statistics.uploads import read_uploads
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.profiles import monday_of
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import NamedPattern
from candidscan.service.vocabulary import Factor, Role

FALSE_DISCOVERY_RATE = 0.05
LONGEST_NAME, LONGEST_CAVEAT = 60, 240
WEEKS_A_STEP = 4
QUICK_DRAWS = 1000
AUDITED = ["audited_error", "audited_low", "audited_high"]
FACTORS = [factor.value for factor in Factor]


def with_rates(groups: pd.DataFrame) -> pd.DataFrame:
    """`confirmed` per `uploads`, with its Clopper-Pearson 95% interval."""
    hits, misses = groups.confirmed.astype(float), (groups.uploads - groups.confirmed).astype(float)
    low = pd.Series(stats.beta.ppf(0.025, hits, misses + 1), groups.index).fillna(0)
    high = pd.Series(stats.beta.ppf(0.975, hits + 1, misses), groups.index).fillna(1)
    return groups.assign(rate=hits / groups.uploads, low=low, high=high)


def rank(cells: pd.DataFrame, factors: Iterable[str] = FACTORS) -> pd.DataFrame:
    """Each value of each factor against all other uploads: one-sided Fisher, Benjamini-Hochberg.

    `cells` has a column for each factor, `uploads` and `confirmed`. Those that stand out come
    first, and then the order is by the lower end of the interval.
    """
    sums = {name: cells.groupby(name)[["uploads", "confirmed"]].sum() for name in factors}
    groups = pd.concat(sums, names=["factor", "value"]).reset_index()
    uploads, confirmed = cells.uploads.sum(), cells.confirmed.sum()
    groups = with_rates(groups)
    tested = groups[groups.uploads.between(FEWEST_PATIENTS, uploads - 1)]
    groups["q"] = float("nan")
    if len(tested):
        chance = stats.hypergeom.sf(tested.confirmed - 1, uploads, confirmed, tested.uploads)
        groups.loc[tested.index, "q"] = stats.false_discovery_control(chance.clip(0, 1))
    groups["rest"] = (confirmed - groups.confirmed) / (uploads - groups.uploads)
    groups["stands_out"], groups["is_tested"] = groups.q <= FALSE_DISCOVERY_RATE, groups.q.notna()
    return groups.sort_values(
        ["stands_out", "is_tested", "low"], ascending=False, ignore_index=True
    )


def over_time(uploads: pd.DataFrame, factor: Factor, value: str) -> pd.DataFrame:
    """In steps of four weeks, for the group and for the rest."""
    start = (uploads.week // WEEKS_A_STEP * WEEKS_A_STEP).rename("from")
    inside = (uploads[factor.value] == value).rename("inside")
    steps = uploads.groupby([start, inside])[["uploads", "confirmed"]].sum().reset_index()
    return with_rates(steps.assign(**{"from": steps["from"].map(monday_of)}))


class Patterns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ranked(self, admin: User, uploads: pd.DataFrame | None = None) -> pd.DataFrame:
        """With each group's audited error, and the name and caveat that it was given."""
        admin.require(Role.ADMIN)
        uploads = read_uploads(self._database) if uploads is None else uploads
        groups = rank(uploads)
        field, keys = Field(uploads), list(zip(groups.factor, groups.value, strict=True))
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
        """A caveat goes on matching uploads from now on. Stored results stay as they were shown.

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
        """Drops a group's name and caveat."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            if pattern := session.get(NamedPattern, (factor, value)):
                session.delete(pattern)
                note(session, admin, "stopped following", f"{factor} {value}")
