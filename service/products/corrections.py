"""Telling a product's corrections from the objects that it writes for each lesion or region."""

from collections.abc import Collection, Sequence

import numpy as np

from candidscan.service.products.outlines import Reading

LONGEST_RUN_SECONDS = 3600
"""Objects that were made further apart come from two runs of the product."""
SAME_LESION_SHARE = 0.1
"""Of the smaller outline. Those of two neighbouring lesions may share their edge."""


def still_holding(readings: Sequence[Reading]) -> list[Reading]:
    """Return the readings that no later one corrects. They are given in the order of arrival.

    A correction that changes the finding also voids the other kinds of object that it contradicts.
    """
    if all(each.statement.made is not None for each in readings):
        readings = sorted(readings, key=lambda each: each.statement.made or 0)
    holding: list[Reading] = []
    for new in readings:
        kind, finding = new.statement.kind, new.statement.finding
        corrected = [old for old in holding if _corrects(new, old)]
        holding = [*(old for old in holding if old not in corrected), new]
        has_changed = any(old.statement.finding != finding for old in corrected)
        own_findings = {each.statement.finding for each in holding if each.statement.kind is kind}
        if has_changed:
            holding = [each for each in holding if each.statement.finding in own_findings]
    return holding


def _corrects(later: Reading, earlier: Reading) -> bool:
    """A new run replaces the old one. Within a run, only what is about the same lesion does."""
    new, old = later.statement, earlier.statement
    if old.instance in (new.instance, *new.predecessors):
        return True
    if new.kind is not old.kind or _are_apart(new.outlined_series, old.outlined_series):
        return False
    if new.made and old.made and new.made - old.made > LONGEST_RUN_SECONDS:
        return True
    if _are_apart(new.structures, old.structures):
        return False
    if later.masks and earlier.masks and later.scan_id == earlier.scan_id:
        shared = np.intersect1d(later.voxels, earlier.voxels, assume_unique=True)
        return len(shared) > SAME_LESION_SHARE * min(len(later.voxels), len(earlier.voxels))
    return not _are_apart(new.names, old.names)


def _are_apart(one: Collection[object], other: Collection[object]) -> bool:
    return bool(one and other) and set(one).isdisjoint(other)
