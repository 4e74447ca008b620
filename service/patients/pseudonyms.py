"""What stands in for a patient and their dates. Both come from a secret outside the database."""

import hmac
import json
import secrets
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Self

from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.readers.dicom.values import calendar_date, text
from candidscan.service.errors import SiteError
from candidscan.service.storage.keyed_hashes import plain
from candidscan.service.storage.scan_files import ScanFiles

SECRET_FOLDER, SECRET_FILE = "linking", "secret"
"""Among the scans, so that every process shares it and the site's key encrypts it."""
SECRET_BYTES = 32
LONGEST_SHIFT_DAYS = 3650
EARLIEST_STUDY = date(1980, 1, 1)
"""Anonymizers write an earlier date where they mean none."""
NOBODY = {
    *("", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "na", "null"),
    *("patient", "patientid", "id", "noid", "removed", "deidentified", "test"),
}
LOST_SECRET = (
    f"The site's secret for linking (scans/{SECRET_FOLDER}) is missing or damaged. An admin can "
    "restore it from a backup, or turn linking off and on again, which removes every link."
)


@dataclass(frozen=True)
class Pseudonyms:
    secret: bytes = field(repr=False)

    @classmethod
    def create(cls, files: ScanFiles) -> Self:
        files.delete(SECRET_FOLDER)
        secret = secrets.token_bytes(SECRET_BYTES)
        files.write(SECRET_FOLDER, SECRET_FILE, secret)
        return cls(secret)

    @classmethod
    def read(cls, files: ScanFiles) -> Self | None:
        """Read the site's secret, or return None if it is missing or damaged."""
        path = files.path(SECRET_FOLDER, SECRET_FILE)
        try:
            # Not through `files.read`, whose cache would outlive a secret that was replaced.
            secret = path.read_bytes()
            secret = files.key.decrypt(secret) if files.key and path.suffix else secret
        except (OSError, ValueError):
            return None
        return cls(secret) if len(secret) == SECRET_BYTES else None

    def of_header(self, origin: Origin) -> str | None:
        """Return the pseudonym of a header's patient, or None without a real patient ID.

        Two hospitals can give out the same ID, so its issuer and the birth date count too.
        """
        own, issuer = (plain(text(origin.tags, key)) for key in ("PatientID", "IssuerOfPatientID"))
        signs = "".join(filter(str.isalnum, own))
        if signs in NOBODY or set(signs) in ({"0"}, {"x"}):
            return None
        born = calendar_date(origin.tags, "PatientBirthDate")
        return self._digest("patient ID", own, issuer, str(born or "")).hex()

    def of_reference(self, typed: str) -> str:
        """Return a reference's pseudonym, ignoring case and spacing. Raises SiteError if empty."""
        reference = plain(typed)
        if not reference:
            raise SiteError("Type a reference, or choose a patient.")
        return self._digest("reference", reference).hex()

    def shift(self, pseudonym: str) -> timedelta:
        """How far back this patient's dates are moved. It is never stored."""
        number = int.from_bytes(self._digest("shift", pseudonym))
        return timedelta(days=1 + number % LONGEST_SHIFT_DAYS)

    def _digest(self, *words: str) -> bytes:
        return hmac.digest(self.secret, json.dumps(words).encode(), "sha256")


def study_date(origin: Origin) -> date | None:
    """Return the study's date, or None if the header has none or only a placeholder."""
    stated = calendar_date(origin.tags, "StudyDate")
    return stated if stated and stated >= EARLIEST_STUDY else None
