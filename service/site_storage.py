"""As much of a site as it takes to receive images. Without the models, it needs little memory."""

from contextlib import suppress
from pathlib import Path

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.service.intake.admission import Admission
from candidscan.service.jobs.inbox import Inbox
from candidscan.service.jobs.jobs import Jobs
from candidscan.service.jobs.spool import SPOOL_FOLDER, Spool
from candidscan.service.policy import Policies
from candidscan.service.products.register import Products
from candidscan.service.storage.database import Database, Unavailable
from candidscan.service.storage.disk import make_writable_folder
from candidscan.service.storage.encryption import NEEDS_KEY, SUFFIX, Key
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.site_key import SiteKey


class SiteStorage:
    """A site's database, data folder, jobs and inbox.

    Raises SiteError if the database or the folder cannot be used, or the key is wrong.
    """

    def __init__(self, database: Database, scan_folder: Path, key: Key | None = None) -> None:
        self.database, self.policies = database, Policies(database)
        self._check(key)
        make_writable_folder(scan_folder)
        self.scan_files = ScanFiles(scan_folder, key)
        self.spool = Spool(scan_folder.parent / SPOOL_FOLDER, key)
        if key is None:
            with suppress(OSError):  # a site on a full disk still starts
                SiteKey(scan_folder.parent).read_or_make()
        self._encrypt_spool()
        self.hashes = KeyedHashes(database, self.scan_files)
        self.products = Products(database)
        self.jobs, self.admission = Jobs(database, self.spool), Admission()
        self.inbox = Inbox(database, self.spool, self.hashes, self.jobs, self.admission)

    def _encrypt_spool(self) -> None:
        """Encrypt what waited at an upgrade. Processes that start at once take turns."""
        for path in self.spool.files():
            if path.suffix != SUFFIX:
                with suppress(OSError, Unavailable), self.database.writing():
                    self.spool.encrypt(path)

    def _check(self, key: Key | None) -> None:
        """A process without the site's key would store plain scans, and fail on the others."""
        expected = self.policies.current.sealed_for
        if expected is None and key:
            self.policies.change(OPERATOR, sealed_for=key.public)
        elif expected != (key and key.public):
            raise SiteError(f"This site's data cannot be opened. {NEEDS_KEY}")
