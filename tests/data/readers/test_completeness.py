import numpy as np
import pytest

from candidscan.data.readers.dicom.acquisitions import MIXED
from candidscan.data.scan import Scan
from tests.builders import dicom_datasets, enhanced, files_of, noise, only_scan, readings

FIRST = noise(12, 4, 4)
SECOND = FIRST + 1


def acquired(volume, numbers=range(1, 13), shift_mm=0, **tags):
    datasets = dicom_datasets(volume, SeriesInstanceUID="1.2", SliceThickness=5, **tags)
    for dataset, number in zip(datasets, numbers, strict=False):
        dataset.InstanceNumber = number
        dataset.ImagePositionPatient[2] += shift_mm
    return datasets


@pytest.mark.parametrize("keyword", ["ImagesInAcquisition", "NumberOfSeriesRelatedInstances"])
def test_fewer_images_than_the_header_counts_are_named(keyword):
    datasets = acquired(FIRST, **{keyword: 12})
    assert only_scan(files_of(datasets)).missing == ()
    with_a_copy = [*datasets[:11], datasets[0]]
    assert only_scan(files_of(with_a_copy)).missing == (
        "Only 11 of the series' 12 images are here.",
    )
    assert only_scan(files_of(datasets[:1])).missing == ()


def test_frames_count_as_images():
    assert only_scan(files_of([enhanced(acquired(FIRST, ImagesInAcquisition=12))])).missing == ()


@pytest.mark.parametrize(
    ("first", "step", "is_late"),
    [(0, 1, False), (1, 1, False), (2, 2, False), (13, 1, False), (100, 1, False), (3, 1, True)],
)
def test_numbers_that_start_late_are_a_sign(first, step, is_late):
    scan = only_scan(files_of(acquired(FIRST, range(first, 999, step))))
    assert bool(scan.missing) == is_late


def test_without_positions_a_gap_in_the_numbers_is_a_sign():
    datasets = acquired(FIRST)
    for dataset in datasets:
        del dataset.ImagePositionPatient
    assert only_scan(files_of(datasets)).missing == ()
    assert "numbers have gaps" in only_scan(files_of(datasets[:5] + datasets[6:])).missing[0]


def test_an_unreadable_last_slice_is_a_sign():
    files = files_of(acquired(FIRST))
    files["11"] = files["11"][:-10]
    (scan,) = [each for each in readings(files) if isinstance(each, Scan)]
    assert "could not be read" in scan.missing[0]


@pytest.mark.parametrize("shift_mm", [0, 2])
@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "TemporalPositionIdentifier"])
def test_a_volume_holds_one_acquisition_however_they_are_numbered(keyword, shift_mm):
    second = acquired(SECOND, range(17, 0, -1), shift_mm, **{keyword: 2})
    scan = only_scan(files_of([*second, *acquired(FIRST, **{keyword: 1})]))
    assert np.array_equal(scan.voxels, FIRST)
    assert (scan.missing, scan.evenly_spaced) == ((), True)


def test_the_time_alone_tells_acquisitions_apart():
    first, second = (
        acquired(FIRST, AcquisitionTime="0959"),
        acquired(SECOND, AcquisitionTime="1004"),
    )
    assert np.array_equal(only_scan(files_of([*second[:6], *first, *second[6:]])).voxels, FIRST)


def test_an_acquisition_that_was_broken_off_yields_to_its_repeat():
    broken, repeat = acquired(FIRST[:7], AcquisitionNumber=1), acquired(SECOND, AcquisitionNumber=2)
    assert np.array_equal(only_scan(files_of([*broken, *repeat])).voxels, SECOND)


@pytest.mark.parametrize("numbers", [[1, 2] * 6, [1] * 6 + [2] * 6, range(12)])
def test_acquisitions_that_complement_each_other_are_one_volume(numbers):
    datasets = acquired(FIRST)
    for dataset, number in zip(datasets, numbers, strict=True):
        dataset.AcquisitionNumber = number
    scan = only_scan(files_of(datasets))
    assert np.array_equal(scan.voxels, FIRST)
    assert scan.warnings == scan.missing == ()


@pytest.mark.parametrize(
    ("numbers", "missing"),
    [(range(1, 13), (MIXED,)), (range(17, 0, -1), (MIXED,)), (range(13, 25), ())],
)
def test_repeats_that_nothing_sorts_into_volumes_are_a_sign(numbers, missing):
    assert only_scan(files_of([*acquired(FIRST), *acquired(SECOND, numbers)])).missing == missing
