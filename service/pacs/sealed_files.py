"""What a late image needs of its study's earlier ones, in files that only the study itself opens.

They lie in the folder of a stored scan, and go with it. Their key is made from the site's secret
and the Study Instance UID, which is stored nowhere, so it takes another image of the study to read
them. No backup holds them.
"""

import hashlib
import io
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import IO
from zipfile import ZipFile

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydicom import Dataset
from sqlmodel import col, select

from candidscan.data.readers.dicom.origin import SERIES_KEYWORDS, Origin, StudyKey
from candidscan.data.readers.files import InputFile
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.origins import StoredOrigin
from candidscan.service.storage.queue_tables import ReceivedSeries
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.tables import now

ORIGIN_FILE, IMAGES_FILE = "origin.sealed", "images-{}-{}.sealed"
NONCE_BYTES = 12
BATCH_BYTES = 32 * 1024**2
"""Images are sealed in zips of about this size, since each is held in memory whole."""


class SealedFiles:
    """Those of one study. A file that is missing or damaged counts as never kept."""

    def __init__(self, files: ScanFiles, hashes: KeyedHashes, study_uid: str) -> None:
        key = "".join(hashes.of("sealing", str(third), study_uid) for third in range(3))
        self._files, self._cipher = files, AESGCM(hashlib.sha256(key.encode()).digest())
        self._open_batch: tuple[str, ZipFile] | None = None

    def keep_origin(self, scan_id: str, origin: Origin) -> None:
        """Keep the UIDs by which a SEG refers to a scan's images, and nothing of the patient."""
        own = replace(origin, study=StudyKey((), ""), tags=_tags(origin.tags, of_series=True))
        self._write(scan_id, ORIGIN_FILE, StoredOrigin.of(own).model_dump_json().encode())

    def origin(self, scan_id: str, latest: Origin) -> Origin | None:
        """Return a scan's origin, with the patient and the study as `latest` names them."""
        content = self._read(scan_id, ORIGIN_FILE)
        if content is None:
            return None
        own = StoredOrigin.model_validate_json(content).restored()
        own.tags.update(_tags(latest.tags, of_series=False))
        return replace(own, study=latest.study)

    def hold(self, part: ReceivedSeries, images: Iterable[tuple[str, InputFile]]) -> None:
        """Keep a series' files as they came, each under its hash. Raises OSError."""
        for number, batch in enumerate(_batches(images)):
            self._write(min(part.frame_hashes), IMAGES_FILE.format(part.id, number), batch)

    def held(self, part: ReceivedSeries) -> dict[str, InputFile]:
        """Return all of a series' files by their hashes, or none unless all are there."""
        if part.held_until is None:
            return {}
        scan_id, images = min(part.frame_hashes), {}
        for name in (IMAGES_FILE.format(part.id, number) for number in count()):
            if (batch := self._batch(scan_id, name)) is None:
                break
            for image in batch.namelist():
                opener = partial(self._open_image, scan_id, name, image)
                images[image] = InputFile(f"{part.series_hash}/{image}", opener, chosen=False)
        return images if images.keys() == set(part.image_hashes) else {}

    def _open_image(self, scan_id: str, name: str, image: str) -> IO[bytes]:
        if (batch := self._batch(scan_id, name)) is None:
            raise FileNotFoundError(name)
        return io.BytesIO(batch.read(image))

    def _batch(self, scan_id: str, name: str) -> ZipFile | None:
        if self._open_batch is None or self._open_batch[0] != name:
            content = self._read(scan_id, name)
            self._open_batch = None if content is None else (name, ZipFile(io.BytesIO(content)))
        return self._open_batch[1] if self._open_batch else None

    def _write(self, scan_id: str, name: str, content: bytes) -> None:
        nonce = secrets.token_bytes(NONCE_BYTES)
        self._files.write(scan_id, name, nonce, self._cipher.encrypt(nonce, content, name.encode()))

    def _read(self, scan_id: str, name: str) -> bytes | None:
        with suppress(FileNotFoundError, ValueError, InvalidTag):
            sealed = self._files.read(scan_id, name)
            return self._cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], name.encode())
        return None


def release_images(files: ScanFiles, part: ReceivedSeries) -> None:
    """Delete the images that are held of a series."""
    for scan_id in part.frame_hashes:
        for path in (files.folder / scan_id).glob(IMAGES_FILE.format(part.id, "*") + "*"):
            path.unlink(missing_ok=True)


def release_old_images(database: Database, files: ScanFiles) -> None:
    """Delete the held images whose time is up."""
    due = select(ReceivedSeries).where(col(ReceivedSeries.held_until) < now())
    with database.writing("held images") as session:
        for part in session.exec(due.with_for_update()).all():
            release_images(files, part)
            part.held_until = None


def _tags(tags: Dataset, *, of_series: bool) -> Dataset:
    return Dataset({e.tag: e for e in tags if (e.keyword in SERIES_KEYWORDS) == of_series})


def _batches(images: Iterable[tuple[str, InputFile]]) -> Iterator[bytes]:
    remaining = list(images)
    while remaining:
        with ZipFile(content := io.BytesIO(), "w") as batch:
            while remaining and content.tell() < BATCH_BYTES:
                name, file = remaining.pop(0)
                with file.open() as stream:
                    batch.writestr(name, stream.read())
        yield content.getvalue()
