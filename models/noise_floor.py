"""How much a lesion's measurements differ between two scans in which nothing has changed."""

import math
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from candidscan.data.vocabulary import Sequence

FLOOR_FILE = Path(__file__).with_suffix(".json")


class Floor(BaseModel, frozen=True):
    """The largest changes that unchanged lesions showed, on one sequence.

    A further patient exceeds the largest of n with a chance of 1 in n + 1.
    Sizes are compared as lengths, since an outline is off by millimetres whatever it surrounds.
    """

    patients: int
    lesions: int
    sphere_mm: float
    """In `sphere_mm` of the volume."""
    square_mm: float
    """In the square root of the product of diameters."""
    product_ratio: float
    """In the larger product over the smaller. Large, branched lesions set `square_mm`, which alone
    would excuse far too much in a small one; so a product must keep within both."""
    brightness: float
    """In the mean of the subtraction within the outline."""

    def covers_volumes(self, one_ml: float, other_ml: float) -> bool:
        return abs(sphere_mm(one_ml) - sphere_mm(other_ml)) <= self.sphere_mm

    def covers_products(self, one_mm2: float, other_mm2: float) -> bool:
        low, high = self.products_around(one_mm2)
        return low <= other_mm2 <= high

    def products_around(self, product_mm2: float) -> tuple[float, float]:
        """The least and the most that is within noise of this product of diameters."""
        low, high = (max(math.sqrt(product_mm2) + s * self.square_mm, 0) ** 2 for s in (-1, 1))
        return max(low, product_mm2 / self.product_ratio), min(
            high, product_mm2 * self.product_ratio
        )


class NoiseFloor(BaseModel, frozen=True):
    weights_sha256: str
    """Of the tumour model with which it was measured."""
    floors: dict[Sequence, Floor]


def sphere_mm(volume_ml: float) -> float:
    """The diameter of a sphere of this volume."""
    return math.cbrt(6000 * volume_ml / math.pi)


@cache
def shipped_floor() -> NoiseFloor:
    """As `candidscan study noise --install` wrote it."""
    return NoiseFloor.model_validate_json(FLOOR_FILE.read_bytes())
