"""Everything that the pages and routes work with."""

from datetime import timedelta
from pathlib import Path

from candidscan.inference.pipeline import Pipeline
from candidscan.review.records import RecordsWithReview
from candidscan.service.accounts.provider import Provider
from candidscan.service.storage.encryption import Key


class Site(RecordsWithReview):
    """A site's records, with what only a web server needs to know."""

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        database_url: str,
        scan_folder: Path,
        key: Key | None = None,
        samples: Path | None = None,
        public_url: str | None = None,
        provider: Provider | None = None,
        quiet_seconds: float = 60,
    ) -> None:
        super().__init__(pipeline, database_url=database_url, scan_folder=scan_folder, key=key)
        self.samples, self.public_url, self.provider = samples, public_url, provider
        self.quiet = timedelta(seconds=quiet_seconds)
        self.simulated = self.policies.current.simulated

    @property
    def is_secure(self) -> bool:
        """Whether users reach it over TLS."""
        return (self.public_url or "").startswith("https:")

    def url(self, path: str, *, own: str) -> str:
        """`own` is the app's address, for when no public one is set."""
        return (self.public_url or own).rstrip("/") + path
