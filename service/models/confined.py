"""An added model that serves at a site, where its failure must not take the worker with it."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from candidscan.data.scan import Scan
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Candidates, Progress
from candidscan.models.bundle import Bundle, BundleError
from candidscan.service.errors import ModelFailedError
from candidscan.service.models.process import ModelLimits, run_confined


class ConfinedModel(AddedModel):
    """Its network is loaded and run only in a child process."""

    def __init__(self, bundle: Bundle, *, limits: ModelLimits) -> None:
        super().__init__(bundle)
        self._limits = limits

    def read(self, scans: list[Scan], progress: Progress | None = None) -> Candidates:
        """As `AddedModel.read`. Raises ModelFailedError if it fails or passes a limit."""
        limits = self._limits.for_study(sum(scan.voxels.size for scan in scans))
        bare = [replace(scan, origin=None, as_uploaded=None) for scan in scans]
        task = partial(_read, self.bundle.folder, self.card.key, bare)
        try:
            return run_confined(task, limits, progress=progress)
        except BundleError as error:
            raise ModelFailedError(self.card.short_name, str(error)) from error


def _read(folder: Path, key: str, scans: list[Scan], progress: Progress) -> Candidates:
    return _loaded(folder, key).read(scans, progress)


@lru_cache(maxsize=4)
def _loaded(folder: Path, _key: str) -> AddedModel:
    """A folder's number comes free when its model is removed, so the card's key is needed too."""
    return AddedModel(Bundle.open(folder))
