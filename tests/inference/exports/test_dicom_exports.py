"""SEG and SR, read back without highdicom: by SimpleITK, by DCMTK, and tag by tag."""

import io
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from candidscan.data.readers.reading import read_one
from candidscan.inference.exports.dicom import seg_and_sr
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.wording import AUTOMATIC
from tests.builders import (
    dicom_datasets,
    enhanced,
    files_of,
    marked_result,
    noise,
    only_scan,
    with_raw,
)

FILED_BY = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientName": "Müller^Jörg",
    "PatientID": "P-1",
    "AccessionNumber": "A-2",
    "StudyDate": "20200102",
}
ORIENTATIONS = [
    (1, 0, 0, 0, 1, 0),
    (-1, 0, 0, 0, 1, 0),
    (0, 0, 1, 0, -1, 0),
    (0.8, 0.6, 0, 0, 0, -1),
]


def two_lesions():
    """Each lesion's voxels hold a value of their own: 1000 for the larger, 2000 for the other."""
    volume = noise(6, 21, 27)
    volume[1:4, 3:9, 4:12] = 1000
    volume[2, 9, 5] = 1000
    volume[4, 15:18, 20:22] = 2000
    return volume


def exported(pipeline, scan, mask):
    return seg_and_sr(study_alone(marked_result(pipeline, scan, mask)), 0)


