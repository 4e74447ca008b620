"""A study's answer between fusion and storage, from the serving model or from another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from candidscan.data.geometry import Grid
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind, Plane
from candidscan.inference.analysis import Analysis, Result
from candidscan.inference.fusion.answer import Region, StudyAnswer, StudyResult
from candidscan.inference.fusion.fuse import fuse, lacking
from candidscan.inference.presentation import Presentation
from candidscan.inference.registration.fit import Fit
from candidscan.inference.registration.rigid import Registration
from candidscan.inference.wording import series_name
from candidscan.service.intake.analyses import Analyses
from candidscan.service.storage.scans import DamagedScanError, pack_arrays
from candidscan.service.storage.tables import StoredAnalysis

LACKED_SERIES = (
    "The stored copy of {} was missing or damaged when this result was made, so it may lack "
    "lesions and volumes. Each series' own analysis has them."
)


class StoredRegistration(BaseModel):
    """A good `Registration` to the reference series, without the two scans."""

    fixed_to_moving_mm: list[list[float]]
    fit: Fit
    moved_mm: float

    @classmethod
    def of(cls, registration: Registration) -> Self:
        matrix = registration.fixed_to_moving_mm.tolist()
        return cls(fixed_to_moving_mm=matrix, fit=registration.fit, moved_mm=registration.moved_mm)

    def between(self, reference: Scan, scan: Scan) -> Registration:
        matrix = np.array(self.fixed_to_moving_mm)
        return Registration(reference, scan, matrix, self.fit, self.moved_mm)


@dataclass(frozen=True, eq=False)
class FusedStudy:
    """A result that is ready to be stored. All the slow work is done, so storing it is quick."""

    series: Sequence[StoredAnalysis]
    study: StudyResult
    outline_files: Mapping[int, bytes]
    """By the index of the series."""
    lacks_series: bool = False

    @classmethod
    def of(cls, series: Sequence[StoredAnalysis], study: StudyResult) -> Self:
        return cls(series, study, pack_outlines(study.parts))

    @property
    def main(self) -> int:
        """The index of the reference series, or of the best series where nothing is outlined."""
        return _main(self.study)

    @property
    def model(self) -> str:
        """The model that answered the main series."""
        return self.series[self.main].model


@dataclass(frozen=True, eq=False)
class ShadowAnswer:
    """What a model that does not serve says about a study. It holds no scan, so it is small.

    It names each series by its index in the served result.
    """

    model: str
    """Its name, and the start of its hash or, for an outside product, its software version."""
    answer: StudyAnswer
    outline_files: Mapping[int, bytes] = field(default_factory=dict)
    """As `pack_outlines` gives them."""
    registrations: Mapping[int, StoredRegistration] = field(default_factory=dict)
    analyses: Sequence[Analysis] = ()
    """Its own answer about each series. An outside product has none."""
    main: int | None = None
    """The series that stands for it. None is the answer's reference, or else the served one's."""

    @classmethod
    def of(cls, model: str, study: StudyResult) -> Self:
        links = {index: StoredRegistration.of(each) for index, each in study.registrations.items()}
        analyses = [result.analysis for result in study.series]
        return cls(model, study.answer, pack_outlines(study.parts), links, analyses, _main(study))


def pack_outlines(parts: Mapping[Region, Mapping[int, NDArray[Any]]]) -> dict[int, bytes]:
    """Turn `StudyResult.parts` into the content of one file for each outlined series."""
    arrays: dict[int, dict[str, NDArray[Any]]] = {}
    for region, by_series in parts.items():
        for index, numbers in by_series.items():
            arrays.setdefault(index, {})[region.name] = numbers
    return {index: pack_arrays(own) for index, own in arrays.items()}


def fuse_despite_damage(
    store: Analyses, series: Sequence[StoredAnalysis], missing: Sequence[str]
) -> FusedStudy:
    """Fuse stored series. If one with an answer is damaged, only the stored findings count."""
    analyses = [stored.analysis for stored in series]
    loaded, damaged = list(map(_without_pixels, analyses)), []
    for index, stored in enumerate(series):
        try:
            loaded[index] = store.result_of(stored)
        except DamagedScanError:
            damaged.append(index)
    if any(analyses[index].finding is not None for index in damaged):
        # Fusing only the rest would give them the say, and could change the stored type.
        loaded = list(map(_without_pixels, analyses))
    study = lacking(fuse(loaded), missing)
    warnings = [LACKED_SERIES.format(series_name(analyses, index)) for index in damaged]
    answer = study.answer.model_copy(update={"warnings": (*warnings, *study.answer.warnings)})
    fused = FusedStudy.of(series, replace(study, answer=answer))
    return replace(fused, lacks_series=bool(damaged))


def _without_pixels(analysis: Analysis) -> Result:
    """Stand in for a series with no outline, of which fusion takes only the finding."""
    kind, voxels = analysis.facts.file_kind, np.zeros((1, 1, 1), np.float32)
    grid = Grid(np.eye(4), voxels.shape, Plane.AXIAL, oriented=False)
    scan = Scan("", kind, voxels, Intensities.of(voxels), grid=grid)
    return Result(analysis, replace(scan, grid=None) if kind is FileKind.PICTURE else scan)


def _main(study: StudyResult) -> int:
    reference = study.answer.reference
    return Presentation.of(study).main[0] if reference is None else reference
