"""How long a product's object waits in the spool, where it has a folder of its own."""

from datetime import timedelta

from sqlmodel import Session, col, delete, update

from candidscan.service.jobs.spool import Spool
from candidscan.service.pacs.received_studies import REMEMBERED_FOR
from candidscan.service.storage.database import Database
from candidscan.service.storage.product_tables import ProductObject
from candidscan.service.storage.tables import now

FOLDER_PREFIX, FILE = "product-", "object"
WAITS_FOR = timedelta(days=7)
NO_IMAGES = (
    f"No study with its object's Study Instance UID and Patient ID was analysed within "
    f"{WAITS_FOR.days} days."
)


def folder_of(sent: ProductObject) -> str:
    return FOLDER_PREFIX + sent.id


def release_file(database: Database, spool: Spool, folder: str) -> None:
    """Remove an object's folder, unless it still waits."""

    def is_waiting(session: Session) -> bool:
        sent = session.get(ProductObject, folder.removeprefix(FOLDER_PREFIX))
        return bool(sent and sent.waits_until)

    with database.session() as session:
        if is_waiting(session):
            return
    with database.writing(folder) as session:  # its row may be about to be committed
        if not is_waiting(session):
            spool.empty(folder)


def expire_objects(database: Database) -> None:
    """End the wait of those whose time is up. Their files go with the next sweep of the spool."""
    is_due = col(ProductObject.waits_until) < now()
    is_unread = col(ProductObject.statement).is_(None) & (col(ProductObject.problem) == "")
    has_no_study = col(ProductObject.study_id).is_(None)
    nameless = {"study_hash": None, "series_hash": "", "instance_hash": "", "sender_id": None}
    with database.writing("old objects") as session:
        session.exec(update(ProductObject).where(is_due, is_unread).values(problem=NO_IMAGES))
        session.exec(update(ProductObject).where(is_due).values(waits_until=None))
        has_ended = has_no_study & col(ProductObject.waits_until).is_(None)
        is_named = col(ProductObject.study_hash).is_not(None)
        session.exec(update(ProductObject).where(has_ended, is_named).values(nameless))
        is_old = col(ProductObject.arrived_at) < now() - REMEMBERED_FOR
        session.exec(delete(ProductObject).where(has_ended, is_old))
