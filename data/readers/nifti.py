"""NIfTI-1 and NIfTI-2 volumes, plain or gzipped."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Grid, NiftiForms, Spacing
from candidscan.data.limits import MAX_PIXEL_ASPECT, DecodedSize, check_size, check_slices
from candidscan.data.scan import Intensities, Scan, voxel_type
from candidscan.data.vocabulary import FileKind, Plane

GZIP_MAGIC = b"\x1f\x8b"
DEFLATE_BEST_RATIO = 1032
HEADER_BYTES = 544
MOST_EXTENSION_BYTES = 1 << 28
SLAB_VOXELS = 1 << 23
MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
SCANNER_CODE = 1
QUATERNION_FIELDS = ("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z")
SAME_SIZE_SHARE = 0.01
# Fitting a head to a template scales it by less than this.
LARGEST_REGISTRATION_SCALE = 1.5
# An axis this much coarser than the others is the one along which the slices were acquired.
THICK_AXIS_RATIO = 1.3
DAMAGE = (OSError, EOFError, ValueError, KeyError, OverflowError, zlib.error)
NIBABEL_DAMAGE = (ImageFileError, HeaderDataError, WrapStructError)


def nifti_size(source: str, stream: IO[bytes]) -> DecodedSize | None:
    """Return the decoded size that the header gives, or None for what is no NIfTI file.

    Raises UnreadableError past a limit, and for a file too short to hold what it claims.
    """
    with _damage_named(source):
        header = _read_header(_content(stream))
        size = None if header is None else _checked_size(source, header, stream)
    stream.seek(0)
    return size


def read_nifti(source: str, stream: IO[bytes]) -> Scan:
    """The first volume, scaled and turned for display. Raises UnreadableError."""
    with _damage_named(source):
        header = _read_header(_content(stream))
        if header is None:
            raise ValueError("no NIfTI header")
        _checked_size(source, header, stream)
        return _scan(source, header, _content(stream))


def stored_values(stream: IO[bytes]) -> NDArray[Any]:
    """Every volume of a file that `read_nifti` has accepted, on the file's own axes."""
    header: Any = _read_header(_content(stream))
    return np.asarray(ArrayProxy(_content(stream), header, mmap=False))


@contextmanager
def _damage_named(source: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, *NIBABEL_DAMAGE) as error:
        raise UnreadableError(source, "the NIfTI file is cut short or damaged") from error


def _content(stream: IO[bytes]) -> Any:
    stream.seek(0)
    zipped = stream.read(2) == GZIP_MAGIC
    stream.seek(0)
    return gzip.GzipFile(fileobj=stream, mode="rb") if zipped else stream


def _read_header(content: IO[bytes]) -> nibabel.Nifti1Header | None:
    """Read the header without its extensions, which can be of any size and are not used."""
    head = content.read(HEADER_BYTES)
    if head[344:347] != b"n+1" and head[4:7] != b"n+2":
        return None
    kind: Any = nibabel.Nifti1Header if head[344:347] == b"n+1" else nibabel.Nifti2Header
    header: nibabel.Nifti1Header = kind(head[: kind.sizeof_hdr])
    header.set_data_offset(max(header.get_data_offset(), kind.single_vox_offset))
    return header


def _shape(header: nibabel.Nifti1Header) -> tuple[int, ...]:
    """Three axes in space, then the number of volumes."""
    shape = (*header.get_data_shape(), 1, 1, 1)
    if min(shape) < 1:
        raise ValueError("no voxels")
    return (*shape[:3], math.prod(shape[3:]))


def _checked_size(source: str, header: nibabel.Nifti1Header, stream: IO[bytes]) -> DecodedSize:
    stored = header.get_data_dtype()
    if stored.kind not in "iuf":
        raise UnreadableError(source, "colour and complex NIfTI files are not supported")
    grid, _ = _grid(source, header)
    (slices, rows, cols), volumes = grid.display_shape, _shape(header)[3]
    size = check_size(
        source, rows=rows, cols=cols, images=slices * volumes, voxel_bytes=stored.itemsize
    )
    check_slices(source, slices)
    ratio = 1 if _content(stream) is stream else DEFLATE_BEST_RATIO
    room = ratio * stream.seek(0, io.SEEK_END) - header.get_data_offset()
    if room < size.voxels * stored.itemsize or header.get_data_offset() > MOST_EXTENSION_BYTES:
        raise ValueError("too short for its voxels")
    return size


