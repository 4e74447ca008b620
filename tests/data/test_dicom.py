import numpy as np
import pytest
from pydicom import Dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    JPEG2000Lossless,
    RLELossless,
    SecondaryCaptureImageStorage,
)

from data.dicom.header import stated_sequence
from data.geometry import Spacing
from tests.builders import dicom_bytes, dicom_datasets, dicom_files, noise, only_scan, readings


def files_of(datasets):
    return {str(index): dicom_bytes(dataset) for index, dataset in enumerate(datasets)}


def test_each_slice_gets_its_own_rescale():
    volume = noise(2, 4, 4, dtype=np.int16) - 100
    datasets = dicom_datasets(volume)
    for dataset, slope in zip(datasets, (2, 0.5), strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, -7
    assert np.array_equal(
        only_scan(files_of(datasets)).voxels, [volume[0] * 2 - 7, volume[1] / 2 - 7]
    )


@pytest.mark.parametrize("syntax", [RLELossless, JPEG2000Lossless, DeflatedExplicitVRLittleEndian])
def test_lossless_compression_changes_no_pixel(syntax):
    volume = noise(1, 64, 64)
    (dataset,) = dicom_datasets(volume)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(only_scan(files_of([dataset])).voxels, volume)


def test_a_missing_preamble_changes_nothing():
    volume = noise(1, 8, 8)
    assert np.array_equal(only_scan({"bare": dicom_files(volume)["IM0"][132:]}).voxels, volume)


def test_a_missing_slice_is_named():
    files = dicom_files(noise(5, 4, 4))
    del files["IM2"]
    scan = only_scan(files)
    assert not scan.evenly_spaced
    assert "gaps of 5.0 to 10.0 mm" in scan.warnings[0]


def test_a_file_sent_twice_counts_once():
    files = dicom_files(noise(3, 4, 4))
    scan = only_scan(files | {"copy": files["IM1"]})
    assert (len(scan.voxels), scan.volumes, scan.warnings) == (3, 1, ())


def test_monochrome1_is_shown_with_low_values_white():
    volume = noise(1, 4, 4)
    scan = only_scan(dicom_files(volume, PhotometricInterpretation="MONOCHROME1"))
    assert scan.voxels.argmax() == volume.argmin()


def test_a_secondary_capture_has_no_scale_or_orientation():
    scan = only_scan(dicom_files(noise(1, 4, 4), SOPClassUID=SecondaryCaptureImageStorage))
    assert (scan.plane, scan.spacing) == (None, Spacing())


def test_two_patients_are_kept_apart_and_warned_of():
    datasets = [
        *dicom_datasets(noise(2, 4, 4), PatientID="A", SeriesInstanceUID="1.2"),
        *dicom_datasets(noise(3, 4, 4), PatientID="B", SeriesInstanceUID="1.2"),
    ]
    scans = readings(files_of(datasets))
    assert [len(scan.voxels) for scan in scans] == [2, 3]
    assert all("more than one patient" in scan.warnings[-1] for scan in scans)


@pytest.mark.parametrize(
    ("description", "sequence"),
    [
        ("AX T1 POST", "T1c"),
        ("t1_mprage_sag +C", "T1c"),
        ("T1 FLAIR post gad", "T1c"),
        ("Ax T1 pre", "T1"),
        ("T1 axial", None),
        ("t2_tirm_tra_dark-fluid", "FLAIR"),
        ("ep2d_diff_3scan_trace", "DWI"),
        ("3-plane localizer", "other"),
        ("", None),
    ],
)
def test_the_header_names_a_sequence_only_when_it_leaves_no_doubt(description, sequence):
    dataset = Dataset()
    dataset.SeriesDescription = description
    assert stated_sequence(dataset) == sequence
