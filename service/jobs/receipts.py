"""How the names and identifiers of an upload get from the worker back to whoever waits for it.

They are encrypted with a key that exists only in the memory of that tab or request.
"""

from typing import Self

import pyrage
from pydantic import BaseModel
from pyrage import x25519

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.reading import Skipped
from candidscan.service.intake.receiving import Received
from candidscan.service.jobs.spool import Spool
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.origins import StoredOrigin

FILE = "receipt"


class Receipt(BaseModel):
    upload_id: str
    analysis_ids: list[str]
    """In the order in which the series were read."""
    names: dict[str, str]
    origins: dict[str, StoredOrigin]
    errors: list[tuple[str, str]]
    skipped: list[Skipped]
    unused_names: list[str]
    """A sentence for each given sequence that fitted no series."""

    @classmethod
    def of(cls, received: Received, unused_names: list[str]) -> Self:
        return cls(
            upload_id=received.upload_id,
            analysis_ids=[stored.id for stored in received.analyses],
            names=received.names,
            origins={scan: StoredOrigin.of(origin) for scan, origin in received.origins.items()},
            errors=[(error.source, error.cause) for error in received.errors],
            skipped=received.skipped,
            unused_names=unused_names,
        )

    @property
    def received(self) -> Received:
        """What the worker received, without its analyses, which are in the database."""
        return Received(
            self.upload_id,
            names=self.names,
            origins={scan: origin.restored() for scan, origin in self.origins.items()},
            errors=[UnreadableError(*error) for error in self.errors],
            skipped=self.skipped,
        )


def leave_receipt(spool: Spool, job_id: str, receipt: Receipt, public_key: str) -> None:
    """Encrypt a receipt into the spool. One that nobody collects goes with a later sweep."""
    recipient = x25519.Recipient.from_str(public_key)
    sealed = pyrage.encrypt(receipt.model_dump_json().encode(), [recipient])
    spool.write(_folder(job_id), FILE, sealed)


def collect_receipt(spool: Spool, job_id: str, key: Key) -> Receipt | None:
    """Read and delete a job's receipt, or return None if it has none."""
    folder = _folder(job_id)
    if FILE not in spool.names(folder):
        return None
    receipt = Receipt.model_validate_json(key.decrypt(spool.read(folder, FILE)))
    spool.empty(folder)
    return receipt


def _folder(job_id: str) -> str:
    return f"{job_id}-{FILE}"
