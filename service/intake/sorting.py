"""Sorting an upload into cases while its identifiers are still known."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePath

from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.scan import Scan
from candidscan.inference.given_sequences import GivenSequences
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.service.accounts.user import User
from candidscan.service.intake.analyses import Analyses
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, new_id, now
from candidscan.service.vocabulary import Consent


@dataclass
class Intake:
    """Sorts the series of one upload into cases, while their identifiers are still known."""

    analyses: Analyses
    owner: User
    supplied: Supplied = NOTHING
    answer_hidden: bool = False
    consent: Consent = Consent.PRIVATE
    arriving: bool = False
    given: GivenSequences = field(default_factory=GivenSequences, repr=False)
    reference: str = field(default="", repr=False)
    """The caller's own name for the upload. Only its keyed hash is stored."""
    label: str = ""
    at: datetime = field(default_factory=now)
    upload_id: str = field(default_factory=new_id)
    cases: dict[StudyKey | PurePath, StoredCase] = field(default_factory=dict, repr=False)
    _spaces: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list), repr=False)

    def add(self, scan: Scan, progress: Progress | None = None) -> StoredAnalysis:
        """Analyse a series, and store it in its study's case, or else in that of its folder."""
        key = scan.origin.study if scan.origin else PurePath(scan.source).parent
        case = self.cases.get(key) or StoredCase(
            owner_id=self.owner.id,
            upload_id=self.upload_id,
            answer_hidden=self.answer_hidden,
            consent=self.consent,
            label=self.label,
            arriving=self.arriving,
            # Keeps the cases of one upload in their order.
            created_at=self.at + timedelta(microseconds=len(self.cases)),
        )
        spaces = self._spaces[case.id]
        spaces.append(scan.origin.frame_of_reference if scan.origin else "")
        stored = self.analyses.add(
            self.owner,
            case,
            scan,
            self.given.supplied_for(scan, self.supplied),
            position=len(spaces) - 1,
            space=spaces.index(spaces[-1]) if scan.grid and scan.plane else None,
            progress=progress,
        )
        self.cases[key] = case
        return stored
