"""SimpleITK stands in for 3D Slicer and ITK-SNAP, which read and write their files through ITK."""

import gzip

import highdicom
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid
from scipy.spatial.transform import Rotation

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.masks import mask_png
from candidscan.data.readers.outline_files import (
    CUT_OFF,
    RESAMPLED,
    nifti_for_editing,
    read_outline_file,
)
from tests.builders import dicom_bytes, dicom_datasets, files_of, only_scan, picture_bytes

SHAPE, BRIGHT = (8, 20, 26), 200
TILTED = Rotation.from_euler("xyz", (17, -11, 25), degrees=True).as_matrix()[:2].ravel()
VOLUME = np.full(SHAPE, 50, np.uint16)
VOLUME[2:5, 4:9, 5:14] = VOLUME[4:6, 9:13, 5:8] = BRIGHT


def series(orientation=(1, 0, 0, 0, 1, 0), **tags):
    return dicom_datasets(VOLUME, orientation=orientation, spacing=(0.8, 1.1), step=3, **tags)


def sheared():
    datasets = series()
    for index, dataset in enumerate(datasets):
        dataset.ImagePositionPatient[1] += 0.7 * index
    return files_of(datasets)


def nifti(affine):
    return {"scan.nii": nibabel.Nifti1Image(VOLUME.T, affine).to_bytes()}


SCANS = {
    "oblique": lambda: files_of(series(TILTED)),
    "flipped": lambda: files_of(series((-1, 0, 0, 0, 1, 0))),
    "sagittal": lambda: files_of(series((0, 1, 0, 0, 0, -1))),
    "sheared": sheared,
    "a slice missing": lambda: files_of([d for n, d in enumerate(series()) if n != 3]),
    "one slice": lambda: files_of(series(TILTED)[4:5]),
    "left-handed": lambda: nifti(np.diag([-1.1, 0.8, 3, 1])),
    "unoriented": lambda: nifti(None),
    "picture": lambda: {"a.png": picture_bytes(VOLUME[4].astype(np.uint8))},
}


@pytest.fixture
def through_itk(tmp_path):
    def opened(scan, displayed):
        (tmp_path / "out.nii.gz").write_bytes(nifti_for_editing(scan, displayed))
        return sitk.ReadImage(tmp_path / "out.nii.gz")

    def saved(image, name):
        sitk.WriteImage(image, tmp_path / name, useCompression=True)
        return InputFile.from_path(tmp_path / name)

    return opened, saved


def cropped(image):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    box = shapes.GetBoundingBox(1)
    return sitk.RegionOfInterest(image, box[3:], box[:3])


@pytest.mark.parametrize("kind", SCANS)
def test_what_itk_outlines_on_the_download_comes_back_voxel_for_voxel(through_itk, kind):
    (opened, saved), scan = through_itk, only_scan(SCANS[kind]())
    lesion = scan.voxels == BRIGHT
    image, outline = opened(scan, scan.voxels), opened(scan, lesion.astype(np.uint8))
    drawn = image == BRIGHT
    assert not sitk.GetArrayFromImage(drawn != outline).any()  # ITK refuses two different grids
    turned = sitk.DICOMOrient(cropped(drawn), "IRA")
    for each, name in ((drawn, "a.nii.gz"), (cropped(drawn), "b.seg.nrrd"), (turned, "c.nii")):
        placed = read_outline_file(saved(each, name), scan)
        assert (np.array_equal(placed.mask, lesion), placed.notes) == (True, ()), name


def test_the_download_lies_where_itk_reads_the_dicom_series(through_itk, tmp_path):
    files = files_of(series(TILTED))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    scan, original = only_scan(files), sitk.ReadImage([tmp_path / name for name in files])
    on_original = sitk.Resample(through_itk[0](scan, scan.voxels), original)
    assert sitk.GetArrayFromImage(on_original) == pytest.approx(VOLUME, abs=0.1)


