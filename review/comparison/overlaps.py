"""How far two results' outlines of one case lie in the same place."""

import time
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from candidscan.service.errors import SiteError
from candidscan.service.intake.results import Results
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import StoredResult

SECONDS_PER_CALL = 5
ResultIds = tuple[str, str]


class Overlaps:
    """Measuring reads the outlines' files. Results never change, so a pair is measured once."""

    def __init__(self, database: Database, results: Results) -> None:
        self._database, self._results = database, results
        self._known: dict[frozenset[str], float | None] = {}

    def of(self, pairs: Iterable[ResultIds]) -> dict[ResultIds, float | None]:
        """Return the share of each pair's smaller outline that lies within the other.

        It is None if they cannot be laid on one series. Pairs for which `SECONDS_PER_CALL` did not
        suffice are left out, and the next call goes on with them.
        """
        deadline, found = time.monotonic() + SECONDS_PER_CALL, {}
        for pair in pairs:
            key = frozenset(pair)
            if key not in self._known and time.monotonic() < deadline:
                self._known[key] = self._measure(pair)
            if key in self._known:
                found[pair] = self._known[key]
        return found

    def _measure(self, pair: ResultIds) -> float | None:
        with self._database.session() as session:
            first, second = (session.get(StoredResult, each) for each in sorted(pair))
        if not (first and second and first.outlined and second.outlined):
            return None
        outlined = [*first.outlined, *second.outlined]
        with suppress(SiteError):  # a series was deleted, replaced or damaged
            series = self._results.series_of(first)
            for stored in sorted(series, key=lambda each: -outlined.count(each.id)):
                one, other = (self._results.outline_on(each, stored) for each in (first, second))
                if one is not None and other is not None and one.any() and other.any():
                    smaller = min(np.count_nonzero(one), np.count_nonzero(other))
                    return float(np.count_nonzero(one & other) / smaller)
        return None
