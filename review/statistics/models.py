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
    return answered_by(read_studies(database, read_results(database, with_shadows=True)), model)


def answered_by(rows: pd.DataFrame, model: str, key: str = "study") -> pd.DataFrame:
    """Return one row for each `key`, from rows of several models with the columns of a result.

    Where the model gave no answer, the row says `UNANSWERED` and is not auditable, so that it is
    counted and never scored. Its `other_version` says whether another version answered.
    """
    is_answer = rows.answer != UNANSWERED
    is_own = is_answer & (rows.model == model)
    versions = [each for each in rows.model.dropna().unique() if name_of(each) == name_of(model)]
    by_a_version = rows[key][is_answer & rows.model.isin(versions)]
    own = rows[is_own].drop_duplicates(key, keep="last").assign(other_version=False)
    rest = rows[~rows.shadow & ~rows[key].isin(own[key])].drop_duplicates(key, keep="last")
    rest = rest.assign(
        answer=UNANSWERED, model=None, auditable=False, other_version=rest[key].isin(by_a_version)
    )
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
        total = self.answered + self.other_version + self.no_answer
        words = f"It answered {self.answered:,} of {total:,} studies."
        if self.other_version:
            words += f" Another version answered {self.other_version:,}."
        if self.no_answer:
            words += f" It gave no answer for {self.no_answer:,}, which are not scored."
        if self.no_answer_reviewed:
            words += (
                f" Of those, {self.no_answer_reviewed:,} were reviewed, and "
                f"{self.no_answer_tumours:,} showed a tumour."
            )
        return words
