"""`candidscan.analyze` and `candidscan.analyze_study`."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candidscan.analyzing import printed_fields
from candidscan.data import vocabulary
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import check_size
from candidscan.data.readers.files import uploads_under
from candidscan.data.readers.nifti import read_nifti
from candidscan.data.readers.picture import to_grey
from candidscan.data.readers.reading import NO_IMAGE, Part, Skipped, by_study, survey
from candidscan.data.scan import Intensities, Scan
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.by_model import read_study
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.supplied import GivenSequences, Supplied
from candidscan.interface.arguments import PathLike, as_path, as_pixels, is_colour, own_errors
from candidscan.interface.results import SeriesResult, StudyFindings
from candidscan.models.bundle import BundleError
from candidscan.settings import Settings

ARRAY = "array"


@own_errors()
def analyze(
    source: PathLike | Sequence[PathLike] | NDArray[Any],
    *,
    sequence: str | None = None,
    after_treatment: bool = False,
    child: bool = False,
    pixel_mm: float | None = None,
    slice_mm: float | None = None,
    plane: str | None = None,
    affine: ArrayLike | None = None,
    skip_unreadable: bool = False,
    model: str | None = None,
) -> list[SeriesResult]:
    """Check each series, outline any tumour, and return one result for each series.

    `source` is a file, folder or zip, a list of them, or an array. An array is (row, column),
    (row, column, RGB) or (slice, row, column). With `affine`, the 4 by 4 matrix from voxels to
    RAS millimetres, it is (i, j, k) as nibabel gives it. With `model`, only the model of that name
    answers, even if it is in shadow. The other options are the command's.

    Raises UnreadableError for a file that cannot be read, unless `skip_unreadable` makes that a
    warning, and OptionError for a wrong option. A scan that is refused is a result, not an error.
    """
    supplied = _supplied(
        sequence=sequence,
        plane=plane,
        after_treatment=after_treatment,
        child=child,
        pixel_mm=pixel_mm,
        slice_mm=slice_mm,
    )
    readings = (reading for each in _listed(source) for reading in _readings(each, affine))
    pipeline = _pipeline(model)
    return [_result(pipeline, scan, supplied) for scan in _scans(readings, skip_unreadable)]


@own_errors()
def analyze_study(
    source: PathLike | Sequence[PathLike],
    *,
    sequence_of: Mapping[str | int, str] | None = None,
    after_treatment: bool = False,
    child: bool = False,
    skip_unreadable: bool = False,
    model: str | None = None,
) -> list[StudyFindings]:
    """Read each study's series together, and return one result for each study.

    `source` is a file, folder or zip, or a list of them. The NIfTI files of one folder are one
    study. `sequence_of` gives the sequence by file name or DICOM series number. `model` and the
    errors are those of `analyze`.
    """
    supplied = _supplied(after_treatment=after_treatment, child=child)
    given = GivenSequences(f"{name}={word}" for name, word in (sequence_of or {}).items())
    found = [each for path in _listed(source) for each in _found(as_path(path))]
    parts = [each for each in found if isinstance(each, Part)]
    list(_scans((each for each in found if not isinstance(each, Part)), skip_unreadable))
    studies, pipeline = [], _pipeline(model)
    for own in by_study(parts):
        scans = _scans((reading for part in own for reading in part.read()), skip_unreadable)
        results = [pipeline.analyze(scan, given.supplied_for(scan, supplied)) for scan in scans]
        if results:
            studies.append(_findings(read_study(pipeline, results)))
    if given.problems:
        raise OptionError(given.problems[0])
    return studies


def _supplied(**options: object) -> Supplied:
    spellings = {each.lower(): each for each in (*vocabulary.Sequence, *vocabulary.Plane)}
    spelled = {name: spellings.get(str(value).lower(), value) for name, value in options.items()}
    return Supplied.model_validate(spelled)


def _listed(source: object) -> Sequence[Any]:
    return source if isinstance(source, Sequence) and not isinstance(source, str) else [source]


def _scans(readings: Iterable[Scan | UnreadableError], skip_unreadable: bool) -> Iterator[Scan]:
    for reading in readings:
        if isinstance(reading, Scan):
            yield reading
        elif skip_unreadable:
            warnings.warn(str(reading), stacklevel=4)
        else:
            raise reading


def _findings(study: StudyResult) -> StudyFindings:
    reference = study.answer.reference or 0
    labels = study.labels_on(reference)
    if labels is not None:
        labels = _as_given(study.series[reference].scan, labels)
    return StudyFindings(printed_fields(study), labels)


def _as_given(scan: Scan, displayed: NDArray[Any]) -> NDArray[Any]:
    if scan.grid:
        return scan.to_source(displayed)
    return displayed[0] if len(displayed) == 1 else displayed


def _pipeline(model: str | None) -> Pipeline:
    settings = Settings()
    try:
        key = model and settings.bundle_of(model).card.key
    except BundleError as error:
        raise OptionError(str(error)) from error
    return _pipeline_of(settings.bundles, settings.data_folder, model, key)


@lru_cache(maxsize=2)
def _pipeline_of(bundles: Path, home: Path, model: str | None, _key: str | None) -> Pipeline:
    return Settings(bundles=bundles, home=home).pipeline(model)


def _result(pipeline: Pipeline, scan: Scan, supplied: Supplied) -> SeriesResult:
    result = pipeline.analyze(scan, supplied)
    mask = None if result.mask is None else _as_given(scan, result.mask)
    return SeriesResult(printed_fields(result), mask)


def _readings(source: object, affine: ArrayLike | None) -> Iterator[Scan | UnreadableError]:
    if not isinstance(source, str | os.PathLike):
        pixels = as_pixels(source, "source")
        yield _picture(pixels) if affine is None else _volume(pixels, affine)
        return
    if affine is not None:
        raise OptionError("affine goes with an array; a file states its own geometry")
    for each in _found(as_path(source)):
        yield from each.read() if isinstance(each, Part) else [each]


def _found(path: Path) -> list[Part | UnreadableError]:
    found = (each for files in uploads_under(path) for each in survey(files))
    kept = [each for each in found if not isinstance(each, Skipped)]
    return kept or [UnreadableError(str(path), NO_IMAGE)]


def _picture(pixels: NDArray[Any]) -> Scan:
    coloured = None
    if is_colour(pixels):
        rgb = pixels[..., :3]
        pixels, coloured = to_grey(rgb * 255.0 if rgb.max() <= 1 else rgb)
    voxels = pixels.reshape(-1, *pixels.shape[-2:])
    check_size(ARRAY, images=len(voxels), rows=voxels.shape[1], cols=voxels.shape[2])
    voxels = np.array(voxels, np.float32, order="C")
    return Scan(
        ARRAY, vocabulary.FileKind.PICTURE, voxels, Intensities.of(voxels), coloured=coloured
    )


def _volume(pixels: NDArray[Any], affine: ArrayLike) -> Scan:
    matrix = np.asarray(affine, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
        raise OptionError("affine must be an invertible 4 by 4 matrix")
    image = nibabel.Nifti1Image(pixels.astype(np.float32), matrix)
    return read_nifti(ARRAY, io.BytesIO(image.to_bytes()))
