import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    JPEG2000Lossless,
    JPEGExtended12Bit,
    JPEGLSLossless,
    RLELossless,
    SecondaryCaptureImageStorage,
)

from candidscan.data.geometry import Spacing
from candidscan.data.readers.dicom.header import age_years
from candidscan.data.readers.dicom.naming import contrast_clues, purpose, stated_sequence
from tests.builders import (
    dicom_datasets,
    dicom_files,
    enhanced,
    files_of,
    noise,
    only_scan,
    readings,
    with_raw,
)


def test_each_slice_gets_its_own_rescale():
    volume = noise(2, 4, 4, dtype=np.int16) - 100
    datasets = dicom_datasets(volume)
    for dataset, slope in zip(datasets, (2, 0.5), strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, -7
    assert np.array_equal(
        only_scan(files_of(datasets)).voxels, [volume[0] * 2 - 7, volume[1] / 2 - 7]
    )


@pytest.mark.parametrize(
    "syntax", [RLELossless, JPEG2000Lossless, JPEGLSLossless, DeflatedExplicitVRLittleEndian]
)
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


@pytest.mark.parametrize(
    ("tag", "values", "words"),
    [
        ("PatientID", ("A", "B"), "patient"),
        ("PatientName", ("A^B", "C^D"), "patient"),
        ("StudyInstanceUID", ("1.2.3", "1.2.4"), "study"),
    ],
)
def test_patients_and_studies_are_kept_apart_and_warned_of(tag, values, words):
    datasets = [
        *dicom_datasets(noise(2, 4, 4), SeriesInstanceUID="1.2", **{tag: values[0]}),
        *dicom_datasets(noise(3, 4, 4), SeriesInstanceUID="1.2", **{tag: values[1]}),
    ]
    scans = readings(files_of(datasets))
    assert [len(scan.voxels) for scan in scans] == [2, 3]
    assert all(f"more than one {words}" in scan.warnings[-1] for scan in scans)


def test_a_slice_sent_again_under_a_new_number_counts_once_and_is_named():
    volume = noise(3, 4, 4)
    datasets, (_, again, _) = (dicom_datasets(volume, SeriesInstanceUID="1.2") for _ in "ab")
    again.InstanceNumber = 999
    scan = only_scan(files_of([again, *datasets]))
    assert np.array_equal(scan.voxels, volume)
    assert scan.intensities.mean == pytest.approx(volume.mean())
    assert "repeated" in scan.warnings[0]


def test_enhanced_frames_are_sorted_by_position():
    volume = noise(4, 5, 6)
    datasets = dicom_datasets(volume)
    scan = only_scan(files_of([enhanced([datasets[index] for index in (2, 0, 3, 1)])]))
    assert np.array_equal(scan.voxels, volume)
    assert scan.image_numbers == (2, 4, 1, 3)


def test_each_echo_is_a_series_of_its_own():
    volume = noise(2, 4, 4)
    echoes = [dicom_datasets(volume // n, SeriesInstanceUID="1.2", EchoNumbers=n) for n in (1, 2)]
    scans = readings(files_of([*echoes[0], *echoes[1]]))
    assert [(scan.volumes, scan.voxels.max()) for scan in scans] == [
        (1, volume.max()),
        (1, volume.max() // 2),
    ]


def test_a_few_slices_in_each_of_several_planes_are_a_localizer():
    planes = [(1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1), (0, 1, 0, 0, 0, -1)]
    datasets = [
        dataset
        for plane, slices in zip(planes, (20, 3, 1), strict=True)
        for dataset in dicom_datasets(noise(slices, 4, 4), orientation=plane, SeriesInstanceUID="1")
    ]
    assert [(scan.plane, scan.purpose) for scan in readings(files_of(datasets))] == [
        ("axial", "diagnostic"),
        ("coronal", "localizer"),
        ("sagittal", "localizer"),
    ]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"SeriesDescription": "3-plane localizer"}, "localizer"),
        ({"SeriesDescription": "AAHead_Scout"}, "localizer"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MPR"]}, "derived"),
        ({"SeriesDescription": "T1_post_SUB"}, "derived"),
        ({"ImageType": ["DERIVED", "SECONDARY", "OTHER"]}, "diagnostic"),
        ({"SeriesDescription": "t1_mpr_sag", "ImageType": ["ORIGINAL", "PRIMARY"]}, "diagnostic"),
    ],
)
def test_localizers_and_derived_series_are_told_from_the_header(tags, expected):
    (dataset,) = dicom_datasets(noise(1, 2, 2), **tags)
    assert purpose(dataset) == expected


@pytest.mark.parametrize(
    ("tags", "years"),
    [
        ({"PatientAge": "018M"}, 1.5),
        ({"PatientAge": "000Y"}, None),
        ({"PatientAge": "000D"}, 0),
        ({"PatientAge": "000W", "PatientBirthDate": "19700601", "StudyDate": "20200601"}, 50),
        ({"PatientAge": "000Y", "PatientBirthDate": "20200601", "StudyDate": "20200601"}, 0),
        ({"PatientAge": "000Y", "PatientBirthDate": "19000101", "StudyDate": "19000101"}, None),
        ({"PatientAge": "7"}, 7),
        ({"PatientBirthDate": "2010-06-01", "SeriesDate": "2020.06.01"}, 10),
        ({"PatientBirthDate": "20100601", "StudyDate": "20200601"}, 10),
        ({"PatientBirthDate": "", "StudyDate": "20200601"}, None),
    ],
)
def test_age_comes_from_its_tag_or_from_the_dates(tags, years):
    (dataset := Dataset()).update(tags)
    assert age_years(dataset) == pytest.approx(years, abs=0.01)


@pytest.mark.parametrize(
    ("description", "sequence"),
    [
        ("AX T1 POST", None),
        ("T1 FLAIR post gad", None),
        ("Ax T1 pre", None),
        ("T1 axial", None),
        ("t2_tirm_tra_dark-fluid", "FLAIR"),
        ("ep2d_diff_3scan_trace", "DWI"),
        ("SWI axial", "other"),
        ("", None),
    ],
)
def test_the_header_names_a_sequence_only_when_it_leaves_no_doubt(description, sequence):
    dataset = Dataset()
    dataset.SeriesDescription = description
    assert stated_sequence(dataset) == sequence


@pytest.mark.parametrize(
    ("says_contrast", "names"),
    [
        (False, ["T1 tra ohne KM", "AX T1 SANS GADO", "AX T1 no gad", "T1 senza mdc", "t1_nativ"]),
        (
            False,
            ["Ax T1 pre", "T1 w/o contrast", "T1 sin contraste", "T1 PRE-GAD", "T1 non-con wo"],
        ),
        (True, ["AX T1 POST", "t1_mprage_sag +C", "T1post", "T1 tra KM", "T1c", "pre-op T1 gad"]),
        (None, ["AX T1 POST OP", "T1 post-RT", "T1 pre op", "T1 post fossa", "T1 axial"]),
        (
            None,
            ["T1 POST. FOSSA", "T1_post__fossa", "T1 (post) fossa", "T1 fosse post", "T1 post SRS"],
        ),
        (True, ["T1 post fossa post", "T1 post fossa +C", "T1 post radial"]),
    ],
)
def test_a_name_hints_at_contrast_and_never_settles_it(says_contrast, names):
    for name in names:
        (dataset := Dataset()).SeriesDescription = name
        assert (contrast_clues(dataset).by_name, stated_sequence(dataset)) == (says_contrast, None)


@pytest.mark.parametrize(
    ("name", "tags", "sequence"),
    [
        ("AX T1", {"ContrastBolusAgent": "10cc Multihance"}, "T1c"),
        ("AX T1", {"ContrastBolusVolume": 7.5}, "T1c"),
        ("AX T1", {"ContrastBolusAgent": "NONE"}, "T1"),
        ("AX T1 POST", {"ContrastBolusAgent": "***", "ContrastBolusVolume": 0}, None),
        ("AX T1 ohne KM", {"ContrastBolusAgent": "Gadovist"}, None),
        ("T2 FLAIR +C", {"ContrastBolusAgent": "Gadovist"}, "FLAIR"),
    ],
)
def test_the_contrast_tags_settle_it_unless_the_name_contradicts_them(name, tags, sequence):
    (dataset := Dataset()).update({"SeriesDescription": name} | tags)
    assert stated_sequence(dataset) == sequence


@pytest.mark.parametrize(
    ("vr", "value"),
    [("DS", "0,5\\0,75"), ("UT", "0.5\\0.75"), ("LO", "0.5, 0.75"), ("DS", " 5e-1 \\ .75")],
)
def test_numbers_are_read_with_commas_and_as_text(vr, value):
    volume = noise(3, 4, 4)
    datasets = with_raw(dicom_datasets(volume), "PixelSpacing", vr, value)
    scan = only_scan(files_of(with_raw(datasets, "RescaleSlope", "DS", "1,5")))
    assert (scan.spacing, scan.warnings) == (Spacing(0.5, 0.75, 5), ())
    assert np.array_equal(scan.voxels, 1.5 * volume)


def test_a_tag_that_holds_no_number_is_named():
    volume = noise(3, 4, 4)
    datasets = dicom_datasets(volume, InstanceNumber=1)[::-1]
    scan = only_scan(files_of(with_raw(datasets, "PixelSpacing", "DS", "n/a")))
    assert ("PixelSpacing is not valid" in scan.warnings[0], scan.spacing) == (True, Spacing())
    assert np.array_equal(scan.voxels, volume)
    (error,) = readings(files_of(with_raw(datasets[:1], "RescaleSlope", "DS", "n/a")))
    assert error.cause == "its RescaleSlope is not a number"


@pytest.mark.parametrize(
    ("tags", "keep_every", "is_whole"),
    [
        ({"SpacingBetweenSlices": 5, "SliceThickness": 4}, 1, True),
        ({"SpacingBetweenSlices": 5, "SliceThickness": 4}, 2, False),
        ({"SpacingBetweenSlices": -5, "SliceThickness": 5}, 2, False),
        ({"SpacingBetweenSlices": 5, "SliceThickness": 5}, 3, False),
        ({"SpacingBetweenSlices": 1, "SliceThickness": 4}, 1, True),
        ({"SliceThickness": 4}, 1, True),
        ({"SliceThickness": 5}, 2, False),
    ],
)
def test_slices_lost_at_even_gaps_are_noticed(tags, keep_every, is_whole):
    scan = only_scan(files_of(dicom_datasets(noise(7, 4, 4), **tags)[::keep_every]))
    assert scan.evenly_spaced == is_whole
    assert ["missing" in warning for warning in scan.warnings] == ([] if is_whole else [True])


@pytest.mark.parametrize("numbered_apart", [False, True])
def test_slices_with_a_series_uid_each_are_one_series(numbered_apart):
    volume = noise(4, 4, 4)
    datasets = dicom_datasets(volume)
    for number, dataset in enumerate(datasets):
        dataset.SeriesInstanceUID, dataset.SeriesNumber = f"2.25.{number}", number * numbered_apart
    other = dicom_datasets(noise(1, 4, 4), SeriesDescription="another")
    joined, lone = readings(files_of([*datasets, *other]))
    assert np.array_equal(joined.voxels, volume)
    assert ("SeriesInstanceUID" in joined.warnings[0], lone.warnings) == (True, ())


def test_the_first_volume_is_the_first_in_time_not_in_the_file():
    first, later = noise(3, 4, 4), noise(3, 4, 4) + 300
    whole = enhanced([*dicom_datasets(later), *dicom_datasets(first)])
    for index, groups in enumerate(whole.PerFrameFunctionalGroupsSequence):
        groups.FrameContentSequence = [Dataset()]
        groups.FrameContentSequence[0].TemporalPositionIndex = 2 - index // 3
    classic = [
        dataset
        for time, volume in ((2, later), (1, first))
        for dataset in dicom_datasets(
            volume, SeriesInstanceUID="1", TemporalPositionIdentifier=time
        )
    ]
    for datasets in ([whole], classic):
        assert np.array_equal(only_scan(files_of(datasets)).voxels, first)


@pytest.mark.parametrize(
    "syntax", [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian]
)
def test_a_uih_grid_is_cut_into_slices_though_the_sheet_has_no_position(syntax):
    volume = noise(5, 4, 4)
    sheet = np.block([[*volume[:3]], [*volume[3:], 0 * volume[0]]])
    (grid,) = dicom_datasets(sheet[None], ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"])
    grid.file_meta.TransferSyntaxUID = syntax
    del grid.ImagePositionPatient
    (error,) = readings(files_of([grid]))
    assert "UIH grid" in error.cause
    tiles = [Dataset() for _ in volume]
    for index, tile in enumerate(tiles):
        tile.ImagePositionPatient = [0, 0, 4.2 * index]
    grid.private_block(0x0065, "Image Private Header", create=True).add_new(0x51, "SQ", tiles)
    scan = only_scan(files_of([grid]))
    assert np.array_equal(scan.voxels, volume)
    assert scan.spacing.between_slices == pytest.approx(4.2)


def test_burned_in_text_on_any_slice_is_warned_of():
    datasets = dicom_datasets(noise(3, 4, 4), BurnedInAnnotation="NO")
    assert only_scan(files_of(datasets)).warnings == ()
    datasets[2].BurnedInAnnotation = "YES"
    assert "burned into" in only_scan(files_of(datasets)).warnings[0]


def test_a_backslash_in_a_description_stays_a_backslash():
    scan = only_scan(dicom_files(noise(1, 4, 4), SeriesDescription="T2\\FLAIR"))
    assert (scan.description, scan.stated_sequence) == ("T2\\FLAIR", "FLAIR")


def test_12_bit_jpeg_decodes_as_dcmtk_does(tmp_path):
    if not shutil.which("dcmcjpeg"):
        pytest.skip("DCMTK is not on PATH")
    (dataset,) = dicom_datasets(16 * noise(1, 32, 48), BitsStored=12, HighBit=11)
    plain, lossy, decoded = (tmp_path / name for name in "abc")
    dataset.save_as(plain, enforce_file_format=True)
    subprocess.check_call(["dcmcjpeg", "+ee", "+bt", plain, lossy])
    subprocess.check_call(["dcmdjpeg", lossy, decoded])
    assert pydicom.dcmread(lossy).file_meta.TransferSyntaxUID == JPEGExtended12Bit
    scans = [only_scan({"a": path.read_bytes()}) for path in (lossy, decoded)]
    assert np.array_equal(scans[0].voxels, scans[1].voxels)