def read(content):
    return pydicom.dcmread(io.BytesIO(content))


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_simpleitk_finds_the_segment_on_the_sources_voxels(pipeline, orientation, tmp_path):
    # Eight frames fill whole bytes. SimpleITK leaves the voxels of a last, partial byte unset.
    volume = np.concatenate([two_lesions(), noise(2, 21, 27)])
    datasets = dicom_datasets(volume, orientation=orientation, spacing=(0.7, 1.1))
    for name, content in (files := files_of(datasets)).items():
        (tmp_path / name).write_bytes(content)
    source = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    scan = only_scan(files)
    (tmp_path / "seg.dcm").write_bytes(exported(pipeline, scan, scan.voxels == 1000)[0])
    seg = sitk.ReadImage(tmp_path / "seg.dcm")
    on_source = sitk.Resample(seg, source, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(
        sitk.GetArrayFromImage(on_source) > 0, sitk.GetArrayFromImage(source) == 1000
    )


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize("orientation", ORIENTATIONS[1:3])
def test_each_frame_names_the_source_image_that_it_covers(pipeline, orientation, multi_frame):
    datasets = dicom_datasets(two_lesions(), orientation=orientation)[::-1]
    del datasets[-1], datasets[2]
    sources = [enhanced(datasets)] if multi_frame else datasets
    scan = only_scan(files_of(sources))
    seg = read(exported(pipeline, scan, scan.voxels >= 1000)[0])

    by_uid = {source.SOPInstanceUID: source for source in sources}
    for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        source = by_uid[reference.ReferencedSOPInstanceUID]
        image = datasets[reference.ReferencedFrameNumber - 1] if multi_frame else source
        segment = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert np.array_equal(frame, image.pixel_array == 1000 * segment)
        assert groups.PlanePositionSequence[0].ImagePositionPatient == image.ImagePositionPatient
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
    assert seg.pixel_array.sum() == (scan.voxels >= 1000).sum()
    listed = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert sorted(item.ReferencedSOPInstanceUID for item in listed) == sorted(by_uid)


@pytest.mark.parametrize("level", [1000, 9999], ids=["lesions", "none"])
def test_both_are_filed_with_the_study_and_say_what_they_are(pipeline, level):
    datasets = dicom_datasets(two_lesions(), **FILED_BY)
    scan = only_scan(files_of(datasets))
    seg, sr = map(read, exported(pipeline, scan, scan.voxels >= level))
    for made in (seg, sr):
        assert all(made.get(key) == datasets[0].get(key) for key in (*FILED_BY, "StudyInstanceUID"))
        assert "automatic, research only" in made.SeriesDescription
    assert seg.FrameOfReferenceUID == datasets[0].FrameOfReferenceUID
    assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {"AUTOMATIC"}
    assert (sr.ContentTemplateSequence[0].TemplateIdentifier, sr.VerificationFlag) == (
        "1500",
        "UNVERIFIED",
    )
    cited = {
        element.value for element in sr.iterall() if element.keyword == "ReferencedSOPInstanceUID"
    }
    assert cited == {each.SOPInstanceUID for each in (*datasets, seg)}


def test_dcmtk_reads_the_measurements_of_a_real_study(pipeline, tumour_zip, tmp_path):
    if not shutil.which("dsrdump"):
        pytest.skip("DCMTK is not on PATH")
    result = pipeline.analyze(read_one(tumour_zip))
    (tmp_path / "sr.dcm").write_bytes(seg_and_sr(study_alone(result), 0)[1])
    text = subprocess.check_output(["dsrdump", "+Pl", tmp_path / "sr.dcm"], text=True)
    lesion = result.analysis.lesions[0]
    for words in (
        f'"Volume")="{lesion.volume_ml}"',
        f'axis")="{lesion.longest_mm}"',
        '"Left"',
        AUTOMATIC,
    ):
        assert words in text


def test_a_mosaic_is_exported_slice_by_slice(pipeline, corpus):
    scan = read_one(corpus / "dicom/siemens-mosaic-ax.zip")
    mask = np.zeros(scan.voxels.shape, bool)
    mask[10:12, 30:34, 20:25] = True
    seg = read(exported(pipeline, scan, mask)[0])
    assert (seg.pixel_array.shape, seg.pixel_array.sum()) == ((35, 64, 64), 40)
    assert len(seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence) == 1


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "Test^Phantom=試験^模型"),
        (["ISO 2022 IR 13", "ISO 2022 IR 87"], "ﾃｽﾄ^ﾓｹｲ=試験^模型"),
        (["", "ISO 2022 IR 149"], "Test^Phantom=시험^모형"),
        ("GB18030", "Test^Phantom=测试^模型"),
        ("ISO_IR 144", "Тест^Фантом"),
        ("ISO_IR 100", "Müller"),
    ],
)
def test_a_name_in_any_character_set_is_kept(pipeline, character_set, name):
    tags = {"PatientName": name, "StudyDescription": name.rpartition("^")[2]}
    datasets = dicom_datasets(two_lesions()[:2], SpecificCharacterSet=character_set, **tags)
    scan = only_scan(files_of(datasets))
    for made in map(read, exported(pipeline, scan, scan.voxels == 1000)):
        assert {keyword: str(made.get(keyword)) for keyword in tags} == tags


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("keyword", "vr", "stated", "written"),
    [
        ("PatientBirthDate", "DA", "00000000", ""),
        ("PatientBirthDate", "DA", "1950.03.04", "19500304"),
        ("StudyDate", "DA", "2020-01-02", "20200102"),
        ("StudyDate", "DA", "***", ""),
        ("StudyTime", "TM", "08:53:21", "085321"),
        ("StudyTime", "TM", "085321.1234567", "085321.123456"),
        ("StudyTime", "TM", "999999", ""),
        ("PatientSex", "CS", "female", "F"),
        ("AccessionNumber", "SH", "A" * 20, "A" * 20),
        ("PatientID", "LO", "12\\34", ["12", "34"]),
        ("StudyInstanceUID", "UI", "1.02.abc", "1.02.abc"),
    ],
)
def test_an_odd_tag_is_made_valid_or_kept(pipeline, keyword, vr, stated, written):
    scan = only_scan(files_of(with_raw(dicom_datasets(two_lesions()[:2]), keyword, vr, stated)))
    made = map(read, exported(pipeline, scan, scan.voxels == 1000))
    assert [each.get(keyword) for each in made] == [written] * 2


def test_slices_with_a_series_uid_each_are_cited_under_their_own(pipeline):
    datasets = dicom_datasets(two_lesions()[:3])
    for number, dataset in enumerate(datasets):
        dataset.SeriesInstanceUID = f"2.25.{number}"
    scan = only_scan(files_of(datasets))
    seg = read(exported(pipeline, scan, scan.voxels == 1000)[0])
    assert {
        series.SeriesInstanceUID: series.ReferencedInstanceSequence[0].ReferencedSOPInstanceUID
        for series in seg.ReferencedSeriesSequence
    } == {dataset.SeriesInstanceUID: dataset.SOPInstanceUID for dataset in datasets}
