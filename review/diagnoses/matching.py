"""Finding the one case that a row of a table is about."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from sqlmodel import Session, col, select

from candidscan.bench.datasets.metadata.fields import AGE, SEX
from candidscan.bench.datasets.metadata.rules import extract_by_rules
from candidscan.review.diagnoses.rows import Entry, Key, Reason
from candidscan.service.pacs.received_studies import OLDEST_AGE
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import REVIEWABLE

AGE_TOLERANCE = 2
OPENING = 500
"""A report introduces its patient within so many characters."""
GIVEN_FOR_REVIEW = col(StoredCase.consent).in_(REVIEWABLE) & ~col(StoredCase.arriving)


@dataclass(frozen=True)
class Match:
    case_id: str
    lost_zeros: bool


class Index:
    """The site's hashes as of one moment. An upload that was not given for review is not in it."""

    def __init__(self, session: Session, hashes: KeyedHashes) -> None:
        self._hashes = hashes
        self._targets: dict[str | None, set[str | Reason]] = defaultdict(set)
        self._patients: dict[str, tuple[int | None, str | None]] = {}
        cases = select(StoredCase.id, StoredCase.accession_hash, StoredCase.reference_hash)
        for case_id, *own in session.exec(cases.where(GIVEN_FOR_REVIEW)):
            self._add(str(case_id), *own)
        for study in session.exec(
            select(ReceivedStudy).where(col(ReceivedStudy.study_hash).is_not(None))
        ):
            if study.case_id:
                self._patients[study.case_id] = study.age_years, study.sex
            else:
                why = Reason.SKIPPED if study.outcome else Reason.WAITING
                self._add(why, study.accession_hash, study.reference_hash)

    def match(self, entry: Entry) -> Match | Reason:
        """A row with both keys must fit one case by all that match anything."""
        keys = (entry.accession, entry.reference)
        fits = [
            self._fits(key, hashed)
            for key, hashed in zip(
                keys, (self._hashes.of_accession, self._hashes.of_reference), strict=True
            )
        ]
        found = [targets for targets, _ in fits if targets]
        if not found:
            if any(key.is_mangled for key in keys):
                return Reason.MANGLED
            return Reason.UNMATCHED if any(key.spellings for key in keys) else Reason.NO_KEY
        common = set.intersection(*found)
        # One order often covers a head and a spine, of which only the head has a case.
        cases = [each for each in common if isinstance(each, str)]
        if not common or cases[1:]:
            return Reason.SEVERAL
        if Reason.WAITING in common or not cases:
            return Reason.WAITING if Reason.WAITING in common else Reason.SKIPPED
        return Match(cases[0], lost_zeros=any(lost for _, lost in fits))

    def is_of_another_patient(self, report: str, case_id: str) -> bool:
        """A table that was sorted by one column alone pairs reports with the wrong studies."""
        age, sex = self._patients.get(case_id, (None, None))
        said = extract_by_rules(report[:OPENING]) if age is not None or sex else {}
        if sex in ("F", "M") and SEX in said and said[SEX].value != sex:
            return True
        if age is None or AGE not in said:
            return False
        return abs(min(float(said[AGE].value), OLDEST_AGE) - age) > AGE_TOLERANCE

    def _add(self, target: str | Reason, *hashes: str | None) -> None:
        for each in filter(None, hashes):
            self._targets[each].add(target)

    def _fits(
        self, key: Key, hashed: Callable[[str], str | None]
    ) -> tuple[set[str | Reason], bool]:
        """What the key stands for, and whether that took leading zeros."""
        exact, padded = (
            {target for each in spellings for target in self._targets.get(hashed(each), ())}
            for spellings in (key.spellings, key.padded)
        )
        return (exact if exact and key.is_literal else exact | padded), bool(padded and not exact)
