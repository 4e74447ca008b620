"""Siemens mosaics and UIH grids, which store a whole volume as tiles of one image."""

import math
import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import check_slices
from candidscan.data.readers.dicom.frames import DicomFrame, Placement
from candidscan.data.readers.dicom.header import image_type, is_secondary_capture, uih_tiles
from candidscan.data.readers.dicom.values import decimal, decimals


def untile(source: str, dataset: Dataset, sheet: DicomFrame) -> list[DicomFrame]:
    """The slices on a sheet of tiles; an ordinary frame is returned alone."""
    items, is_mosaic = uih_tiles(dataset), "MOSAIC" in image_type(dataset)
    is_grid = len(items) > 1 or (not items and "VFRAME" in image_type(dataset))
    if not (is_mosaic or is_grid) or is_secondary_capture(dataset):
        return [sheet]
    if is_grid and not items:
        raise UnreadableError(source, "a UIH grid whose private slice header was removed")
    if sheet.placement is None or sheet.spacing_mm is None:
        raise UnreadableError(source, "a sheet of tiles without a valid position or PixelSpacing")
    if is_mosaic:
        positions = _mosaic_positions(source, dataset, sheet.placement, sheet.spacing_mm)
        across = down = math.ceil(math.sqrt(len(positions)))
    else:
        positions = _grid_positions(source, items)
        across = math.ceil(math.sqrt(len(positions)))
        down = math.ceil(len(positions) / across)
    tiles = [tile for band in np.vsplit(sheet.values, down) for tile in np.hsplit(band, across)]
    tiled = replace(sheet, image=replace(sheet.image, is_tile=True))
    return [
        replace(tiled, values=tile, placement=replace(sheet.placement, position=position))
        for tile, position in zip(tiles, positions, strict=False)
    ]


def _grid_positions(source: str, items: list[Dataset]) -> list[NDArray[np.float64]]:
    positions = [decimals(item, "ImagePositionPatient", 3) for item in items]
    stated = [each for each in positions if each is not None]
    if len(stated) < len(items):
        raise UnreadableError(source, "a UIH grid whose tiles state no position")
    return stated


def _mosaic_positions(
    source: str, dataset: Dataset, sheet: Placement, spacing_mm: tuple[float, float]
) -> list[NDArray[np.float64]]:
    with warnings.catch_warnings(action="ignore"):  # nibabel calls this reader experimental
        from nibabel.nicom import csareader

    header = csareader.get_csa_header(dataset)
    count = csareader.get_n_mosaic(header) if header else None
    normal = csareader.get_slice_normal(header) if header else None
    if not count or normal is None:
        raise UnreadableError(source, "a Siemens mosaic whose private slice header was removed")
    check_slices(source, count)
    # The stated position is the corner of the whole sheet, centred on the first slice.
    inset = (1 - 1 / math.ceil(math.sqrt(count))) / 2
    first = (
        sheet.position
        + sheet.down_column * spacing_mm[0] * dataset.Rows * inset
        + sheet.along_row * spacing_mm[1] * dataset.Columns * inset
    )
    step_mm = decimal(dataset, "SpacingBetweenSlices") or decimal(dataset, "SliceThickness")
    if not step_mm:
        raise UnreadableError(source, "a Siemens mosaic that states no distance between slices")
    return [first + index * step_mm * normal for index in range(count)]
