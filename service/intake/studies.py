"""The answer about a stored case as a whole. It is worked out when asked for, and never stored."""

from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock

from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.fuse import fuse
from candidscan.service.intake.analyses import Analyses
from candidscan.service.storage.tables import StoredAnalysis

REMEMBERED_VOXELS = 100_000_000
REMEMBERED_STUDIES = 8


class Studies:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses = analyses
        self._recent: OrderedDict[tuple[str, ...], StudyResult] = OrderedDict()
        self._fusing = Lock()

    def of(self, series: Sequence[StoredAnalysis]) -> StudyResult:
        """`series` are a case's latest answers, by position. Raises DamagedScanError.

        It checks no access. One study is fused at a time, which bounds the memory that this takes.
        """
        key = tuple(stored.id for stored in series)
        if study := self._recent.get(key):
            return study
        with self._fusing:
            study = self._recent.get(key) or fuse(list(map(self._analyses.result_of, series)))
            self._recent[key] = study
            while len(self._recent) > 1 and self._is_full():
                self._recent.popitem(last=False)
        return study

    def _is_full(self) -> bool:
        scans = [result.scan for study in self._recent.values() for result in study.series]
        voxels = sum(scan.voxels.size for scan in scans)
        return len(self._recent) > REMEMBERED_STUDIES or voxels > REMEMBERED_VOXELS
