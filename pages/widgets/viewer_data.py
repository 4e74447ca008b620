"""What the viewer in the browser is told about a stored series."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy import ndimage

from candidscan.data.geometry import edge_letters
from candidscan.data.runs import mask_of, runs_of
from candidscan.data.scan import Scan, reformats
from candidscan.data.vocabulary import Plane
from candidscan.data.window import scaled
from candidscan.inference.analysis import Analysis
from candidscan.inference.measure.lesions import numbered, voxel_ml
from candidscan.service.storage.tables import StoredAnalysis

LONGEST_SIDE_PX = 2560
MOST_VOXELS = 150_000_000
LEVELS = 65535
SUBTRACTION_WINDOW = (-0.75, 0.75)
"""In shares of the median tissue's brightness, so that no change is mid-grey."""
Link = Literal["position", "step"]


@dataclass(frozen=True)
class Encoding:
    """Voxels travel as 16 bits, and only every `stride`-th row and column of a huge scan."""

    low: float
    step: float
    stride: int

    @classmethod
    def of(cls, shape: tuple[int, ...], window: tuple[float, float]) -> Self:
        width = window[1] - window[0]
        excess = max(max(shape[1:]) / LONGEST_SIDE_PX, math.sqrt(math.prod(shape) / MOST_VOXELS))
        return cls(window[0] - 4 * width, 20 * width / LEVELS, math.ceil(excess))

    def thinned(self, volume: NDArray[Any]) -> NDArray[Any]:
        return volume[:, :: self.stride, :: self.stride]

    def encode(self, voxels: NDArray[Any]) -> bytes:
        shares = scaled(self.thinned(voxels), (self.low, self.low + LEVELS * self.step))
        return (shares * LEVELS).round().astype("<u2").tobytes()


class Draft(BaseModel, frozen=True):
    """An outline as the editor sends it: its runs on the thinned grid."""

    id: str = Field(pattern="^[0-9a-f]{32}$")
    based_on: int
    runs: list[int]

    def on(self, base: NDArray[np.bool_], encoding: Encoding) -> NDArray[np.bool_]:
        """Return the whole mask. Where nothing was drawn, it keeps all the detail of `base`."""
        drawn = mask_of(self.runs, encoding.thinned(base).shape)

        def spread(thinned: NDArray[np.bool_]) -> NDArray[np.bool_]:
            whole = thinned.repeat(encoding.stride, axis=1).repeat(encoding.stride, axis=2)
            return whole[:, : base.shape[1], : base.shape[2]]

        return np.where(spread(drawn != encoding.thinned(base)), spread(drawn), base)


def size_unit(scan: Scan) -> dict[str, Any]:
    """How the editor states a mask's size. Without a scale, it only counts."""
    in_plane, is_one_slice = scan.spacing.in_plane, len(scan.voxels) == 1
    if each_ml := voxel_ml(scan):
        return {"each": each_ml, "name": "ml"}
    if in_plane and is_one_slice:
        return {"each": math.prod(in_plane), "name": "mm²"}
    return {"each": None, "name": "pixel" if is_one_slice else "voxel"}