@pytest.mark.parametrize("kind", ["oblique", "sagittal", "left-handed"])
def test_an_outline_on_another_grid_is_resampled_as_itk_does_it(through_itk, kind):
    (opened, saved), scan = through_itk, only_scan(SCANS[kind]())
    drawn = opened(scan, scan.voxels) == BRIGHT
    fine, corner = sitk.Image([90] * 3, sitk.sitkUInt8), np.array(drawn.GetOrigin())
    fine.SetSpacing([0.71] * 3)
    fine.SetOrigin(corner - 31.13)
    fine = sitk.Resample(drawn, fine, interpolator=sitk.sitkNearestNeighbor)
    expected = sitk.Resample(fine, drawn, interpolator=sitk.sitkNearestNeighbor)
    placed = read_outline_file(saved(fine, "fine.nrrd"), scan)
    assert placed.notes == (RESAMPLED,)
    assert placed.mask.sum() > 100
    assert np.array_equal(scan.to_source(placed.mask).T, sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize(("space", "signs"), [("LPS", 1), ("right-anterior-superior", (-1, -1, 1))])
def test_the_layers_of_a_slicer_segmentation_are_joined(through_itk, tmp_path, space, signs):
    scan = only_scan(SCANS["oblique"]())
    drawn = cropped(through_itk[0](scan, scan.voxels) == BRIGHT)
    layers = np.stack([sitk.GetArrayFromImage(drawn).T] * 2)
    layers[0, :2], layers[1, 5:] = 0, 0
    steps = np.reshape(drawn.GetDirection(), (3, 3)).T * np.array(drawn.GetSpacing())[:, None]
    header = {
        "space": space,
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([[np.nan] * 3, steps * signs]),
        "space origin": np.multiply(drawn.GetOrigin(), signs),
        "Segment0_Layer": "0",
    }
    nrrd.write(str(path := tmp_path / "two.seg.nrrd"), layers, header)
    assert sitk.ReadImage(path).GetOrigin() == pytest.approx(drawn.GetOrigin())
    placed = read_outline_file(InputFile.from_path(path), scan)
    assert np.array_equal(placed.mask, scan.voxels == BRIGHT)
    assert placed.notes == ("The file's 2 labels were joined into one outline.",)


def test_segments_that_fill_their_cropped_extent_need_no_background(through_itk):
    (opened, saved), scan = through_itk, only_scan(SCANS["oblique"]())
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[3, 4:9, 5:14], labels[3, 6, 7:9] = 1, 2
    placed = read_outline_file(saved(cropped(opened(scan, labels)), "a.seg.nrrd"), scan)
    assert np.array_equal(placed.mask, labels > 0)


def seg_file(datasets, mask):
    for dataset in datasets:
        dataset.SliceThickness = 3
        for name in ("ID", "Name", "BirthDate", "Sex"):
            setattr(dataset, f"Patient{name}", "")
        dataset.AccessionNumber = dataset.StudyID = dataset.StudyDate = dataset.StudyTime = ""
    tumour = codes.SCT.Neoplasm
    segment = highdicom.seg.SegmentDescription(1, "lesion", tumour, tumour, "MANUAL")
    seg = highdicom.seg.Segmentation(
        *(datasets, mask, "BINARY", [segment], generate_uid(), 1, generate_uid(), 1),
        *("maker", "model", "1", "1"),
    )
    return InputFile.from_bytes("seg", dicom_bytes(seg))


@pytest.mark.parametrize("kind", ["oblique", "a slice missing"])
def test_a_dicom_seg_comes_back_voxel_for_voxel(kind):
    datasets = series(TILTED) if kind == "oblique" else series()
    scan = only_scan(SCANS[kind]())
    placed = read_outline_file(seg_file(datasets, VOLUME == BRIGHT), scan)
    assert np.array_equal(placed.mask, scan.voxels == BRIGHT)


def test_a_dicom_seg_on_another_grid_is_resampled_or_refused():
    scan, finer = only_scan(files_of(series())), VOLUME.repeat(3, axis=1)
    datasets = dicom_datasets(finer, spacing=(0.8 / 3, 1.1), step=3)
    placed = read_outline_file(seg_file(datasets, finer == BRIGHT), scan)
    assert np.array_equal(placed.mask, scan.voxels == BRIGHT)
    assert placed.notes == (RESAMPLED,)
    for dataset in datasets:
        dataset.ImagePositionPatient[0] += 300
    with pytest.raises(UnreadableError, match=r"^seg: it lies on another grid, with 100%"):
        read_outline_file(seg_file(datasets, finer == BRIGHT), scan)


def test_a_png_outlines_a_picture_but_no_volume():
    scan = only_scan(SCANS["oblique"]())
    picture = only_scan(SCANS["picture"]())
    file = InputFile.from_bytes("mask.png", mask_png(picture.voxels == BRIGHT))
    assert np.array_equal(read_outline_file(file, picture).mask, picture.voxels == BRIGHT)
    with pytest.raises(UnreadableError, match=r"it is 26 × 20 × 1, the scan is 26 × 20 × 8"):
        read_outline_file(file, scan)


def test_what_is_no_outline_of_this_scan_is_refused_by_name(through_itk):
    (opened, saved), scan = through_itk, only_scan(SCANS["flipped"]())
    drawn = opened(scan, scan.voxels) == BRIGHT
    elsewhere, spilling = sitk.Image(drawn), sitk.ConstantPad(drawn, [1] * 3, [0] * 3)
    elsewhere.SetOrigin((300, 0, 0))
    spilling[0, 0, 0] = 1
    assert read_outline_file(saved(spilling, "a.nrrd"), scan).notes == (CUT_OFF,)

    whole = saved(drawn, "a.nrrd").open().read()
    head = b"NRRD0004\ntype: uchar\ndimension: 3\nencoding: gzip\n"
    greys = np.arange(scan.voxels.size, dtype=np.int16).reshape(scan.voxels.shape)
    refused = {
        "100% of its outline beyond this scan": saved(elsewhere, "b.nii").open().read(),
        "it marks nothing": head + b"sizes: 1 1 1\n\n" + gzip.compress(bytes(10**6)),
        "the whole scan": nifti_for_editing(scan, np.ones(scan.voxels.shape, np.uint8)),
        "not labels": nifti_for_editing(scan, greys),
        "cut short": whole[:-30],
        "in another file": head + b"sizes: 1 1 1\ndata file: voxels.raw\n\n",
        "64,000,000 voxels": head + b"sizes: 999 999 999\n\n",
        "no SEG": dicom_bytes(series()[0]),
        "no NIfTI, NRRD": b"some words",
    }
    for cause, content in refused.items():
        with pytest.raises(UnreadableError, match=f"^mine: .*{cause}"):
            read_outline_file(InputFile.from_bytes("mine", content), scan)
