"""Studies on which two models disagree: a list for admins, and blind reads for reviewers.

Those studies are no random sample. So their reads are in no rate, and change nothing in the audit.
"""

from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, true, tuple_
from sqlalchemy import select as select_columns
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.models.lineup import State
from candidscan.models.registry import Registry
from candidscan.review.blind_reads import (
    STUDY,
    ReadingList,
    awaits_blind_read,
    blind_for,
    enter_read,
    not_needed,
    of_same_study,
    studies_with,
)
from candidscan.review.comparison.overlaps import Overlaps
from candidscan.review.readings import Reading
from candidscan.review.statistics.models import models_without_none
from candidscan.review.statistics.studies import conflicts
from candidscan.service.accounts.user import User
from candidscan.service.products.register import IS_WATCHED
from candidscan.service.storage.database import Database
from candidscan.service.storage.product_tables import Product, ProductVersion
from candidscan.service.storage.review_tables import ImportedDiagnosis, Read, Report, StudyProfile
from candidscan.service.storage.reviews import BY_A_PERSON
from candidscan.service.storage.tables import ResultStatus, StoredCase, StoredResult
from candidscan.service.vocabulary import REVIEWABLE, ReadPurpose, Role

SIZE_RATIO = 2
LEAST_OVERLAP = 0.5
REGIONS = ("core", "whole")


class On(StrEnum):
    """What two models disagree on."""

    FINDING = "finding"
    """One marks a tumour, and the other marks none."""
    TYPE = "type"
    """Both name a type, and not the same."""
    SIZE = "size"
    """One outline's volume is over `SIZE_RATIO` times the other's. No blind read settles that."""
    PLACE = "place"
    """They share under `LEAST_OVERLAP` of the smaller outline. Nor does a read settle that."""


DISAGREEING: dict[tuple[str, str], On] = {
    (one.value, other.value): On.FINDING if Label.NONE in (one, other) else On.TYPE
    for one, other in product(Label, Label)
    if one != other and (Label.NONE in (one, other) or {one, other} <= set(TUMOUR_TYPES))
}
"""By two labels. A model that cannot say "no tumour" disagrees with nobody on the finding."""


class DisagreementReads(ReadingList):
    """The cases given for review on which two models differ in finding or type, and nobody read.

    A study that waits for the audit or a second read is left to that, so that its reader is told
    nothing. Only the answers of `models_in_use` count.
    """

    def __init__(self, database: Database, registry: Registry) -> None:
        super().__init__(database)
        self._registry = registry

    def record(self, reader: User, about: StoredResult, shows: Reading | None) -> None:
        reader.require(Role.REVIEWER)
        disagrees = self._disagrees()
        with self._database.writing() as session:
            if not session.exec(of_same_study(about.id).where(disagrees, _unread(session))).first():
                raise not_needed(session, reader, about, shows)
            enter_read(session, reader, about, shows, ReadPurpose.DISAGREEMENT)

    def _waiting(self, session: Session) -> ColumnElement[bool]:
        return self._disagrees() & _unread(session)

    def _disagrees(self) -> ColumnElement[bool]:
        in_use = models_in_use(self._database, self._registry)
        without_none = list(models_without_none(self._database))
        one, other = aliased(StoredResult), aliased(StoredResult)
        cases = (
            select(one.case_id)
            .join(other, col(other.case_id) == one.case_id)
            .join(StoredCase, col(StoredCase.id) == one.case_id)
            .where(col(StoredCase.consent).in_(REVIEWABLE), ~col(StoredCase.arriving))
            .where((col(one.status) == ResultStatus.SERVED) | _is_latest_shadow(one, in_use))
            .where(_is_latest_shadow(other, in_use), one.model != other.model)
            .where(tuple_(col(one.label), col(other.label)).in_(list(DISAGREEING)))
        )
        for clear, marking in ((one, other), (other, one)):
            cannot_agree = col(marking.model).in_(without_none)
            cases = cases.where(~((col(clear.label) == Label.NONE) & cannot_agree))
        return col(StudyProfile.case_id).in_(cases)


def models_in_use(database: Database, registry: Registry) -> list[str]:
    """Return the models that serve or run in shadow, and every version of a watched product."""
    own = [each.short_name for each in registry.lineup().models if each.state is not State.RETIRED]
    versions = select(ProductVersion.model).where(
        ProductVersion.product == Product.name, IS_WATCHED
    )
    with database.session() as session:
        return [*own, *session.exec(versions)]


def _is_latest_shadow(result: Any, models: list[str]) -> ColumnElement[bool]:
    later = aliased(StoredResult)
    newer = select(later.id).where(
        later.case_id == result.case_id,
        later.model == result.model,
        later.status == ResultStatus.SHADOW,
        later.version > result.version,
    )
    is_shadow = col(result.status) == ResultStatus.SHADOW
    return is_shadow & col(result.model).in_(models) & ~newer.exists()


def _unread(session: Session) -> ColumnElement[bool]:
    return (
        STUDY.not_in(select(STUDY).where(awaits_blind_read(session)).correlate(None))
        & STUDY.not_in(studies_with(Read, true()))
        & STUDY.not_in(studies_with(Report, BY_A_PERSON))
    )


