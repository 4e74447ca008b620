"""The answer about a study. Its fields are what `analyze --study --json` prints."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from candidscan.data.vocabulary import ClassName
from candidscan.inference.analysis import Result, Side, Verdict
from candidscan.inference.registration.rigid import Registration


class Region(IntEnum):
    """The values of a study's label map. The whole abnormality is both together."""

    CORE = 1
    AROUND = 2


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Volumes(_Frozen):
    """In millilitres; None where no series supports one. The whole includes the core."""

    core: float | None = None
    whole: float | None = None


class StudyLesion(_Frozen):
    """Series are named by their index in the study, from 0."""

    core_ml: float | None
    whole_ml: float | None
    location: str | None
    """Such as "left frontal lobe". None where it is withheld."""
    side: Side | None
    seen_on: tuple[str, ...]
    """The sequences on which it is marked."""
    series: tuple[int, ...]
    measured_on: int
    """The series of the diameters and of `viewer_slice`: the core's if it has one."""
    measured_lesion: int
    """Its index among that series' own lesions, followed by its doubtful marks."""
    viewer_slice: int
    longest_mm: float | None
    perpendicular_mm: float | None
    reaches_edge: bool = False
    """Whether its core or its abnormality is cut off by the edge of what was scanned."""
    note: str | None = None
    """Says so if it is a core with no abnormality around it, or the reverse."""
    error_risk: float | None = None
    """The estimated chance that it is not a tumour: that of the best of its marks."""


class SeriesFit(_Frozen):
    """How one series lies on the reference."""

    series: int
    registered: bool
    agreement: float
    moved_mm: float


class StudyAnswer(_Frozen):
    """Like `Analysis`, it holds nothing that names a patient or a file."""

    headline: str
    finding: bool | None = None
    label: ClassName | None = None
    verdict: Verdict = Verdict.REFUSED
    complete: bool | None = None
    """False if the best contrast T1 or FLAIR, or else the best series, is incomplete."""
    missing: tuple[str, ...] = ()
    """Why whole series are known to be lacking, which also makes `complete` false."""
    error_risk: float | None = None
    """Only for a study of one series. No risk has been fitted for several series together."""
    reliability: str | None = None
    """A sentence on how the series' agreement bears on the finding."""
    volumes_ml: Volumes = Volumes()
    lesions: tuple[StudyLesion, ...] = ()
    doubtful: tuple[StudyLesion, ...] = ()
    """Weak marks, and those that the other series overrule. They count towards nothing else."""
    dropped: tuple[StudyLesion, ...] = ()
    """Specks beside a larger lesion that the other series contradict. Nor do these count."""
    reference: int | None = None
    """The series to which the others were registered. None if no series has an answer."""
    core_series: int | None = None
    whole_series: int | None = None
    fits: tuple[SeriesFit, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StudyResult:
    answer: StudyAnswer
    series: tuple[Result, ...]
    registrations: Mapping[int, Registration]
    """The good ones by series, each with the reference as `fixed`; the reference has one too."""
    parts: Mapping[Region, Mapping[int, NDArray[np.unsignedinteger[Any]]]]
    """What each series adds to a region, on its own displayed grid, as lesion numbers from 1."""

    def between(self, fixed: int, moving: int) -> Registration | None:
        """Its `index_matrix` links a crosshair. None unless both series are in register."""
        one, other = self.registrations.get(fixed), self.registrations.get(moving)
        if one is None or other is None:
            return None
        matrix = other.fixed_to_moving_mm @ np.linalg.inv(one.fixed_to_moving_mm)
        return Registration(one.moving, other.moving, matrix, other.fit)

    def labels_on(self, series: int) -> NDArray[np.uint8] | None:
        """`Region` values on a series' displayed grid. None if it is no part of the answer."""
        if series != self.answer.reference and series not in self.registrations:
            return None
        labels = np.zeros(self.series[series].scan.voxels.shape, np.uint8)
        for region in (Region.AROUND, Region.CORE):
            for source, numbers in self.parts.get(region, {}).items():
                labels[self._moved(numbers > 0, source, series)] = region
        return labels

    def lesion_on(self, series: int, number: int) -> list[NDArray[np.bool_] | None]:
        """One lesion's core and its abnormality on a series in register; None for what it lacks."""
        masks: list[NDArray[np.bool_] | None] = []
        for region in Region:
            own = ((source, each == number) for source, each in self.parts[region].items())
            moved = (self._moved(mask, source, series) for source, mask in own if mask.any())
            masks.append(next(moved, None))
        return masks

    def _moved(self, mask: NDArray[np.bool_], source: int, series: int) -> NDArray[np.bool_]:
        link = None if source == series else self.between(series, source)
        return link.onto_fixed(mask) if link else mask