def series_data(
    scan: Scan,
    analysis: Analysis,
    mask: NDArray[np.bool_] | None,
    window: tuple[float, float],
    lesions: list[list[int]] | None = None,
    doubtful: Iterable[NDArray[np.float64]] = (),
) -> dict[str, Any]:
    """Describe a series to the viewer. Without marks, it gives nothing of the answer away.

    `lesions` are the voxels to jump to, where the mask is not the analysis' own. `doubtful` holds
    the corners of each doubtful mark's box, on the displayed grid.
    """
    encoding = Encoding.of(scan.voxels.shape, window)
    shape = encoding.thinned(scan.voxels).shape
    to_mm = _voxels_to_mm(scan) @ np.diag([1, encoding.stride, encoding.stride, 1])
    area = [math.ceil(edge / encoding.stride) for edge in vars(scan.area).values()]
    if lesions is None:
        lesions = [] if mask is None else lesion_centres(analysis, mask, encoding.stride)
    marked = None if mask is None else encoding.thinned(mask)
    own = _plane_data(scan.plane, np.array([[0, 1], [1, 1], [2, 1]]), shape, to_mm, marked)
    planes = [own | {"area": area, "letters": scan.edge_letters}]
    planes += [_plane_data(*each, shape, to_mm, marked) for each in reformats(scan).items()]
    middle = [shape[0] // 2, (area[0] + area[1]) // 2, (area[2] + area[3]) // 2]
    boxes = [_box(corners, scan.voxels.shape, encoding.stride) for corners in doubtful]
    return {
        "shape": shape,
        "encoding": vars(encoding),
        "window": window,
        "toMillimetres": to_mm[:3].tolist(),
        "toVoxels": np.linalg.inv(to_mm)[:3].tolist(),
        "unit": "mm" if scan.spacing.in_plane else "px",
        "imageNumbers": scan.image_numbers,
        "planes": planes,
        "lesions": lesions,
        "doubtful": boxes,
        "opening": [*lesions, *(box["centre"] for box in boxes), middle][0],
        "outlineName": analysis.outline if lesions else None,
        "named": [],
    }


def compared_data(
    scan: Scan,
    analysis: Analysis,
    outlines: Mapping[str, NDArray[np.bool_] | None],
    window: tuple[float, float],
) -> dict[str, Any]:
    """As `series_data`, with named outlines. It opens on the slice where they differ most."""
    encoding, nothing = Encoding.of(scan.voxels.shape, window), np.zeros(scan.voxels.shape, bool)
    masks = {name: nothing if mask is None else mask for name, mask in outlines.items()}
    union = np.any(list(masks.values()), axis=0)
    disputed = union & ~np.all(list(masks.values()), axis=0)
    data = series_data(scan, analysis, union, window, lesions=[])
    thinned = {name: encoding.thinned(mask) for name, mask in masks.items()}
    named = [
        {"name": name, "runs": runs_of(mask), "centre": widest_place(mask)}
        for name, mask in thinned.items()
    ]
    opening = widest_place(encoding.thinned(disputed if disputed.any() else union))
    return data | {"named": named, "opening": opening or data["opening"]}


def widest_place(mask: NDArray[np.bool_]) -> list[int] | None:
    """The mask's most central voxel on the slice where it is widest. None for an empty mask."""
    if not mask.any():
        return None
    widest = int(mask.sum(axis=(1, 2)).argmax())
    pixels = np.argwhere(mask[widest])
    central = np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()
    return [widest, *map(int, pixels[central])]


def link_between(first: StoredAnalysis, second: StoredAnalysis) -> Link | None:
    """How two series scroll together: by position in the patient, by equal steps, or not."""
    facts = (first.analysis.facts, second.analysis.facts)
    if first.space is not None and (first.case_id, first.space) == (second.case_id, second.space):
        return "position"
    both_placed = first.space is not None and second.space is not None
    return "step" if both_placed and min(each.slices for each in facts) > 1 else None


def _box(corners: NDArray[np.float64], shape: tuple[int, ...], stride: int) -> dict[str, list[int]]:
    """The first, the last and the middle voxel of a box, on the thinned displayed grid."""
    voxels = corners.round().clip(0, np.subtract(shape, 1)).astype(int) // [1, stride, stride]
    first, last = voxels.min(axis=0), voxels.max(axis=0)
    return {
        "first": first.tolist(),
        "last": last.tolist(),
        "centre": ((first + last) // 2).tolist(),
    }


def _voxels_to_mm(scan: Scan) -> NDArray[np.float64]:
    if scan.grid:
        return scan.grid.display_to_ras_mm
    return np.diag([scan.spacing.between_slices or 1, *(scan.spacing.in_plane or (1, 1)), 1.0])


def _plane_data(
    plane: Plane | None,
    turn: NDArray[np.int64],
    shape: tuple[int, ...],
    to_mm: NDArray[np.float64],
    mask: NDArray[np.bool_] | None,
) -> dict[str, Any]:
    """`turn` holds, for the plane's slices, rows and columns, the volume's axis and direction."""
    axes, signs = turn.T
    _, down, across = (to_mm[:3, axes] * signs).T
    marked = np.zeros(0) if mask is None else np.asarray(mask.any(axis=tuple(axes[1:])))
    marked = marked[:: signs[0]]
    return {
        "name": str(plane).capitalize(),
        "axes": axes.tolist(),
        "flips": (signs < 0).tolist(),
        "aspect": float(np.linalg.norm(down) / np.linalg.norm(across)),
        "area": [0, shape[axes[1]], 0, shape[axes[2]]],
        "letters": edge_letters(down, across),
        "marked": np.flatnonzero(marked).tolist(),
    }


def lesion_centres(analysis: Analysis, mask: NDArray[np.bool_], stride: int) -> list[list[int]]:
    """The middle of each lesion's widest slice, as a voxel of the thinned displayed grid."""
    marked = np.flatnonzero(mask.any(axis=(1, 2)))
    first = marked[0]
    numbers = numbered(mask[first : marked[-1] + 1])
    centres = []
    for number, lesion in enumerate(analysis.lesions, start=1):
        row, col = ndimage.center_of_mass(numbers[lesion.viewer_slice - first] == number)
        centres.append([lesion.viewer_slice, int(row / stride), int(col / stride)])
    return centres
