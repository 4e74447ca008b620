"""Who is in a test set, beside the population that it is meant to stand for."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from pydantic import BaseModel
from scipy import stats

from candidscan.bench.scoring.factors import SEXES, UNSTATED, in_order
from candidscan.bench.scoring.subgroups import FALSE_DISCOVERY_RATE
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.table import Row, column_name, read_table, require_cells
from candidscan.models.card import FEWEST_PATIENTS

ROUNDING = 0.02
Target = Mapping[str, Mapping[str, float]]
"""The share of each group, by factor."""


class GroupShare(BaseModel, frozen=True):
    """Of the patients for whom the factor is stated, with Wilson's 95% interval."""

    group: str
    patients: int
    share: float | None = None
    low: float | None = None
    high: float | None = None
    target: float | None = None
    differs: bool = False
    """From the target, at a false discovery rate of 5% over all targets."""


class MakeUp(BaseModel, frozen=True):
    factor: str
    stated: int
    unstated: int
    groups: list[GroupShare]


def read_target(path: Path) -> Target:
    """The wanted share of each group, by factor. Raises UnreadableError, naming the cell."""
    rows = read_table(path, ("factor", "group", "share"))
    if not rows:
        raise UnreadableError(str(path), "it has a header but no groups")
    require_cells(rows, "factor", "group", "share")
    target: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        factor = column_name(row.text("factor"))
        group = _group(row, factor)
        if group.casefold() in map(str.casefold, target[factor]):
            raise UnreadableError(str(path), f"line {row.line}: {factor} {group} stands twice")
        share = row.share("share")
        if share is None:
            raise row.wrong("share", "a number from 0 to 1")
        target[factor][group] = share
    for factor, shares in target.items():
        total = sum(shares.values())
        if total > 1 + ROUNDING:
            raise UnreadableError(str(path), f"the shares of {factor} add up to {total:.0%}")
    return target


def _group(row: Row, factor: str) -> str:
    text = row.text("group")
    if factor == "age" and _age_range(text) is None:
        raise row.wrong("group", "a range of ages such as 18-39, under 18 or 65+")
    return SEXES.get(row.word("group"), row.word("group")) if factor == "sex" else text


def _age_range(text: str) -> tuple[float, float] | None:
    """Parse a range of ages, which includes the first and excludes the second."""
    if found := re.fullmatch(r"(\d+)\s*(?:-|\u2013|to)\s*(\d+)", text, re.I):
        return int(found[1]), int(found[2]) + 1
    if found := re.fullmatch(r"(?:under|<)\s*(\d+)", text, re.I):
        return 0, int(found[1])
    found = re.fullmatch(r"(\d+)\s*(?:\+|and over)", text, re.I)
    return (int(found[1]), math.inf) if found else None


def make_up(
    factors: pd.DataFrame, patients: pd.Series, ages: pd.Series, target: Target
) -> list[MakeUp]:
    """Count the patients in each group of each factor, beside the target's shares.

    A patient counts once in each group that any of their cases is in.
    """
    tables: list[MakeUp] = []
    tests = {}
    for factor in dict.fromkeys([*target, *factors]):
        levels = factors.get(factor, pd.Series(UNSTATED, factors.index)).replace("", UNSTATED)
        wanted = target.get(factor, {})
        stated = patients[levels != UNSTATED].nunique()
        groups: list[GroupShare] = []
        for group, members in _members(factor, levels, ages, wanted).items():
            count = patients[members].nunique()
            share = GroupShare(group=group, patients=count, target=wanted.get(group))
            if stated >= FEWEST_PATIENTS:
                test = stats.binomtest(count, stated, wanted.get(group, 0.5))
                low, high = test.proportion_ci(method="wilson")
                share = share.model_copy(update={"share": count / stated, "low": low, "high": high})
                if group in wanted:
                    tests[len(tables), len(groups)] = test.pvalue
            groups.append(share)
        unstated = patients.nunique() - stated
        tables.append(MakeUp(factor=factor, stated=stated, unstated=unstated, groups=groups))
    rates = stats.false_discovery_control(list(tests.values())) if tests else []
    for (table, row), rate in zip(tests, rates, strict=True):
        groups = tables[table].groups
        groups[row] = groups[row].model_copy(update={"differs": bool(rate <= FALSE_DISCOVERY_RATE)})
    return tables


def _members(
    factor: str, levels: pd.Series, ages: pd.Series, wanted: Mapping[str, float]
) -> dict[str, pd.Series]:
    if factor == "age" and wanted:
        return {name: ages.between(*_age_range(name) or (), inclusive="left") for name in wanted}
    named = {name.casefold() for name in wanted}
    others = [name for name in in_order(levels) if name.casefold() not in {*named, UNSTATED}]
    return {name: levels.str.casefold() == name.casefold() for name in [*wanted, *others]}
