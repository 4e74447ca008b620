"""What must hold for a site to take a study and answer it."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

from candidscan.models.bundle import CARD_FILE, WEIGHTS_FILE, Bundle
from candidscan.service.records import Records
from candidscan.service.storage.disk import has_room


def _database(records: Records) -> bool:
    return records.database.size_bytes() > 0


def _data_folder(records: Records) -> bool:
    TemporaryFile(dir=records.scans.files.folder).close()
    return True


def _disk(records: Records) -> bool:
    return has_room(records.scans.files.folder)


def _models(records: Records) -> bool:
    """This process holds them in memory, but a worker that restarts needs their files."""
    for bundle in records.pipeline.bundles:
        files = (bundle.folder / name for name in (CARD_FILE, WEIGHTS_FILE))
        _verify(bundle.folder, *(file.stat().st_ctime_ns for file in files))
    return True


@lru_cache
def _verify(folder: Path, *_changed_at: int) -> None:
    Bundle.open(folder)


def _workers(records: Records) -> bool:
    return bool(records.jobs.live_workers())


CHECKS: dict[str, Callable[[Records], bool]] = {
    "database": _database,
    "data_folder": _data_folder,
    "disk": _disk,
    "models": _models,
    "workers": _workers,
}
"""One fails by giving False, by raising, or by never returning."""
