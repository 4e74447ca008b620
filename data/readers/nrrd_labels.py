"""Label maps in NRRD files, also 3D Slicer's cropped and layered segmentations."""

import gzip
import io
import math
from typing import IO, Any

import nrrd
import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Grid
from candidscan.data.readers.label_maps import label_scan
from candidscan.data.readers.nifti import DAMAGE
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane

NRRD_MAGIC = b"NRRD000"
WIDEST_VOXEL_BYTES = 8
SIGNS_TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (-1, 1, 1)),
    **dict.fromkeys(("left-posterior-superior", "lps"), (-1, -1, 1)),
}


def read_nrrd_labels(source: str, stream: IO[bytes], *, most_voxels: int) -> Scan:
    """The file as a scan of its own, with the segments of every layer. Raises UnreadableError."""
    try:
        header = nrrd.read_header(stream)
        voxels = math.prod(map(int, header["sizes"]))
        _check(source, header, voxels, most_voxels)
        # pynrrd would unpack any amount, whatever size the header states.
        content = stream if header["encoding"] == "raw" else gzip.GzipFile(fileobj=stream)
        raw = io.BytesIO(content.read(voxels * WIDEST_VOXEL_BYTES))
        return _scan(source, header, nrrd.read_data({**header, "encoding": "raw"}, raw))
    except (*DAMAGE, TypeError, nrrd.NRRDError) as error:
        raise UnreadableError(source, "the NRRD file is cut short or damaged") from error


def _check(source: str, header: dict[str, Any], voxels: int, most_voxels: int) -> None:
    if header.keys() & {"data file", "datafile", "line skip", "lineskip"}:
        raise UnreadableError(source, "its voxels are in another file; save it as one .nrrd file")
    if header["encoding"] not in ("raw", "gzip", "gz"):
        raise UnreadableError(source, "only raw and gzip NRRD files are supported")
    if set(header.get("space units", ())) - {"mm", ""}:
        raise UnreadableError(source, "its positions are not in millimetres")
    if not 0 < voxels <= most_voxels:
        raise UnreadableError(source, f"it must hold 1 to {most_voxels:,} voxels")


def _scan(source: str, header: dict[str, Any], values: NDArray[Any]) -> Scan:
    directions = np.asarray(header.get("space directions", np.eye(values.ndim)), float)
    is_spatial = ~np.isnan(directions).all(axis=1)
    if is_spatial.sum() > 3 or (~is_spatial).sum() > 1:
        raise UnreadableError(source, "it has too many axes; save it as one label map")
    layers = [values] if is_spatial.all() else np.moveaxis(values, int(is_spatial.argmin()), 0)
    labels = np.zeros(layers[0].shape, np.float32)
    for layer in layers:  # each layer numbers its segments from 1
        labels[layer > 0] = layer[layer > 0] + labels.max()
    labels = labels.reshape((*labels.shape, 1, 1)[:3])
    signs = SIGNS_TO_RAS.get(header.get("space", "").lower())
    oriented, affine = bool(signs) and is_spatial.sum() == 3 and "space origin" in header, np.eye(4)
    if signs and oriented:
        affine = np.diag([*signs, 1]) @ from_matvec(
            directions[is_spatial].T, header["space origin"]
        )
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise UnreadableError(source, "its origin or its directions are not valid")
    return label_scan(source, labels, Grid(affine, labels.shape, Plane.AXIAL, bool(oriented)))