def _scan(source: str, header: nibabel.Nifti1Header, content: IO[bytes]) -> Scan:
    (grid, warnings), volumes = _grid(source, header), _shape(header)[3]
    stored: Any = ArrayProxy(content, header, mmap=False).reshape(_shape(header))
    unscaled = stored.dtype if (stored.slope, stored.inter) == (1, 0) else np.dtype(np.float32)
    voxels = np.empty(grid.display_shape, voxel_type(unscaled, math.prod(grid.source_shape)))
    first_volume, is_finite = grid.to_source(voxels), True
    low, high, total = math.inf, -math.inf, 0.0
    # In slabs, so that memory holds little more than the one volume that is kept.
    depth = max(SLAB_VOXELS // math.prod(grid.source_shape[:2]), 1)
    for volume in range(volumes):
        for start in range(0, grid.source_shape[2], depth):
            with np.errstate(over="ignore", invalid="ignore"):
                slab = np.asarray(stored[:, :, start : start + depth, volume], voxels.dtype)
            if not np.isfinite(slab).all():
                slab, is_finite = np.nan_to_num(slab, posinf=0, neginf=0), False
            low, high = min(low, float(slab.min())), max(high, float(slab.max()))
            total += float(slab.sum(dtype=np.float64))
            if volume == 0:
                first_volume[:, :, start : start + depth] = slab
    if volumes > 1:
        warnings.insert(0, f"The first of {volumes} volumes is used.")
    if not is_finite:
        warnings.insert(0, "Voxels without a finite value were read as 0.")

    step_mm, *in_plane_mm = voxel_sizes(grid.display_to_ras_mm).tolist()
    return Scan(
        source=source,
        kind=FileKind.NIFTI,
        voxels=voxels,
        intensities=Intensities(low, high, total / (voxels.size * volumes)),
        spacing=Spacing(in_plane_mm[0], in_plane_mm[1], step_mm if len(voxels) > 1 else None),
        grid=grid,
        nifti_forms=_forms(header),
        volumes=volumes,
        warnings=tuple(warnings),
    )


def _grid(source: str, header: nibabel.Nifti1Header) -> tuple[Grid, list[str]]:
    """Return the file's grid, and the warnings that its header calls for."""
    doubt, shape = _orientation_doubt(header), _shape(header)[:3]
    invalid = UnreadableError(source, "the NIfTI header's voxel-to-world matrix is not valid")
    affine = np.array(header.get_best_affine(), np.float64)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise invalid
    affine, scale_doubt = _true_to_scale(header, affine)
    affine[:3] *= MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    grid = Grid(affine, shape, _plane(affine, shape), oriented=doubt is None)
    in_plane_mm = voxel_sizes(grid.display_to_ras_mm)[1:]
    if in_plane_mm.max() > MAX_PIXEL_ASPECT * in_plane_mm.min():
        raise invalid
    return grid, [warning for warning in (doubt, scale_doubt) if warning]


def _true_to_scale(
    header: nibabel.Nifti1Header, affine: NDArray[np.float64]
) -> tuple[NDArray[np.float64], str | None]:
    """Return the affine that gives true sizes, and a warning if the header's forms disagree.

    Registration to a template scales the sform; the qform and pixdim keep the patient's size.
    """
    axes = [axis for axis, length in enumerate(_shape(header)[:3]) if length > 1]
    by_sform, by_pixdim = voxel_sizes(affine)[axes], np.abs(header["pixdim"][1:4])[axes]
    if np.allclose(by_sform, by_pixdim, rtol=SAME_SIZE_SHARE, atol=0):
        return affine, None
    sizes = [" × ".join(f"{size:.3g}" for size in each) for each in (by_sform, by_pixdim)]
    other = "qform" if header["qform_code"] else "pixdim"
    stated = f"The header's sform gives voxels of {sizes[0]}, and its {other} {sizes[1]}."
    is_registered = (
        header["qform_code"] == SCANNER_CODE != header["sform_code"]
        and np.isfinite(header.get_qform()).all()
        and np.abs(np.log(by_sform / by_pixdim)).max() < math.log(LARGEST_REGISTRATION_SCALE)
    )
    if is_registered:
        qform = np.array(header.get_qform(), np.float64)
        return qform, f"{stated} Sizes follow the qform, which is the scanner's."
    return affine, f"{stated} Sizes follow the sform, and are wrong if it was scaled to a template."


def _forms(header: nibabel.Nifti1Header) -> NiftiForms:
    def finite(values: Any) -> tuple[float, ...]:
        return tuple(np.nan_to_num(np.ravel(values), posinf=0, neginf=0).tolist())

    return NiftiForms(
        sform_code=int(header["sform_code"]),
        srows=finite([header[f"srow_{axis}"] for axis in "xyz"]),
        qform_code=int(header["qform_code"]),
        quaternion=finite([header[name] for name in QUATERNION_FIELDS]),
        pixdim=finite(header["pixdim"][:4]),
        unit=header.get_xyzt_units()[0],
    )


def _orientation_doubt(header: nibabel.Nifti1Header) -> str | None:
    forms = [form for form, code in (header.get_sform(True), header.get_qform(True)) if code]
    if not forms:
        return "The header states no orientation, so no side is given."
    if len({np.linalg.det(form) > 0 for form in forms}) > 1:
        return "The header's qform and sform mirror each other, so no side is given."
    return None


def _plane(affine: NDArray[np.float64], shape: tuple[int, ...]) -> Plane:
    sizes_mm = voxel_sizes(affine)
    if 1 in shape:
        return Grid.sliced_along(shape.index(1), affine, shape).plane
    if sizes_mm.max() > THICK_AXIS_RATIO * np.median(sizes_mm):
        return Grid.sliced_along(int(sizes_mm.argmax()), affine, shape).plane
    return Plane.AXIAL