@dataclass(frozen=True, eq=False)
class Disagreements:
    """Two models' disagreements on the stored cases that an admin may see."""

    listed: pd.DataFrame
    """The newest first: `code`, `at`, `on`, `overlap` and `truth`, and for the `first` and the
    `second` model its result's `id`, `case`, `label` and `ml`, as in `first_id`."""
    held: int
    """Those that wait for a blind read which this admin could still give."""
    unmeasured: int
    """The older studies whose outlines `Overlaps` has had no time to compare yet."""

    @classmethod
    def of(
        cls,
        admin: User,
        database: Database,
        overlaps: Overlaps,
        studies: pd.DataFrame,
        models: tuple[str, str],
    ) -> "Disagreements":
        """Find them among rows of `read_studies`. Raises PermissionError but for an admin.

        The truth is the audit's or a report's, or else that of a read of this disagreement, or else
        an imported diagnosis.
        """
        admin.require(Role.ADMIN)
        one, other = (
            _visible_answers(admin, database, model).merge(
                studies[["result_id", "study", "at", "true_label"]], on="result_id"
            )
            for model in models
        )
        own = {"result_id": "id", "case_id": "case"} | {n: n for n in ("label", *REGIONS)}
        one = one.rename(columns={old: f"first_{new}" for old, new in own.items()})
        other = other.rename(columns={old: f"second_{new}" for old, new in own.items()})
        both = one.merge(other[["study", *(f"second_{new}" for new in own.values())]], on="study")
        both["first_ml"], both["second_ml"] = _like_volumes(both)
        both["on"] = _disagreement(both, models_without_none(database).isdisjoint(models))
        both = both.sort_values("at", ascending=False, ignore_index=True)
        alike = both[both["on"].isna() & _both_mark(both)]
        shares = overlaps.of(zip(alike.first_id, alike.second_id, strict=True))
        both["overlap"] = both.first_id.map({ids[0]: share for ids, share in shares.items()})
        is_apart = both.overlap.astype(float) < LEAST_OVERLAP
        both["on"] = both["on"].astype(object).mask(is_apart, On.PLACE)
        both = both.dropna(subset="on")
        with database.session() as session:
            waiting = select(StudyProfile.case_id).where(awaits_blind_read(session))
            is_held = both.first_case.isin(set(session.exec(waiting.where(blind_for(admin)))))
            diagnoses = select(ImportedDiagnosis.case_id, ImportedDiagnosis.reading)
            reads = select(Read.case_id, Read.label).where(
                Read.purpose == ReadPurpose.DISAGREEMENT, col(Read.label).is_not(None)
            )
            known = dict(session.exec(diagnoses).all()) | dict(session.exec(reads).all())
        reviewed = both.true_label.astype(object)
        both["truth"] = reviewed.where(reviewed.notna(), both.first_case.map(known))
        listed = both[~is_held].reset_index(drop=True)
        return cls(listed, int(is_held.sum()), len(alike) - len(shares))

    def times_right(self) -> tuple[int, int, int]:
        """Return how many on finding or type are settled, and in how many each model was right."""
        can_be_read = self.listed["on"].isin([On.FINDING, On.TYPE])
        settled = self.listed[self.listed.truth.notna() & can_be_read]
        first, second = (
            int((~conflicts(labels, settled.truth)).sum())
            for labels in (settled.first_label, settled.second_label)
        )
        return len(settled), first, second


def _visible_answers(admin: User, database: Database, model: str) -> pd.DataFrame:
    volumes = col(StoredResult.answer_json)
    query = (
        select_columns(
            col(StoredResult.id).label("result_id"),
            col(StoredResult.case_id),
            col(StoredResult.label),
            col(StoredCase.code),
            *(volumes["volumes_ml", name].as_float().label(name) for name in REGIONS),
        )
        .join(StoredCase)
        .where(col(StoredResult.model) == model, col(StoredResult.label).is_not(None))
    )
    is_own = col(StoredCase.owner_id).in_(admin.owner_ids)
    may_see = col(StoredCase.consent).in_(REVIEWABLE) | is_own
    answers = database.frame(query.where(may_see, ~(is_own & col(StoredCase.answer_hidden))))
    return answers.astype(object).astype(dict.fromkeys(REGIONS, float))


def _like_volumes(both: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the largest region that both outlined, or else the one that each has."""
    by_core = both[["first_core", "second_core"]].notna().all(axis=1)
    by_core &= both[["first_whole", "second_whole"]].isna().any(axis=1)
    first, second = (
        both[f"{each}_whole"].mask(by_core).fillna(both[f"{each}_core"])
        for each in ("first", "second")
    )
    return first, second


def _both_mark(both: pd.DataFrame) -> pd.Series:
    return (both.first_label != Label.NONE) & (both.second_label != Label.NONE)


def _disagreement(both: pd.DataFrame, both_can_say_none: bool) -> list[On | None]:
    is_larger = both.first_ml > SIZE_RATIO * both.second_ml
    is_smaller = both.second_ml > SIZE_RATIO * both.first_ml
    counted = {
        labels: on for labels, on in DISAGREEING.items() if both_can_say_none or on != On.FINDING
    }
    pairs = zip(both.first_label, both.second_label, strict=True)
    return [
        counted.get(labels, On.SIZE if differs else None)
        for labels, differs in zip(pairs, _both_mark(both) & (is_larger | is_smaller), strict=True)
    ]
