"""The images that a received study's job reads: those in the spool, with the earlier ones."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from pydicom import Dataset

from candidscan.data.deidentify.blackout import isolated
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import survey_upload
from candidscan.data.scan import Scan
from candidscan.service.intake.admission import UPLOAD, refusing_past_limits
from candidscan.service.intake.receiving import Received
from candidscan.service.pacs.received_studies import series_hash
from candidscan.service.pacs.rules import names_no_head
from candidscan.service.pacs.sealed_files import SealedFiles
from candidscan.service.pacs.series_parts import fresh_series, joined_slices
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.scans import DamagedScanError, fingerprint
from candidscan.service.storage.tables import now

HELD_FOR, HELD_IF_INCOMPLETE = timedelta(days=1), timedelta(days=7)
REMAINDER = (
    "This is only the rest of a series whose earlier images are no longer held. Send the study "
    "again to have the series read whole."
)
ONE_IMAGE = "Only one image of this series has come."
NOT_HANDED_OVER = "The PACS did not hand over all images of this series."


class StudyImages:
    """`fresh` holds the series that bring something new, by hash. The spool must not be empty."""

    def __init__(
        self, records: Records, run: Job, study: ReceivedStudy, known: Collection[ReceivedSeries]
    ) -> None:
        self._records, self._run, self._study = records, run, study
        self._spooled = set(records.spool.names(run.id))
        study_uid = text(self._header(min(self._spooled)), "StudyInstanceUID")
        self._sealed = SealedFiles(records.scan_files, records.hashes, study_uid)
        self._held: dict[str, InputFile] = {}
        self.fresh = fresh_series(self._spooled, known, self._find_held)

        joined = {part.series_hash for part in joined_slices(known)} & self.fresh.keys()
        lone = {series for series, each in self.fresh.items() if len(each.image_hashes) == 1}
        groups = [{series} for series in self.fresh.keys() - (joined and lone | joined)]
        for group in [*groups, lone | joined] if joined else groups:
            if self._is_unchanged(group):
                self.fresh = {key: each for key, each in self.fresh.items() if key not in group}

    def files(self, series: Iterable[str]) -> list[InputFile]:
        """Return the series' files. Those that came last are first, and so name the patient."""
        names = [f"{each}-{image}" for each in series for image in self.fresh[each].image_hashes]
        return list(map(self._file, sorted(names, key=lambda name: name not in self._spooled)))

    def series_of(self, origin: Origin | None) -> list[str]:
        """Return a scan's series: one, unless each of its slices has a series UID of its own."""
        assert origin
        uids = {image.series_uid for image in origin.images}
        uids = uids or {text(origin.tags, "SeriesInstanceUID")}
        return sorted(series_hash(self._records.hashes, uid) for uid in uids)

    def with_signs(self, scan: Scan) -> Scan:
        """Add to a scan what the way in which it came says of missing images."""
        series = self.series_of(scan.origin)[0]
        fresh = self.fresh[series]
        signs = {
            REMAINDER: fresh.is_remainder,
            NOT_HANDED_OVER: len(fresh.image_hashes) < self._study.awaited.get(series, 0),
            ONE_IMAGE: len(scan.voxels) == 1,
        }
        return replace(scan, missing=(*scan.missing, *filter(signs.get, signs)))

    def names_no_head(self, series: str) -> bool:
        """Whether the words in a series' header are against it, and it has no scan so far."""
        fresh = self.fresh[series]
        if any(part.frame_hashes for part in fresh.replaces):
            return False
        return names_no_head(self._header(f"{series}-{fresh.image_hashes[0]}"))

    def earlier_origins(self, scan_ids: Iterable[str], latest: Origin) -> dict[str, Origin]:
        origins = {scan_id: self._sealed.origin(scan_id, latest) for scan_id in scan_ids}
        return {scan_id: origin for scan_id, origin in origins.items() if origin}

    def keep(self, parts: Iterable[ReceivedSeries], received: Received) -> None:
        """Keep what late images will need. A complete series without an answer needs nothing."""
        for scan_id, origin in received.origins.items():
            self._sealed.keep_origin(scan_id, origin)
        analyses = {stored.scan_id: stored.analysis for stored in received.analyses}
        for part in parts:
            own = [analyses[scan_id] for scan_id in part.frame_hashes]
            is_incomplete = any(each.complete is False for each in own)
            if is_incomplete or any(each.finding is not None for each in own):
                names = {image: f"{part.series_hash}-{image}" for image in part.image_hashes}
                self._sealed.hold(part, ((image, self._file(names[image])) for image in names))
                part.held_until = now() + (HELD_IF_INCOMPLETE if is_incomplete else HELD_FOR)

    def _find_held(self, part: ReceivedSeries) -> bool:
        held = self._sealed.held(part)
        self._held |= {f"{part.series_hash}-{image}": file for image, file in held.items()}
        return bool(held)

    def _file(self, name: str) -> InputFile:
        if name not in self._spooled:
            return self._held[name]
        opener = partial(self._records.spool.open, self._run.id, name)
        return InputFile(name.replace("-", "/", 1), opener, chosen=False)

    def _header(self, name: str) -> Dataset:
        content = self._records.spool.read(self._run.id, name)
        with header.damage_named(name):
            return header.read_dataset(InputFile.from_bytes(name, content), pixels=False)

    def _is_unchanged(self, group: set[str]) -> bool:
        """Whether these series only came again, and read as the scans that are stored of them."""
        if not all(self.fresh[series].is_repeat for series in group):
            return False
        parts = [part for series in group for part in self.fresh[series].replaces]
        stored = set()
        with suppress(DamagedScanError):  # reading the series anew mends that
            headers = [self._records.scans.header(s) for part in parts for s in part.frame_hashes]
            stored = {(each.fingerprint, _of_transfer(each.missing)) for each in headers}
        again = set()
        with refusing_past_limits():
            for each in survey_upload(UPLOAD, self.files(group), one_study=True).read():
                if not isinstance(each, Scan):
                    return True  # a damaged copy must not take the place of a good one
                again.add(
                    (fingerprint(isolated(each)), _of_transfer(self.with_signs(each).missing))
                )
        return again == stored


def _of_transfer(signs: tuple[str, ...]) -> frozenset[str]:
    """Return the signs that the same images can lose by coming again."""
    return frozenset(signs) & {REMAINDER, NOT_HANDED_OVER}
