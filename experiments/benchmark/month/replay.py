"""Sending the studies through Orthanc, a few at a time, and noting what becomes of each."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import httpx2

from candidscan.experiments.benchmark.month.planted import accession_number, planted_uid
from candidscan.experiments.benchmark.month.site import CALLED_AE, ThrowawaySite
from candidscan.experiments.benchmark.month.studies import DESCRIPTIONS, Studies
from candidscan.experiments.benchmark.orthanc import Orthanc
from candidscan.service.storage.queue_tables import ReceivedStudy

LOOK_SECONDS, LOST_AFTER_SECONDS = 0.5, 600


@dataclass(frozen=True)
class Replayed:
    study: int
    scanner: int
    outcome: str | None
    finding: bool | None
    ended_s: float
    """Since the replay began."""
    transfer_s: float
    to_answer_s: float | None
    to_delivery_s: float | None
    """These three run from the study's first image, by the site's own records."""
    results: str
    """The modality of each series that came back to Orthanc, sorted."""


class Replay:
    def __init__(self, studies: Studies, orthanc: Orthanc, site: ThrowawaySite) -> None:
        self._studies, self._orthanc, self._site = studies, orthanc, site
        self._stopping, self._started = threading.Event(), time.monotonic()
        orthanc.add_modality(CALLED_AE, CALLED_AE, site.port)

    @contextmanager
    def running(self, in_flight: int) -> Iterator[Iterator[Replayed]]:
        """Gives each study as it ends, whereupon the next begins. OSError if one gets stuck."""
        pool, self._started = ThreadPoolExecutor(in_flight), time.monotonic()
        try:
            begun = [pool.submit(self._replay, study) for study in range(self._studies.count)]
            yield (each.result() for each in as_completed(begun))
        except httpx2.HTTPError as error:
            raise OSError(f"Orthanc could not store or send a study: {error}") from error
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def _replay(self, study: int) -> Replayed:
        orthanc = self._orthanc
        (stored,) = {orthanc.upload(file) for file in self._studies.files(study)}
        orthanc.send(CALLED_AE, stored)
        row = self._ended(study)
        ended_s = time.monotonic() - self._started
        sent = {planted_uid(study, series + 1) for series in range(len(DESCRIPTIONS))}
        filed = (each["MainDicomTags"] for each in orthanc.ask("GET", f"/studies/{stored}/series"))
        results = sorted(
            each["Modality"] for each in filed if each["SeriesInstanceUID"] not in sent
        )
        orthanc.ask("DELETE", f"/studies/{stored}")

        def after_first_image(moment: datetime | None) -> float | None:
            return (moment - row.received_at).total_seconds() if moment else None

        return Replayed(
            study,
            self._studies.scanner_of(study),
            row.outcome,
            row.finding,
            ended_s,
            transfer_s=(row.last_image_at - row.received_at).total_seconds(),
            to_answer_s=after_first_image(row.finished_at),
            to_delivery_s=after_first_image(row.delivered_at),
            results=" ".join(sorted(results)),
        )

    def _ended(self, study: int) -> ReceivedStudy:
        deadline = time.monotonic() + LOST_AFTER_SECONDS
        while not self._stopping.wait(LOOK_SECONDS) and time.monotonic() < deadline:
            if row := self._site.ledger.ended(accession_number(study)):
                return row
        raise OSError(f"Study {study} had not ended {LOST_AFTER_SECONDS} s after it was sent.")
