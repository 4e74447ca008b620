"""What a report is about: the study, a series or a lesion, and what its reporter draws."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from candidscan.inference.wording import series_name
from candidscan.service.storage.review_tables import Report
from candidscan.service.storage.tables import StoredAnalysis, StoredResult

Pixel = Annotated[float, Field(ge=-100_000, le=100_000)]
Slice = Annotated[int, Field(ge=0)]
SUBPIXEL_BITS = 4


class Subject(NamedTuple):
    analysis_id: str | None
    lesion: int | None = None


def only_series(result: StoredResult) -> str | None:
    """Return the analysis ID of a study of one series, which every report on it names."""
    return None if result.analysis_ids[1:] else result.analysis_ids[0]


def subjects_of(result: StoredResult, series: Sequence[StoredAnalysis]) -> dict[str, Subject]:
    """Return all that a report on this result can be about, by its name on the form."""
    whole, lesions = only_series(result), len(result.answer.lesions)
    subjects = {"The whole scan" if whole else "The whole study": Subject(whole)}
    if not whole:
        subjects |= {name: Subject(own) for own, name in _names(series).items()}
    if lesions > 1:
        subjects |= {f"Lesion {n}": Subject(whole, n) for n in range(1, lesions + 1)}
    return subjects


def subject_words(report: Report, series: Sequence[StoredAnalysis]) -> str:
    """Return words such as ", on FLAIR (series 3)", or none for a report on the whole study."""
    names = _names(series) if series[1:] else {}
    parts = (report.lesion and f"lesion {report.lesion}", names.get(report.analysis_id or ""))
    return "".join(f", on {part}" for part in parts if part)


def _names(series: Sequence[StoredAnalysis]) -> dict[str, str]:
    analyses = [stored.analysis for stored in series]
    return {stored.id: series_name(analyses, index) for index, stored in enumerate(series)}


class Point(BaseModel, frozen=True):
    """From the slice's top left corner, so that the first pixel's centre is at 0.5."""

    slice: Slice
    x: Pixel
    y: Pixel


class Loop(BaseModel, frozen=True):
    """An area to add to the outline or to take from it. Corners are (x, y)."""

    slice: Slice
    corners: Annotated[tuple[tuple[Pixel, Pixel], ...], Field(min_length=3, max_length=2000)]
    erases: bool = False


class Marks(BaseModel, frozen=True):
    point: Point | None = None
    loops: Annotated[tuple[Loop, ...], Field(max_length=500)] = ()

    def __bool__(self) -> bool:
        return bool(self.point or self.loops)

    def fit(self, shape: tuple[int, ...]) -> bool:
        point = self.point
        inside = point is None or (
            point.slice < shape[0] and 0 <= point.y <= shape[1] and 0 <= point.x <= shape[2]
        )
        return inside and all(loop.slice < shape[0] for loop in self.loops)

    def applied_to(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        corrected = mask.astype(np.uint8, order="C")
        for loop in self.loops:
            corners = ((np.array(loop.corners) - 0.5) * 2**SUBPIXEL_BITS).round().astype(np.int32)
            ink = (0 if loop.erases else 1,)
            cv2.fillPoly(corrected[loop.slice], [corners], ink, shift=SUBPIXEL_BITS)
        return corrected > 0
