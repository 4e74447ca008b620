"""Who may add images to a received study: the source that it came from, and no other.

Each account that sends by STOW-RS is a source. The DICOM node, pulls and watched folders are one
source together, the site, since only whoever runs the server can set them up.
"""

from sqlmodel import Session, select

from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import Login
from candidscan.service.vocabulary import TokenScope

SITE = "site"


class ForeignStudyError(SiteError):
    def __init__(self) -> None:
        super().__init__("its study came from another source")


def source_of(account: User | None) -> str:
    return account.id if account else SITE


def claim_study(
    session: Session, study: ReceivedStudy, uid_hash: str, account: User | None
) -> None:
    """Record that an account, or else the site, sends an image of the study.

    The site is never refused. An account gets ForeignStudyError, which must end the transaction,
    if another source has sent this Study Instance UID. That holds whichever patient the image
    names, since a PACS files results by the UID.
    """
    study.uid_hash = uid_hash
    if account is None:
        # Whoever was first to send a study must not go on to change what the PACS then sent.
        if study.source not in (SITE, None) and not _is_a_pacs(session, study.source):
            study.source = SITE
        return
    if study.source is None and account.scope is TokenScope.STORE:
        study.source = account.id
    same_uid = select(ReceivedStudy.source).where(ReceivedStudy.uid_hash == uid_hash)
    if set(session.exec(same_uid)) != {account.id}:
        raise ForeignStudyError


def _is_a_pacs(session: Session, account_id: str | None) -> bool:
    """Whether it has a store token, which only whoever runs the server can make."""
    tokens = select(Login).where(Login.account_id == account_id, Login.scope == TokenScope.STORE)
    return session.exec(tokens).first() is not None
