"""Settings, read from `CANDIDSCAN_*` environment variables."""

from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from models.bundle import SHIPPED
from models.registry import Registry

if TYPE_CHECKING:
    from bench.serving import Serving
    from inference.pipeline import Pipeline


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CANDIDSCAN_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("candidscan", appauthor=False))
    database_url: str | None = None
    bundles: Path = SHIPPED
    samples: Path | None = None
    public_url: str | None = None
    llm_key: SecretStr = SecretStr("")

    @property
    def data_folder(self) -> Path:
        return self.home.expanduser().resolve()

    @property
    def registry(self) -> Registry:
        return Registry(self.data_folder / "models")

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_folder / 'candidscan.db'}"

    def make_data_folder(self) -> None:
        self.data_folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def serving(self) -> "Serving":
        from bench.serving import Serving

        return Serving.of(self.bundles, self.registry)

    def pipeline(self) -> "Pipeline":
        from inference.added import AddedModels
        from inference.pipeline import Pipeline

        return Pipeline(self.bundles, AddedModels(self.registry).by_sequence)
