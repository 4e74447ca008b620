"""Following one stored series from another."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Lock

from candidscan.inference.follow.follow_up import FollowUp, follow
from candidscan.inference.follow.pairing import best_of_each_sequence
from candidscan.inference.follow.words import follow_up_lines
from candidscan.inference.measure.comparison import NOT_A_VERDICT
from candidscan.service.accounts.user import User
from candidscan.service.intake.analyses import Analyses
from candidscan.service.patients.links import Links
from candidscan.service.storage.scans import DamagedScanError
from candidscan.service.storage.tables import StoredAnalysis

REMEMBERED = 64
Turn = Callable[[User, StoredAnalysis], AbstractContextManager[object]]


class FollowUps:
    """Nothing is stored: registration repeats exactly, so any process can work a pair out again."""

    def __init__(self, analyses: Analyses, links: Links, turn: Turn) -> None:
        self._analyses, self._links, self._turn = analyses, links, turn
        self._known: OrderedDict[tuple[str, str], FollowUp] = OrderedDict()
        self._lock = Lock()

    def between(self, user: User, earlier: StoredAnalysis, later: StoredAnalysis) -> FollowUp:
        """For two series that the user may see. It waits for a turn, so the caller must hold
        none. Raises ThrottledError or DamagedScanError."""
        pair = (earlier.id, later.id)
        if known := self._known.get(pair):
            return known
        with self._turn(user, max(earlier, later, key=lambda each: each.analysis.facts.slices)):
            found = follow(self._analyses.result_of(earlier), self._analyses.result_of(later))
        with self._lock:
            self._known[pair] = found
            if len(self._known) > REMEMBERED:
                self._known.popitem(last=False)
        return found

    def since_prior(self, user: User, stored: StoredAnalysis) -> tuple[str, ...]:
        """Plain sentences on the change since the patient's last earlier study with this sequence.

        Empty without one, and for anyone but the owner. It waits for a turn, as `between` does.
        """
        visits = self._links.visits(user, stored.case_id)
        today = next((each.day for each in visits if each.case.row.id == stored.case_id), None)
        for prior in reversed(visits):
            if today is None or prior.day is None or prior.day >= today:
                continue
            best = best_of_each_sequence([each.analysis for each in prior.case.series])
            if (index := best.get(stored.analysis.sequence)) is None:
                continue
            days = today - prior.day
            named = f"Prior: case {prior.case.row.code}, {days:,} day{'s' * (days > 1)} earlier."
            if prior.case.row.answer_hidden:
                return named, "Its answer is hidden until it has been read."
            try:
                found = self.between(user, prior.case.series[index], stored)
            except DamagedScanError:
                return named, "A stored scan is missing or damaged, so they are not compared."
            return named, *follow_up_lines(found), NOT_A_VERDICT
        return ()
