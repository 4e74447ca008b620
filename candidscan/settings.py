"""Settings, read from `CANDIDSCAN_*` environment variables."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_config_path, user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from candidscan.models.bundle import SHIPPED, Bundle, BundleError
from candidscan.models.registry import MODELS_FOLDER, Registry
from candidscan.service.accounts.provider import Provider
from candidscan.service.errors import SiteError
from candidscan.service.models.process import MEMORY_MB, STEP_SECONDS, ModelLimits
from candidscan.service.monitoring.logs import LogFormat, LogLevel, start_logging
from candidscan.service.storage.disk import make_writable_folder

if TYPE_CHECKING:
    from candidscan.bench.running.serving import Serving
    from candidscan.inference.pipeline import Pipeline
    from candidscan.pages.site import Site
    from candidscan.review.records import RecordsWithReview
    from candidscan.service.models.catalog import Models
    from candidscan.service.storage.database import Database
    from candidscan.service.storage.encryption import Key


class Settings(BaseSettings):
    """The variables that docs/administration.md lists, and what is built from them."""

    model_config = SettingsConfigDict(env_prefix="CANDIDSCAN_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("candidscan", appauthor=False))
    database_url: str | None = None
    bundles: Path = SHIPPED
    samples: Path | None = None
    public_url: str | None = None
    key_file: Path | None = None
    workers: int = Field(default=1, ge=0, le=64)
    quiet_seconds: float = Field(default=60, gt=0, le=86_400)
    model_seconds: float = Field(default=STEP_SECONDS, gt=0, le=86_400)
    model_memory_mb: int = Field(default=MEMORY_MB, gt=0)
    log_format: LogFormat = "auto"
    log_level: LogLevel = "info"
    metrics_token: SecretStr = SecretStr("")
    oidc_issuer: str | None = None
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr = SecretStr("")
    oidc_admit_all: bool = False
    oidc_allowed_domains: str = ""
    oidc_allowed_groups: str = ""
    oidc_allowed_tenants: str = ""
    llm_key: SecretStr = SecretStr("")

    @property
    def data_folder(self) -> Path:
        return self.home.expanduser().resolve()

    @property
    def key_copies(self) -> Path:
        """Where `backup` copies the site's own key, so that it outlasts the data folder."""
        return user_config_path("candidscan", appauthor=False) / "keys"

    @property
    def registry(self) -> Registry:
        return Registry(self.data_folder / MODELS_FOLDER, self.bundles.resolve())

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_folder / 'candidscan.db'}"

    def start_logging(self) -> None:
        """Set up the whole process's log, for a command that keeps running."""
        start_logging(self.log_format, self.log_level)

    def make_data_folder(self) -> None:
        """Make the data folder if need be. Raises SiteError if it cannot be written."""
        make_writable_folder(self.data_folder)

    def serving(self, model: str | None = None) -> "Serving":
        """As `pipeline`, in a form that can be sent to a worker."""
        from candidscan.bench.running.serving import Serving

        return Serving.of(self.bundles, self.registry, self.bundle_of(model) if model else None)

    def pipeline(self, model: str | None = None) -> "Pipeline":
        """Return the pipeline of the models that serve, or of the named one alone."""
        from candidscan.inference.installed import pipeline_of, serving_pipeline

        if model:
            return pipeline_of(self.bundles, self.bundle_of(model))
        return serving_pipeline(self.registry)

    def _site_pipeline(self) -> "Pipeline":
        """As `pipeline`, with each added model in a child process that has limits."""
        from candidscan.inference.installed import serving_pipeline
        from candidscan.service.models.confined import ConfinedModel

        limits = replace(self.model_limits(), low_priority=False)
        return serving_pipeline(self.registry, partial(ConfinedModel, limits=limits))

    def bundle_of(self, model: str) -> Bundle:
        """Return a model's bundle, whatever its state. Raises BundleError if there is none."""
        named = self.registry.lineup().named(model)
        if named.bundle is None:
            raise BundleError(named.summary)
        return named.bundle

    def models(self) -> "Models":
        """Open the site's models for a change. None of them is loaded."""
        from candidscan.service.jobs.jobs import Jobs
        from candidscan.service.jobs.spool import SPOOL_FOLDER, Spool
        from candidscan.service.models.catalog import Models

        database, spool = self.open_database(), Spool(self.data_folder / SPOOL_FOLDER, self.key())
        return Models(database, self.registry, Jobs(database, spool), spool)

    def model_limits(self) -> ModelLimits:
        return ModelLimits(self.model_seconds, self.model_memory_mb)

    def key(self) -> "Key | None":
        """Read the site's key, if it has one. Raises SiteError or OSError for a bad file."""
        from candidscan.service.storage.encryption import Key

        return Key.read(self.key_file.expanduser()) if self.key_file else None

    def open_database(self) -> "Database":
        """Open the database, made or migrated if need be. Raises SiteError if that fails."""
        from candidscan.service.storage.database import Database

        self.make_data_folder()
        return Database(self.database)

    def provider(self) -> Provider | None:
        """Return the single sign-on provider. Raises SiteError if its settings are incomplete."""
        if not self.oidc_issuer:
            return None
        secret = self.oidc_client_secret.get_secret_value()
        if not (self.oidc_client_id and secret):
            raise SiteError("Set CANDIDSCAN_OIDC_CLIENT_ID and CANDIDSCAN_OIDC_CLIENT_SECRET.")
        return Provider(
            self.oidc_issuer,
            self.oidc_client_id,
            secret,
            self.oidc_admit_all,
            domains=_listed(self.oidc_allowed_domains),
            groups=_listed(self.oidc_allowed_groups),
            tenants=_listed(self.oidc_allowed_tenants),
        )

    def records(self) -> "RecordsWithReview":
        """As `site`, for a process that serves no pages."""
        from candidscan.review.records import RecordsWithReview

        self.make_data_folder()
        scans = self.data_folder / "scans"
        records = RecordsWithReview(
            self._site_pipeline(), database_url=self.database, scan_folder=scans, key=self.key()
        )
        records.model_limits = self.model_limits()
        return records

    def site(self) -> "Site":
        """Opens the models and the database. Raises SiteError or BundleError with the cause."""
        from candidscan.pages.site import Site

        provider = self.provider()
        self.make_data_folder()
        return Site(
            self._site_pipeline(),
            database_url=self.database,
            scan_folder=self.data_folder / "scans",
            key=self.key(),
            samples=self.samples,
            public_url=self.public_url,
            provider=provider,
            quiet_seconds=self.quiet_seconds,
        )


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
