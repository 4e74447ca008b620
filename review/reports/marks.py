"""What a reporter draws on a scan, in the viewer's own slices, rows and columns."""

from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

Pixel = Annotated[float, Field(ge=-100_000, le=100_000)]
Slice = Annotated[int, Field(ge=0)]
SUBPIXEL_BITS = 4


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
