"""What changed at the site: its models, its mode and its settings."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlmodel import col, func

from candidscan.review.statistics.period import Period
from candidscan.service.policy import CHANGED_A_SETTING, Policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Event, Profile
from candidscan.service.storage.tables import StoredCard

UNSET = str(None)
_ANSWERED = col(Profile.label).is_not(None)


class Mode(StrEnum):
    SILENT = "silent"
    SENDING = "sending"
    BOTH = "partly sending"


@dataclass(frozen=True)
class SettingChange:
    """The values are as the audit log spells them."""

    at: datetime
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class ModelChange:
    """Dated by the new model's first answer."""

    at: datetime
    before: str
    after: str


@dataclass(frozen=True)
class ModelUse:
    name: str
    weights_sha256: str
    first_used: datetime
    last_used: datetime


def setting_changes(database: Database) -> list[SettingChange]:
    """Of all time, oldest first."""
    query = select(col(Event.at), col(Event.subject)).where(col(Event.action) == CHANGED_A_SETTING)
    with database.engine.connect() as connection:
        events = connection.execute(query.order_by(col(Event.id))).all()
    changes = []
    for at, subject in events:
        name, _, values = subject.partition(": ")
        before, _, after = values.partition(" to ")
        changes.append(SettingChange(at, name, before, after))
    return changes


def mode_of(destination: str | None) -> Mode:
    """For the setting `send_to`, or the audit log's spelling of it."""
    return Mode.SILENT if str(destination) == UNSET else Mode.SENDING


def mode_in(
    start: datetime, end: datetime | None, changes: list[SettingChange], policy: Policy
) -> Mode:
    """Worked out backwards from today's setting."""
    since = [each for each in changes if each.name == "send_to" and each.at >= start]
    modes = {mode_of(since[0].before if since else policy.send_to)}
    modes |= {mode_of(each.after) for each in since if each.at <= (end or each.at)}
    return modes.pop() if len(modes) == 1 else Mode.BOTH


def models_used(database: Database, profiles: ColumnElement[bool]) -> list[ModelUse]:
    """Those that took part in the chosen answers, by first use."""
    at, models = col(Profile.created_at), (col(Profile.gate), col(Profile.model))
    query = select(*models, func.min(at), func.max(at)).where(profiles).group_by(*models)
    with database.engine.connect() as connection:
        rows = connection.execute(query).all()
    used = []
    for weights, name in _card_names(database).items():
        short_name = _short_name(name, weights)
        if own := [row for row in rows if weights == row.gate or short_name == row.model]:
            first, last = min(row[2] for row in own), max(row[3] for row in own)
            used.append(ModelUse(name, weights, first, last))
    return sorted(used, key=lambda use: (use.first_used, use.name))


def model_changes(database: Database, period: Period) -> list[ModelChange]:
    """Each time that the gate, or the model for a sequence, differs from the answer before.

    While workers of two versions take turns, each direction is given once.
    """
    gates = {weights: _short_name(name, weights) for weights, name in _card_names(database).items()}
    changes: dict[tuple[str, str], datetime] = {}
    for at, before, after in (
        *_switches(database, period, col(Profile.gate), col(Profile.gate) != ""),
        *_switches(database, period, col(Profile.model), _ANSWERED, col(Profile.sequence)),
    ):
        changes.setdefault((gates.get(before, before), gates.get(after, after)), at)
    found = [ModelChange(at, *pair) for pair, at in changes.items()]
    return sorted(found, key=lambda change: change.at)


def _switches(
    database: Database, period: Period, model: Any, among: ColumnElement[bool], within: Any = None
) -> list[Any]:
    at = col(Profile.created_at)
    before = func.lag(model).over(partition_by=within, order_by=at)
    pairs = select(at, before.label("before"), model.label("after")).where(among).subquery()
    query = select(pairs).where(pairs.c.before != pairs.c.after, period.holds(pairs.c.created_at))
    with database.engine.connect() as connection:
        lowest, highest = connection.execute(
            select(func.min(model), func.max(model)).where(among)
        ).one()
        if lowest == highest:  # which spares sorting every answer
            return []
        return list(connection.execute(query.order_by(pairs.c.created_at)))


def _card_names(database: Database) -> dict[str, str]:
    """By weights hash, of every model that has served here."""
    card = col(StoredCard.card)
    query = select(card["weights_sha256"].as_string(), card["name"].as_string())
    with database.engine.connect() as connection:
        return dict(connection.execute(query).all())


def _short_name(name: str, weights_sha256: str) -> str:
    return f"{name} {weights_sha256[:8]}"
