"""A site's own bundles: numbered folders in the data folder, of which the newest serves."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from candidscan.models.bundle import BundleError


@dataclass(frozen=True)
class Registry:
    folder: Path

    @property
    def promoted(self) -> "Registry":
        """Fine-tuned tumour models, which stand in for the shipped one."""
        return Registry(self.folder / "promoted")

    def entries(self) -> tuple[Path, ...]:
        """Return the bundles' folders, oldest first."""
        return tuple(sorted(self.folder.glob("[0-9][0-9][0-9][0-9]-*")))

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """A folder to fill. It appears in one step if the block ends well, and else not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=self.folder) as scratch:
            staged = Path(scratch) / name
            staged.mkdir()
            yield staged
            number = 1 + max((int(entry.name[:4]) for entry in self.entries()), default=0)
            staged.rename(self.folder / f"{number:04}-{name}")

    def remove(self, name: str) -> None:
        """Remove the newest bundle of that name, so that the one before it serves again."""
        named = [entry for entry in self.entries() if name_of(entry) == name]
        if not named:
            raise BundleError(f"No added model is called {name}.")
        with tempfile.TemporaryDirectory(prefix=".removing-", dir=self.folder) as scratch:
            shutil.move(named[-1], scratch)


def name_of(entry: Path) -> str:
    return entry.name.partition("-")[2]
