"""The changes of model, mode and settings that a board should know of, in words."""

from dataclasses import dataclass
from datetime import datetime

from candidscan.review.governance.figures.history import (
    UNSET,
    Mode,
    ModelChange,
    SettingChange,
    mode_of,
)
from candidscan.review.governance.figures.limits import KINDS, wanted_words
from candidscan.review.statistics.period import Period


@dataclass(frozen=True)
class Change:
    at: datetime
    kind: str
    """One of model, mode, limit and setting."""
    words: str


def list_changes(
    period: Period, models: list[ModelChange], settings: list[SettingChange]
) -> list[Change]:
    """Oldest first. Limits are judged as they stand today, so their later changes count too."""
    changes = [
        Change(each.at, "model", f"The model {each.after} took over from {each.before}.")
        for each in models
    ]
    for each in settings:
        if each.name in KINDS and each.at >= (period.start or each.at):
            changes.append(Change(each.at, "limit", _limit_words(each)))
        elif each.at in period and (change := _other_setting(each)):
            changes.append(change)
    return sorted(changes, key=lambda change: change.at)


def _limit_words(change: SettingChange) -> str:
    before, after = (
        "no limit" if value == UNSET else wanted_words(change.name, float(value))
        for value in (change.before, change.after)
    )
    return f"{KINDS[change.name].subject}: from {before} to {after}."


def _other_setting(change: SettingChange) -> Change | None:
    """The destination's address stays out of a report that is passed around."""
    if change.name == "send_to":
        if mode_of(change.after) is Mode.SILENT:
            return Change(change.at, "mode", "The site went silent.")
        began = mode_of(change.before) is Mode.SILENT
        words = "The site began to send results." if began else "Results got a new destination."
        return Change(change.at, "mode", words)
    if change.name == "audit_share":
        before, after = float(change.before), float(change.after)
        words = f"The share drawn for a blind read went from {before:.0%} to {after:.0%}."
        return Change(change.at, "setting", words)
    if change.name == "retention_days":
        kept = "until deleted" if change.after == UNSET else f"for {change.after} days"
        return Change(change.at, "setting", f"Cases are now kept {kept}.")
    return None
