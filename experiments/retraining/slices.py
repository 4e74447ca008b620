"""The outlined slices of a manifest, shrunk for a small network."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.bench.datasets.splits import without_test_patients
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.masks import read_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.data.window import scaled
from candidscan.inference.networks.normalize import Frame, normalize_slice

SOFT_TISSUE_HU = (-200, 400)


@dataclass(frozen=True, eq=False)
class Slice:
    name: str
    patient_id: str
    domain: str
    """The dataset and sequence, since an outline means something else on each."""
    image: NDArray[np.float16]
    outline: NDArray[np.float16]
    boxes: NDArray[np.float16]
    frame: Frame
    packed_truth: NDArray[np.uint8]

    @property
    def truth(self) -> NDArray[np.bool_]:
        """The outline at full size, on the source's own pixels."""
        return np.unpackbits(self.packed_truth, axis=1, count=self.frame.slice_shape[1]) > 0


@lru_cache(maxsize=8)
def outlined_slices(manifest: Path, size_px: int, normalized: bool, _version: str) -> list[Slice]:
    """Kept between a worker's trials. The shipped models' test patients are left out."""
    cases = without_test_patients(read_manifest(manifest))
    slices = [each for case in cases for each in _slices(case, size_px, normalized)]
    if not slices:
        raise UnreadableError(str(manifest), "no case has an outline")
    return slices


def filled_boxes(outline: NDArray[np.bool_]) -> NDArray[np.bool_]:
    boxes = np.zeros_like(outline)
    for bounds in ndimage.find_objects(ndimage.label(outline, np.ones((3, 3)))[0]):
        boxes[bounds] = True
    return boxes


def _slices(case: Case, size_px: int, normalized: bool) -> Iterator[Slice]:
    if case.mask is None:
        return
    scan = read_one(case.image)
    mask = read_mask(case.mask, scan)
    is_ct = (case.text("modality") or scan.modality or "").upper() == "CT"
    voxels = np.clip(scan.voxels, *SOFT_TISSUE_HU) if is_ct else scan.voxels
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        aspect, truth = scan.spacing.pixel_aspect, mask[index]
        image, frame = normalize_slice(voxels[index], size_px=size_px, pixel_aspect=aspect)
        if not normalized:
            height, width = truth.shape
            frame = Frame(0, 0, height, width, (height, width))
            image = frame.cut(scaled(voxels[index], (voxels.min(), voxels.max())), size_px)
        outline, boxes = (
            frame.cut(each.astype(np.float32), size_px).astype(np.float16)
            for each in (truth, filled_boxes(truth))
        )
        yield Slice(
            name=case.case_id if len(mask) == 1 else f"{case.case_id}:{index}",
            patient_id=case.patient_id,
            domain=f"{case.dataset} {case.text('sequence')}".strip(),
            image=image.astype(np.float16),
            outline=outline,
            boxes=boxes,
            frame=frame,
            packed_truth=np.packbits(truth, axis=1),
        )
