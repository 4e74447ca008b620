"""Finding the stored scans whose files are missing, cut short or changed."""

from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, inspect, select
from sqlmodel import col

from candidscan.service.errors import SiteError
from candidscan.service.storage.database import inspecting
from candidscan.service.storage.encryption import NEEDS_KEY, SUFFIX, Key
from candidscan.service.storage.product_tables import ProductObject
from candidscan.service.storage.review_tables import OutlineVersion
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.scans import (
    CORRECTED_FILE,
    HEADER_FILE,
    OUTLINE_FILE,
    RESULT_FILE,
    VOXELS_FILE,
    ScanStore,
)
from candidscan.service.storage.tables import Setting, StoredAnalysis, StoredCase, StoredResult


@dataclass(frozen=True)
class StoredSeries:
    scan_id: str
    case_id: str
    case_code: str
    position: int
    files: list[str] = field(default_factory=lambda: [HEADER_FILE, VOXELS_FILE])


@dataclass(frozen=True)
class Damage:
    series: StoredSeries
    causes: str

    def __str__(self) -> str:
        series = self.series
        place = f"Case {series.case_code}, series {series.position + 1} (scans/{series.scan_id})"
        return f"{place}: {self.causes}."


class ScanCheck:
    """The files that a database of any revision counts on, and whether they are whole."""

    def __init__(self, connection: Connection, folder: Path, key: Key | None) -> None:
        self.series = _stored_series(connection)
        self.has_wrong_key = _site_key(connection) not in (None, key and key.public)
        self.unchecked = 0
        self._store = ScanStore(ScanFiles(folder, key))

    def path(self, series: StoredSeries, name: str) -> Path:
        return self._store.files.path(series.scan_id, name)

    def whole_file(self, series: StoredSeries, name: str) -> Path | None:
        """Return a file's path, or None if it is lost. Without its key it passes unread."""
        path = self.path(series, name)
        if self.has_wrong_key and path.suffix == SUFFIX:
            self.unchecked += 1
            return path
        return path if self._store.is_whole(series.scan_id, name) else None

    def damage(self, series: StoredSeries, lost: list[str]) -> Damage:
        """Says of each of the `lost` files what became of it."""
        paths = (self.path(series, name) for name in lost)
        causes = (
            f"{p.name} is {'cut short or damaged' if p.exists() else 'missing'}" for p in paths
        )
        return Damage(series, "; ".join(causes))


def check_scans(url: str, folder: Path, key: Key | None) -> tuple[int, list[Damage]]:
    """The number of stored series, and the damaged ones. It changes nothing.

    Raises SiteError if the database cannot be read, or `key` is not the site's.
    """
    with inspecting(url) as connection:
        if connection is None:
            if any(folder.glob("*/*")):
                raise SiteError(f"{folder} holds scans, but their database is missing or empty.")
            return 0, []
        check = ScanCheck(connection, folder, key)
        connection.rollback()
        if check.has_wrong_key:
            raise SiteError(f"This site's data cannot be opened. {NEEDS_KEY}")
        damaged = []
        for series in check.series:
            lost = [name for name in series.files if not check.whole_file(series, name)]
            if lost:
                damaged.append(check.damage(series, lost))
        return len(check.series), still_stored(connection, damaged)


def still_stored(connection: Connection, damaged: list[Damage]) -> list[Damage]:
    """Leave out the damage of cases that were deleted during the check."""
    cases = set(connection.execute(select(col(StoredCase.id))).scalars())
    return [each for each in damaged if each.series.case_id in cases]


def _stored_series(connection: Connection) -> list[StoredSeries]:
    place = (StoredAnalysis.scan_id, StoredCase.id, StoredCase.code, StoredAnalysis.position)
    query = select(col(StoredAnalysis.id), col(StoredAnalysis.answer), *map(col, place))
    found: dict[str, StoredSeries] = {}
    outline_files = _outline_files(connection)
    rows = query.join_from(StoredAnalysis, StoredCase).execution_options(yield_per=1000)
    for analysis_id, answer, scan_id, *rest in connection.execute(rows):
        series = found.setdefault(scan_id, StoredSeries(scan_id, *rest))
        if answer.get("lesions"):
            series.files.append(OUTLINE_FILE.format(analysis_id))
        series.files.extend(outline_files.get(analysis_id, ()))
    if inspect(connection).has_table("product_object"):
        outlines = select(col(ProductObject.id), col(ProductObject.scan_id))
        for object_id, scan_id in connection.execute(outlines):
            if scan_id in found:
                found[scan_id].files.append(RESULT_FILE.format(object_id))
    return sorted(found.values(), key=lambda series: (series.case_code, series.position))


def _outline_files(connection: Connection) -> dict[str, list[str]]:
    """The names of the results' and people's outline files, by the analysis that holds them."""
    files: dict[str, list[str]] = {}
    if inspect(connection).has_table("result"):
        query = select(col(StoredResult.id), col(StoredResult.outlined))
        for result_id, analysis_ids in connection.execute(query):
            for analysis_id in analysis_ids:
                files.setdefault(analysis_id, []).append(RESULT_FILE.format(result_id))
    if inspect(connection).has_table("outline_version"):
        versions = select(col(OutlineVersion.id), col(OutlineVersion.analysis_id))
        versions = versions.filter_by(report_id=None, withdrawn=False)
        for version_id, analysis_id in connection.execute(versions):
            files.setdefault(analysis_id, []).append(CORRECTED_FILE.format(version_id))
    return files


def _site_key(connection: Connection) -> object:
    if not inspect(connection).has_table("setting"):
        return None
    return connection.execute(
        select(col(Setting.value)).where(col(Setting.name) == "sealed_for")
    ).scalar()
