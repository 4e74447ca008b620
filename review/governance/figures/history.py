"""What changed at the site: its models, its mode and its settings."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import pandas as pd
from sqlmodel import col, select

from candidscan.review.governance.figures.limits import KINDS, wanted_words
from candidscan.review.statistics.drift import model_switches
from candidscan.review.statistics.period import Period
from candidscan.review.statistics.studies import UNANSWERED
from candidscan.service.policy import Policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import SettingChange
from candidscan.service.storage.tables import StoredCard


class Mode(StrEnum):
    SILENT = "silent"
    SENDING = "sending"
    BOTH = "partly sending"


@dataclass(frozen=True)
class Change:
    at: datetime
    kind: str
    """One of model, mode, limit and setting."""
    words: str


@dataclass(frozen=True)
class ModelUse:
    name: str
    weights_sha256: str | None
    """None for an outside product."""
    first_used: datetime
    last_used: datetime


def setting_changes(database: Database) -> list[SettingChange]:
    """Return every change that was ever made to a setting, oldest first."""
    with database.session() as session:
        return list(session.exec(select(SettingChange).order_by(col(SettingChange.at))))


def card_names(database: Database) -> dict[str, str]:
    """Return the name of every model that has served here, by its weights hash."""
    card = col(StoredCard.card)
    query = select(card["weights_sha256"].as_string(), card["name"].as_string())
    with database.session() as session:
        return dict(session.exec(query).all())


def mode_of(destination: str | None) -> Mode:
    """Return the mode for a value of the setting `send_to`."""
    return Mode.SILENT if destination is None else Mode.SENDING


def mode_in(
    start: datetime, end: datetime | None, changes: list[SettingChange], policy: Policy
) -> Mode:
    """Work out a period's mode backwards from today's setting."""
    since = [each for each in changes if each.name == "send_to" and each.at >= start]
    modes = {mode_of(since[0].before if since else policy.send_to)}
    modes |= {mode_of(each.after) for each in since if each.at <= (end or each.at)}
    return modes.pop() if len(modes) == 1 else Mode.BOTH


def models_used(results: pd.DataFrame, names: dict[str, str]) -> list[ModelUse]:
    """Return the models that took part in some rows of `read_results`, by first use."""
    used = []
    for weights, name in names.items():
        took_part = (results.gate == weights) | (results.model == _short_name(name, weights))
        if took_part.any():
            times = results.analysed_at[took_part]
            first, last = times.min().to_pydatetime(), times.max().to_pydatetime()
            used.append(ModelUse(name, weights, first, last))
    return sorted(used, key=lambda use: (use.first_used, use.name))


def use_of(model: str, results: pd.DataFrame, names: dict[str, str]) -> list[ModelUse]:
    """As `models_used`, for one model alone, which may be an outside product."""
    times = results.analysed_at[results.model == model]
    if times.empty:
        return []
    hashes = {_short_name(name, weights): weights for weights, name in names.items()}
    first, last = times.min().to_pydatetime(), times.max().to_pydatetime()
    return [ModelUse(model, hashes.get(model), first, last)]


def list_changes(
    period: Period, results: pd.DataFrame, names: dict[str, str], settings: list[SettingChange]
) -> list[Change]:
    """Return the changes that a board should know of, oldest first.

    Limits are judged as they stand today, so their changes after the period count too.
    """
    changes = _model_changes(period, results, names)
    for each in settings:
        if each.name in KINDS and each.at >= (period.start or each.at):
            changes.append(Change(each.at, "limit", _limit_words(each)))
        elif each.at in period:
            changes += filter(None, [_other_setting(each)])
    return sorted(changes, key=lambda change: change.at)


def _model_changes(period: Period, results: pd.DataFrame, names: dict[str, str]) -> list[Change]:
    """Date each by the new model's first answer. While two take turns, each way is given once."""
    gates = {weights: _short_name(name, weights) for weights, name in names.items()}
    answered = results.assign(finding=results.answer.where(results.answer != UNANSWERED))
    changes: dict[str, datetime] = {}
    for row, before, after in model_switches(answered).itertuples():
        at = results.analysed_at[row].to_pydatetime()
        if at in period:
            new, old = gates.get(after, after), gates.get(before, before)
            changes.setdefault(f"The model {new} took over from {old}.", at)
    return [Change(at, "model", words) for words, at in changes.items()]


def _short_name(name: str, weights_sha256: str) -> str:
    return f"{name} {weights_sha256[:8]}"


def _limit_words(change: SettingChange) -> str:
    before, after = (
        "no limit" if value is None else wanted_words(change.name, value)
        for value in (change.before, change.after)
    )
    return f"{KINDS[change.name].subject}: from {before} to {after}."


def _other_setting(change: SettingChange) -> Change | None:
    """Put a change into words. The destination's address stays out, since these are passed on."""
    if change.name == "send_to":
        if mode_of(change.after) is Mode.SILENT:
            return Change(change.at, "mode", "The site went silent.")
        began = mode_of(change.before) is Mode.SILENT
        words = "The site began to send results." if began else "Results got a new destination."
        return Change(change.at, "mode", words)
    if change.name == "audit_share":
        before, after = change.before, change.after
        words = f"The share drawn for a blind read went from {before:.0%} to {after:.0%}."
        return Change(change.at, "setting", words)
    if change.name == "retention_days":
        kept = "until deleted" if change.after is None else f"for {change.after} days"
        return Change(change.at, "setting", f"Cases are now kept {kept}.")
    return None
