"""Taking a registered product's object from any channel. It never touches the study's own job."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from pydicom import Dataset
from sqlmodel import Session, col, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.service.accounts.user import PACS, User
from candidscan.service.jobs.jobs import Jobs
from candidscan.service.jobs.spool import Spool
from candidscan.service.pacs.received_studies import series_hash, study_hashes
from candidscan.service.pacs.sources import ForeignStudyError
from candidscan.service.products.register import IS_WATCHED, maker_of
from candidscan.service.products.statements import kind_of
from candidscan.service.products.waiting import FILE, WAITS_FOR, folder_of
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.product_tables import Product, ProductObject
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import OPEN_JOB, JobKind, QueueName, Role, TokenScope

IS_WAITING = col(ProductObject.waits_until).is_not(None)
MOST_OBJECTS = 200
TOO_MANY = f"its study has the limit of {MOST_OBJECTS} objects of one product"


@dataclass(frozen=True, repr=False)
class SentObject:
    """What the header of a SEG, an SR or an RTSTRUCT says of its maker and its place."""

    manufacturer: str
    device_model: str
    study_hashes: tuple[str, str]
    series_hash: str
    instance_hash: str

    @classmethod
    def of(cls, dataset: Dataset, hashes: KeyedHashes) -> Self | None:
        """Return None for any other object. Call it within `damage_named`."""
        if kind_of(dataset) is None:
            return None
        return cls(
            text(dataset, "Manufacturer"),
            text(dataset, "ManufacturerModelName"),
            study_hashes(hashes, dataset),
            series_hash(hashes, text(dataset, "SeriesInstanceUID")),
            hashes.of("image", text(dataset, "SOPInstanceUID")),
        )


class ProductObjects:
    def __init__(self, database: Database, spool: Spool, hashes: KeyedHashes, jobs: Jobs) -> None:
        self._database, self._spool, self._hashes, self._jobs = database, spool, hashes, jobs

    def take(
        self, sent: SentObject, content: bytes, quiet: timedelta, account: User | None
    ) -> ProductObject | None:
        """Spool an object and queue its reading, or return None if no registered product made it.

        A product sends with a token of its own, so a store token or an admin's may speak for any
        study. Another account gets ForeignStudyError, except for the studies that it sent itself.
        Raises otherwise as `Inbox.take_image` does.
        """
        if (product := self._maker(sent)) is None:
            return None
        is_limited = account and not (
            account.scope is TokenScope.STORE or account.is_at_least(Role.ADMIN)
        )
        new = ProductObject(
            product=product.name,
            study_hash=sent.study_hashes[0],
            series_hash=sent.series_hash,
            instance_hash=sent.instance_hash,
            sender_id=account.id if account and is_limited else None,
            waits_until=now() + WAITS_FOR,
        )
        with self._jobs.writing(sent.study_hashes[0], folder_of(new)) as session:
            same = col(ReceivedStudy.study_hash).in_(sent.study_hashes)
            # The lock orders this and `follow`, so that one of them sees the other.
            study = session.exec(select(ReceivedStudy).where(same).with_for_update()).first()
            if study and new.sender_id not in (None, study.source):
                raise ForeignStudyError
            new.study_id = study.id if study else None
            _make_room(session, new)
            session.add(new)
            if study and study.case_id:
                self._queue(session, study, quiet)
            self._spool.write(folder_of(new), FILE, content)
        return new

    def follow(self, session: Session, study: ReceivedStudy, moved: Mapping[str, str]) -> None:
        """Have a study's objects read, in the transaction that stores its next result.

        `moved` names the new scan of each object whose outline was copied to one.
        """
        session.flush()
        session.refresh(study, with_for_update=True)
        is_early = col(ProductObject.study_id).is_(None) & IS_WAITING
        own = is_early & (col(ProductObject.study_hash) == study.study_hash)
        own |= col(ProductObject.study_id) == study.id
        objects = session.exec(select(ProductObject).where(own)).all()
        for each in objects:
            each.study_id, each.scan_id = study.id, moved.get(each.id, each.scan_id)
        if objects:
            self._queue(session, study, timedelta(0))

    def is_wanted(self, content: bytes) -> bool:
        """Whether a file is a registered product's answer."""
        sent = None
        self._hashes.prepare()
        with suppress(UnreadableError), header.damage_named(""):
            dataset = header.read_dataset(InputFile.from_bytes("", content), pixels=False)
            sent = SentObject.of(dataset, self._hashes)
        return bool(sent and self._maker(sent))

    def counts(self, study: Dataset) -> Counter[str] | None:
        """Count a study's objects that need not come again, by series. None without a product."""
        is_kept = col(ProductObject.statement).is_not(None) | IS_WAITING
        own = col(ProductObject.study_hash) == study_hashes(self._hashes, study)[0]
        query = select(ProductObject.series_hash, ProductObject.instance_hash).where(own, is_kept)
        with self._database.session() as session:
            if session.exec(select(Product.name).where(IS_WATCHED)).first() is None:
                return None
            return Counter(series for series, _ in session.exec(query.distinct()))

    def _maker(self, sent: SentObject) -> Product | None:
        with self._database.session() as session:
            return maker_of(session, sent.manufacturer, sent.device_model)

    def _queue(self, session: Session, study: ReceivedStudy, delay: timedelta) -> None:
        own = select(Job).where(Job.study_id == study.id, Job.kind == JobKind.PRODUCT)
        if job := session.exec(own.where(col(Job.state).in_(OPEN_JOB)).with_for_update()).first():
            self._jobs.postpone(session, job, delay)
            return
        job = Job(
            kind=JobKind.PRODUCT,
            queue=QueueName.STUDIES,
            owner_id=PACS.id,
            study_id=study.id,
            due_at=now() + delay,
        )
        self._jobs.add(session, job)


def _make_room(session: Session, new: ProductObject) -> None:
    """Forget the earlier copies of an object that gave nothing. Raises past the study's limit."""
    own = (ProductObject.study_hash == new.study_hash, ProductObject.product == new.product)
    count = 0
    for old in session.exec(select(ProductObject).where(*own)).all():
        is_copy = (old.instance_hash, old.sender_id) == (new.instance_hash, new.sender_id)
        if is_copy and old.statement is None:
            session.delete(old)
        count += not is_copy and old.sender_id == new.sender_id
    if count >= MOST_OBJECTS:
        raise UnreadableError("The object", TOO_MANY)
