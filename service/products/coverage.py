"""The received studies to which a product gave no answer, and why. That is never "no lesion"."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select

from candidscan.service.storage.product_tables import Product, ProductObject
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import StoredCase, StoredResult

SENT_NOTHING = "The product sent nothing."
NOT_READ_YET = "Its object has come, and waits to be read."
NO_IMAGES_YET = "Its object waits for the study's images."


@dataclass(frozen=True)
class NoAnswer:
    case_id: str
    case_code: str
    received_at: datetime
    cause: str


@dataclass(frozen=True)
class Coverage:
    """Of the stored cases that were received during its registration, or that it sent for."""

    answered: int
    no_answers: list[NoAnswer]
    """The newest first."""
    unused_objects: Counter[str]
    """By cause, its other objects that gave nothing: their study has no case, or has an answer."""

    @property
    def studies(self) -> int:
        return self.answered + len(self.no_answers)

    @property
    def causes(self) -> Counter[str]:
        return Counter(each.cause for each in self.no_answers)


def is_by(name: str) -> ColumnElement[bool]:
    """Whether a result is that of any version of the named product or model."""
    model = col(StoredResult.model)
    return (model == name) | (func.substr(model, 1, len(name) + 1) == f"{name} ")


def coverage_of(session: Session, product: Product, case_id: str | None = None) -> Coverage:
    """Count a product's answers, in the whole site or in one case."""
    own = col(ProductObject.product) == product.name
    has_answer = col(StoredCase.id).in_(select(StoredResult.case_id).where(is_by(product.name)))
    has_object = col(ReceivedStudy.id).in_(select(ProductObject.study_id).where(own))
    was_watched = col(ReceivedStudy.received_at) >= product.registered_at
    if product.removed_at:
        was_watched &= col(ReceivedStudy.received_at) < product.removed_at
    query = (
        select(ReceivedStudy.id, ReceivedStudy.received_at, StoredCase, has_answer)
        .join(StoredCase, col(StoredCase.id) == ReceivedStudy.case_id)
        .where(was_watched | has_answer | has_object)
        .order_by(col(ReceivedStudy.received_at).desc())
    )
    studies = session.exec(query.where(StoredCase.id == case_id) if case_id else query).all()
    unanswered = {study_id: (at, case) for study_id, at, case, answered in studies if not answered}

    is_unused = (col(ProductObject.problem) != "") | col(ProductObject.waits_until).is_not(None)
    objects = select(ProductObject).where(own, is_unused).order_by(col(ProductObject.arrived_at))
    if case_id:
        objects = objects.where(col(ProductObject.study_id).in_(unanswered))
    causes: dict[str, dict[str, None]] = {study_id: {} for study_id in unanswered}
    unused = Counter[str]()
    for each in session.exec(objects):
        if each.study_id in unanswered:
            causes[each.study_id][each.problem or NOT_READ_YET] = None
        elif each.statement is None:
            unused[each.problem or (NOT_READ_YET if each.study_id else NO_IMAGES_YET)] += 1
    no_answers = [
        NoAnswer(case.id, case.code, at, " ".join(causes[study_id]) or SENT_NOTHING)
        for study_id, (at, case) in unanswered.items()
    ]
    return Coverage(len(studies) - len(no_answers), no_answers, unused)


def problems_of_case(session: Session, case_id: str) -> dict[str, str]:
    """Return why a case has no answer, by the name of each product that owes it one."""
    return {
        product.name: each.cause
        for product in session.exec(select(Product).order_by(col(Product.name))).all()
        for each in coverage_of(session, product, case_id).no_answers
    }
