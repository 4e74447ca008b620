"""The models that have answered at this site, and the rows of one of them.

A model is named as its results name it: by its own name, and then any hash or version.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import pandas as pd
from sqlmodel import col, func, select

from candidscan.models.card import ModelCard
from candidscan.review.readings import NO_TUMOUR
from candidscan.review.statistics.studies import UNANSWERED, read_results, read_studies
from candidscan.service.errors import SiteError
from candidscan.service.products.coverage import is_by
from candidscan.service.storage.database import Database
from candidscan.service.storage.product_tables import Product
from candidscan.service.storage.review_tables import DeletedResult
from candidscan.service.storage.tables import StoredCard, StoredResult

OF_AN_ANSWER = ("case_id", "model", "finding", "label", "verdict")
WITHOUT_NONE = "It cannot say “no tumour”, so it is wrong on every study that has none."


def name_of(model: str) -> str:
    """Return a model's name without its hash or version."""
    return model.partition(" ")[0]


def answering_models(database: Database) -> list[str]:
    """Return every model that has answered a study here, the one that answered last first."""
    latest: list[tuple[str, datetime]] = []
    with database.session() as session:
        for table, at in (
            (StoredResult, StoredResult.created_at),
            (DeletedResult, DeletedResult.analysed_at),
        ):
            answered = select(table.model, func.max(at)).where(col(table.label).is_not(None))
            latest += session.exec(answered.group_by(table.model)).all()
    latest.sort(key=lambda row: row[1], reverse=True)
    return list(dict.fromkeys(model for model, _ in latest))


def find_model(database: Database, typed: str) -> str:
    """Return the model that someone named. A name alone stands for the version that answered last.

    Raises SiteError, which lists the models, if none of that name has answered a study.
    """
    models, wanted = answering_models(database), " ".join(typed.split()).casefold()
    exact = [each for each in models if " ".join(each.split()).casefold() == wanted]
    if found := exact or [each for each in models if name_of(each).casefold() == wanted]:
        return typed if typed in found else found[0]
    others = f" These have: {', '.join(sorted(models))}." if models else ""
    raise SiteError(f"No model called {typed} has answered a study at this site.{others}")


def read_answers(database: Database, model: str) -> pd.DataFrame:
    """Return the latest answer that each version of a model gave on each stored case."""
    query = select(*(getattr(StoredResult, name) for name in OF_AN_ANSWER)).where(
        is_by(name_of(model)), col(StoredResult.label).is_not(None)
    )
    answers = database.frame(query.order_by(col(StoredResult.created_at))).astype(object)
    return answers.drop_duplicates(["case_id", "model"], keep="last")


def models_without_none(database: Database) -> set[str]:
    """Return the models that cannot say "no tumour", and so mark every study."""
    is_added = col(StoredCard.card)["description"]["name"].as_string().is_not(None)
    with database.session() as session:
        cards = map(ModelCard.model_validate, session.exec(select(StoredCard.card).where(is_added)))
        return {c.short_name for c in cards if c.description and not c.description.can_say_none}


def read_model_studies(database: Database, model: str | None) -> pd.DataFrame:
    """Return `read_studies` for the served answers, or `answered_by` a model."""
    if model is None:
        return read_studies(database)
    studies = read_studies(database, read_results(database, with_shadows=True))
    return answered_by(database, studies, model)


def is_owed_by(database: Database, model: str, studies: pd.DataFrame) -> pd.Series:
    """Return which studies a model should have answered, so that its silence counts against it.

    `studies` has `at`, `received`, and in `version` any version of the model that answered. A
    product is sent what is received while it is registered. Any other model was in use from its
    first study to its last. The version that owes an answer is the one that answered before.
    """
    at, version = studies["at"], studies.sort_values("at", kind="stable").version
    with database.session() as session:
        product = session.get(Product, name_of(model))
    if product:
        is_asked = studies.received & at.between(product.registered_at, product.removed_at or at)
    else:
        is_asked = (version.ffill().notna() & version.bfill().notna()).reindex(studies.index)
    return is_asked & (version.ffill().bfill() == model).reindex(studies.index)


def answered_by(
    database: Database, rows: pd.DataFrame, model: str, key: str = "study"
) -> pd.DataFrame:
    """Return at most one row for each `key`, from several models' rows with a result's columns.

    Where the model owes an answer, the row says `UNANSWERED` and is not auditable, so that it is
    counted and never scored. So does one that only another version answered: see `other_version`.
    """
    is_answer = rows.answer != UNANSWERED
    is_own = is_answer & (rows.model == model)
    versions = [each for each in rows.model.dropna().unique() if name_of(each) == name_of(model)]
    version = rows.model.astype(object).where(is_answer & rows.model.isin(versions))
    has_version = rows[key].isin(rows[key][version.notna()])
    is_counted = has_version | is_owed_by(database, model, rows.assign(version=version))
    own = rows[is_own].drop_duplicates(key, keep="last").assign(other_version=False)
    rest = rows.assign(answer=UNANSWERED, model=None, auditable=False, other_version=has_version)
    rest = rest[is_counted & ~rows.shadow & ~rows[key].isin(own[key])]
    rest = rest.drop_duplicates(key, keep="last")
    both = pd.concat([each.astype({"answer": object, "model": object}) for each in (own, rest)])
    return both.sort_values("at", kind="stable", ignore_index=True)


@dataclass(frozen=True)
class AnswerCounts:
    """How many studies a model answered. Its figures speak of those alone."""

    answered: int
    other_version: int
    """Those that only another version of it answered."""
    no_answer: int
    no_answer_reviewed: int
    """Those without an answer of which a blind read or a decided report says what they show."""
    no_answer_tumours: int
    """Those of `no_answer_reviewed` that show a tumour."""

    @classmethod
    def of(cls, studies: pd.DataFrame) -> Self:
        """Count rows of `answered_by`."""
        is_answered = studies.answer != UNANSWERED
        truths = studies.true_label[~is_answered & ~studies.other_version]
        return cls(
            answered=int(is_answered.sum()),
            other_version=int(studies.other_version.sum()),
            no_answer=len(truths),
            no_answer_reviewed=int(truths.notna().sum()),
            no_answer_tumours=int((~truths.dropna().isin(NO_TUMOUR)).sum()),
        )

    def __str__(self) -> str:
        total = self.answered + self.no_answer
        words = f"It answered {self.answered:,} of {total:,} studies while it was in use."
        if not total:
            words = "It has had no study to answer."
        if self.no_answer:
            words += f" It gave no answer for {self.no_answer:,}, which are not scored."
        if self.no_answer_reviewed:
            words += (
                f" Of those, {self.no_answer_reviewed:,} were reviewed, and "
                f"{self.no_answer_tumours:,} showed a tumour."
            )
        if self.other_version:
            words += f" Another version answered {self.other_version:,} more."
        return words
