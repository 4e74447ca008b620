import json
import zipfile

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
from pycocotools import mask as coco_masks
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import RTStructureSetStorage, generate_uid

from candidscan.data.readers.masks import read_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import read_manifest
from tests.builders import dicom_bytes, dicom_datasets, noise
from tests.command_line import run
from tests.tables import save, square

LABELS = np.zeros((8, 9, 4), np.uint8)
LABELS[1:5, 2:6, 1], LABELS[6, 7, 2], LABELS[0, 0, 3] = 1, 2, 3


def imported(kind, source, folder, *options):
    result = run(
        "import", kind, source, "--out", manifest := folder / "made/manifest.csv", *options
    )
    cases = read_manifest(manifest) if manifest.exists() else []
    return result, {case.case_id: case for case in cases}


def mask_of(case, column="mask"):
    return read_mask(case.files[column], read_one(case.image))


def lay_out(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | dict):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        elif ".nii" in name:
            nibabel.save(nibabel.Nifti1Image(content, np.eye(4)), path)
        else:
            save(path, content)
    return root


def test_nnunet_takes_the_chosen_channel_and_structure_and_names_the_rest(tmp_path):
    description = {
        "channel_names": {"0": "T1", "1": "FLAIR"},
        "labels": {"background": 0, "organ": [1, 2], "Tumour": 2, "ignore": 3},
        "file_ending": ".nii.gz",
    }
    images = {f"imagesTr/{name}_000{n}.nii.gz": LABELS for name in ("p1_a", "p2_a") for n in (0, 1)}
    labels = {"labelsTr/p1_a.nii.gz": LABELS, "labelsTr/stray.nii.gz": LABELS}
    root = lay_out(tmp_path / "set", {"dataset.json": description, **images, **labels})
    assert (
        "it outlines 'organ', 'Tumour'; choose with --keep"
        in imported("nnunet", root, tmp_path)[0].stderr
    )
    result, cases = imported(
        "nnunet", root, tmp_path, "--channel=1", "--keep=tumour", r"--patient=p\d"
    )
    first = cases["p1_a"]
    assert (first.image.name, first.patient_id, first.text("sequence")) == (
        "p1_a_0001.nii.gz",
        "p1",
        "FLAIR",
    )
    assert (mask_of(first).sum(), mask_of(first, "uncertain").sum()) == (1, 1)
    assert result.exit_code == 1
    assert "p2_a has no outline" in result.stderr
    assert "stray.nii.gz: no image belongs to it" in result.stderr


def test_decathlon_takes_one_channel_of_a_4d_file_and_names_a_wrong_grid(tmp_path):
    stacked = np.stack([LABELS, LABELS + 7], axis=-1)
    files = {
        "dataset.json": {"modality": {"0": "T2", "1": "ADC"}, "labels": {"0": "bg", "1": "cancer"}},
        **{f"images{each}.nii.gz": stacked for each in ("Tr/a_1", "Tr/a_2", "Ts/a_3")},
        "imagesTr/._a_1.nii.gz": "",
        "labelsTr/a_1.nii.gz": LABELS,
        "labelsTr/a_2.nii.gz": LABELS[1:],
    }
    result, cases = imported("decathlon", lay_out(tmp_path / "set", files), tmp_path, "--channel=1")
    assert [case.text("split") for case in cases.values()] == ["train", "train", "test"]
    assert read_one(cases["a_1"].image).voxels.min() == 7
    assert "a_2.nii.gz: the mask is not on its image's grid" in result.stderr


def test_bids_inherits_sidecars_and_finds_each_images_mask(tmp_path):
    files = {
        "participants.tsv": "participant_id\tage\tsex\nsub-01\t61\tF\nsub-02\tn/a\tM\n",
        "T1w.json": {"Manufacturer": "Philips", "MagneticFieldStrength": 1.5},
        "sub-01/ses-a/anat/sub-01_ses-a_ce-gad_T1w.json": {"MagneticFieldStrength": 3},
        "sub-01/ses-a/anat/sub-01_ses-a_ce-gad_T1w.nii.gz": LABELS,
        "sub-01/ses-a/anat/sub-01_ses-a_FLAIR.nii.gz": LABELS,
        "sub-02/anat/sub-02_T1w.nii": LABELS,
        "derivatives/x/sub-01/ses-a/anat/sub-01_ses-a_space-FLAIR_label-lesion_mask.nii.gz": LABELS,
        "derivatives/x/sub-02/anat/sub-02_desc-brain_mask.nii.gz": LABELS,
    }
    result, cases = imported("bids", lay_out(tmp_path / "set", files), tmp_path)
    columns = ("patient_id", "sequence", "age", "vendor", "field_strength")
    assert result.exit_code == 0
    assert [[*map(case.text, columns), bool(case.mask)] for case in cases.values()] == [
        ["sub-01", "FLAIR", "61", "", "", True],
        ["sub-01", "T1c", "61", "Philips", "3", False],
        ["sub-02", "T1", "", "Philips", "1.5", False],
    ]


def test_class_folders_give_labels_and_splits(tmp_path):
    names = ("Testing/no_tumor/1.JPG", "Training/Glioma Tumor/1.png", "loose.png")
    root = lay_out(tmp_path / "set", dict.fromkeys(names, noise(9, 9)))
    result, cases = imported("folders", root, tmp_path)
    stated = [(case.label, case.text("split")) for case in cases.values()]
    assert stated == [("none", "test"), ("glioma", "train")]
    assert "loose.png: it is in no class folder" in result.stderr
    assert "2 cases have no patient_id" in result.stderr


def test_yolo_boxes_and_polygons_land_on_their_pixels(tmp_path):
    files = {
        "data.yaml": "names: [glioma, meningioma]",
        **{f"images/val/{name}.png": noise(32, 40) for name in ("bad", "box", "clear", "polygon")},
        "labels/val/box.txt": "1 0.25 0.5 0.1 0.25\n\n",
        "labels/val/polygon.txt": "0 0.1 0.25 0.3 0.25 0.3 0.5 0.1 0.5",
        "labels/val/bad.txt": "0 10 16 4 8",
    }
    result, cases = imported("yolo", lay_out(tmp_path / "set", files), tmp_path)
    box, clear, polygon = cases.values()
    assert json.loads(box.text("lesions")) == [{"bbox": [8, 12, 4, 8], "label": "meningioma"}]
    assert (box.mask, clear.label, clear.text("split")) == (None, "none", "validation")
    assert (mask_of(polygon)[0] == square(8, 4, 8)).all()
    assert "bad.txt: it is not laid out as YOLO labels" in result.stderr


def test_coco_run_lengths_become_masks_and_crowds_uncertain(tmp_path):
    def annotation(mask, **fields):
        encoded = coco_masks.encode(np.asfortranarray(mask, np.uint8))
        encoded["counts"] = encoded["counts"].decode()
        shape = {"segmentation": encoded, "bbox": coco_masks.toBbox(encoded).tolist()}
        return {"image_id": 0, "category_id": 5, **shape, **fields}

    labels = {
        "categories": [{"id": 5, "name": "Tumor"}],
        "images": [
            {"id": n, "file_name": f"{n}.png", "height": 32, "width": 40 + n} for n in (0, 1)
        ],
        "annotations": [annotation(square(3, 9, 5)), annotation(square(20, 2, 4), iscrowd=1)],
    }
    lay_out(tmp_path, {"labels.json": labels, "0.png": noise(32, 40), "1.png": noise(32, 40)})
    result, cases = imported("coco", tmp_path / "labels.json", tmp_path)
    (case,) = cases.values()
    assert (mask_of(case)[0] == square(3, 9, 5)).all()
    assert (mask_of(case, "uncertain")[0] == square(20, 2, 4)).all()
    assert json.loads(case.text("lesions")) == [{"bbox": [9, 3, 5, 5], "label": "tumour"}]
    assert "1.png: its labels are for another size" in result.stderr


def test_nnunet_keeps_a_label_that_is_stored_with_a_slope(tmp_path):
    names = {"background": 0, "core": 1, "oedema": 2, "enhancing": 7}
    description = {"channel_names": {"0": "FLAIR"}, "labels": names}
    files = {"imagesTr/c_0000.nii.gz": LABELS, "labelsTr/c.nii.gz": LABELS}
    root = lay_out(tmp_path / "set", {"dataset.json": description, **files})
    scaled = nibabel.Nifti1Image(np.where(LABELS == 3, 7.0, LABELS), np.eye(4), dtype=np.uint8)
    nibabel.save(scaled, root / "labelsTr/c.nii.gz")
    assert mask_of(imported("nnunet", root, tmp_path, "--keep=core")[1]["c"]).sum() == 16


def test_bids_takes_neither_anatomy_as_a_lesion_nor_a_phase_image_as_a_scan(tmp_path):
    anatomy = ("dseg", "label-GM_mask", "desc-aseg_dseg", "space-MNI152_label-lesion_mask")
    files = {
        "sub-1/anat/sub-1_ce-none_part-mag_T1w.nii": LABELS,
        "sub-1/anat/sub-1_ce-none_part-phase_T1w.nii": LABELS,
        **{f"derivatives/prep/sub-1/anat/sub-1_{name}.nii": LABELS for name in anatomy},
        "sub-2/anat/sub-2_T1w.nii": LABELS,
        "derivatives/mixed/sub-2/anat/sub-2_dseg.nii": LABELS,
        "derivatives/mixed/dseg.tsv": "index\tname\n1\tWhite matter\n2\tTumour\n3\tCSF",
    }
    result, cases = imported("bids", root := lay_out(tmp_path / "set", files), tmp_path)
    assert [(name, case.text("sequence"), case.mask) for name, case in cases.items()] == [
        ("sub-1_ce-none_part-mag_T1w", "T1", None),
        ("sub-2_T1w", "T1", None),
    ]
    assert "4 masks may not outline a lesion" in result.stderr
    assert "it outlines 'White matter', 'Tumour', 'CSF'; choose with --keep" in result.stderr
    result, cases = imported("bids", root, tmp_path, "--keep=tumour")
    assert (result.exit_code, mask_of(cases["sub-2_T1w"]).sum()) == (0, 1)


def test_masks_among_class_folders_are_no_cases(tmp_path):
    names = ("train/images/benign/1.png", "train/images/benign/1_mask.png", "train/masks/1.png")
    root = lay_out(tmp_path / "set", dict.fromkeys(names, noise(9, 9)))
    assert [case.label for case in imported("folders", root, tmp_path)[1].values()] == ["benign"]


@pytest.mark.parametrize(
    "description",
    [
        {
            "args.yaml": "epochs: 3",
            "data.yaml": "train: ../a/images\nval: [b.txt]\nnames: {0: no, 1: glioma}",
            "b.txt": "./b/images/2.png",
        },
        {
            "obj.data": "train = data/a.txt\nvalid = data/b.txt\nnames = data/obj.names",
            "obj.names": "normal\nglioma\n\n",
            "a.txt": "data/a/images/1.png",
            "b.txt": "C:\\work\\b\\images\\2.png",
        },
    ],
    ids=["Ultralytics", "Darknet"],
)
def test_yolo_takes_splits_and_names_from_the_description(description, tmp_path):
    files = {
        **dict.fromkeys(("a/images/1.png", "b/images/2.png"), noise(32, 40)),
        "a/labels/1.txt": "0 0.5 0.5 0.2 0.2",
        "b/images/2.txt": "1 0.5 0.5 0.2 0.2",
    }
    result, cases = imported("yolo", lay_out(tmp_path / "set", files | description), tmp_path)
    stated = [(case.text("split"), case.label) for case in cases.values()]
    assert (result.exit_code, stated) == (0, [("train", "none"), ("validation", "glioma")])


def test_yolo_without_any_labels_is_refused_and_not_read_as_healthy(tmp_path):
    files = {"images/1.png": noise(9, 9), "boxes/1.txt": "0 0.5 0.5 0.2 0.2"}
    result, cases = imported("yolo", lay_out(tmp_path / "set", files), tmp_path)
    assert (cases, "no image has a label file" in result.stderr) == ({}, True)


def test_coco_reads_an_empty_polygon_as_a_box_and_names_a_box_in_shares(tmp_path):
    shapes = [
        {"segmentation": [[]], "bbox": [9, 3, 5, 5]},
        {"segmentation": [[], [9, 3, 14, 3, 14, 8, 9, 8]], "bbox": []},
        {"bbox": [0.2, 0.1, 0.1, 0.2]},
    ]
    labels = {
        "categories": [{"id": 1, "name": "glioma"}],
        "images": [{"id": n, "file_name": f"{n}.png", "height": 32, "width": 40} for n in range(3)],
        "annotations": [{"image_id": str(n), "category_id": 1, **s} for n, s in enumerate(shapes)],
    }
    lay_out(tmp_path, {"labels.json": labels, **{f"{n}.png": noise(32, 40) for n in range(3)}})
    result, cases = imported("coco", tmp_path / "labels.json", tmp_path)
    box, polygon = cases.values()
    assert json.loads(box.text("lesions"))[0]["bbox"] == [9, 3, 5, 5]
    assert (box.mask, polygon.text("lesions")) == (None, box.text("lesions"))
    assert (mask_of(polygon)[0] == square(3, 9, 5)).all()
    assert "COCO labels for 2.png" in result.stderr


def save_with_seg(folder, kind="BINARY", *, stated_step=5, value=None, **tags):
    """A series that is 1000 where its SEG marks a lesion, on three slices with a gap."""
    volume = noise(5, 16, 24)
    volume[[0, 1, 4], 3:7, 10:15] = 1000
    blank = dict.fromkeys(
        ("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"), ""
    )
    tags = (
        blank
        | {"PatientID": "1", "PatientName": "", "AccessionNumber": "", "SliceThickness": 4}
        | tags
    )
    slices = dicom_datasets(volume, orientation=(0.8, 0.6, 0, 0, 0, -1), spacing=(0.5, 2), **tags)
    lesion = hd.seg.SegmentDescription(1, "lesion", codes.SCT.Tissue, codes.SCT.Lesion, "MANUAL")
    marked = volume == 1000 if value is None else (volume == 1000) * np.float32(value / 255)
    seg = hd.seg.Segmentation(slices, marked, kind, [lesion], hd.UID(), 5, hd.UID(), 1, *"xx11")
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[
        0
    ].SpacingBetweenSlices = stated_step
    folder.mkdir(parents=True)
    for number, dataset in enumerate([*slices, seg]):
        (folder / str(number)).write_bytes(dicom_bytes(dataset))
    return folder


@pytest.mark.parametrize(("kind", "step"), [("LABELMAP", 5), ("BINARY", 4), ("FRACTIONAL", 1)])
def test_each_kind_of_seg_lands_by_its_positions_whatever_step_it_states(kind, step, tmp_path):
    root = save_with_seg(tmp_path / "export", kind, stated_step=step)
    (case,) = imported("dicom", root, tmp_path)[1].values()
    assert (mask_of(case) == (read_one(case.image).voxels == 1000)).all()


def test_a_fractional_seg_of_ones_is_a_mask_and_a_faint_one_is_named(tmp_path):
    for value in (1, 100):
        save_with_seg(tmp_path / "export" / f"of-{value}", "FRACTIONAL", value=value)
    result, cases = imported("dicom", tmp_path / "export", tmp_path)
    assert [mask_of(case).sum() for case in cases.values()] == [60]
    assert (result.exit_code, "reaches only 100 of 255" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("first", "second", "patients"),
    [
        (("7", "Müller^Jo", "19700101"), ("7", "MUELLER^JOANNA", ""), 1),
        (("7", "Roe^Jo", ""), ("8", "Roe^Jo", ""), 2),
        (("7", "Roe^Jo", "19700101"), ("7", "Doe^Al", "19810101"), 2),
        (("ANONYMOUS", "Case^1", ""), ("ANONYMOUS", "Case^2", ""), 2),
    ],
)
def test_the_patient_id_decides_who_is_one_patient(first, second, patients, tmp_path):
    for name, person in (("a", first), ("b", second)):
        tags = dict(zip(("PatientID", "PatientName", "PatientBirthDate"), person, strict=True))
        save_with_seg(tmp_path / "export" / name, **tags)
    cases = imported("dicom", tmp_path / "export", tmp_path)[1].values()
    assert (len(cases), len({case.text("patient_id") for case in cases})) == (2, patients)


def item(**tags):
    (dataset := Dataset()).update(tags)
    return dataset


@pytest.mark.parametrize("orientation", [(1, 0, 0, 0, 1, 0), (0.8, 0.6, 0, 0, 0, -1)])
def test_an_rtstruct_with_a_hole_lands_on_its_voxels_without_the_name(orientation, tmp_path):
    volume = noise(3, 32, 40)
    volume[1][square(4, 6, 10) & ~square(7, 9, 3)] = 1000
    slices = dicom_datasets(volume, orientation=orientation, spacing=(0.5, 2), PatientName="Roe^Jo")

    def ring(top, left, side):
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * side + (left - 0.5, top - 0.5)
        points = (corners * (2, 0.5)) @ np.reshape(orientation, (2, 3)) + slices[
            1
        ].ImagePositionPatient
        return item(
            ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().round(4).tolist()
        )

    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=slices[0].SeriesInstanceUID)])
    structures = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[series])],
        StructureSetROISequence=[
            item(ROINumber=1, ROIName="BODY"),
            item(ROINumber=7, ROIName="GTV"),
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=1, ContourSequence=[ring(0, 0, 30)]),
            item(ReferencedROINumber=7, ContourSequence=[ring(4, 6, 10), ring(7, 9, 3)]),
        ],
    )
    structures.file_meta = pydicom.FileMetaDataset()
    structures.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    (root := tmp_path / "export").mkdir()
    for number, dataset in enumerate([*slices, structures]):
        (root / str(number)).write_bytes(dicom_bytes(dataset))
    (case,) = imported("dicom", root, tmp_path, "--keep=gtv")[1].values()
    assert (mask_of(case) == (read_one(case.image).voxels == 1000)).all()
    assert "roe" not in (tmp_path / "made/manifest.csv").read_text().lower()


def test_a_real_seg_lands_where_its_frames_say(corpus, tmp_path):
    source = corpus / "dicom/seg-liver-with-ct.zip"
    (case,) = imported("dicom", source, tmp_path, "--keep=all")[1].values()
    with zipfile.ZipFile(source) as archive:
        datasets = [pydicom.dcmread(archive.open(name)) for name in archive.namelist()]
    (seg,) = (each for each in datasets if each.Modality == "SEG")
    images = {each.SOPInstanceUID: each for each in datasets}
    inside = []
    for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        uid = groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        inside += pydicom.pixels.apply_rescale(images[uid].pixel_array, images[uid])[
            frame > 0
        ].tolist()
    assert sorted(read_one(case.image).voxels[mask_of(case)].tolist()) == sorted(inside) != []


def test_a_real_rtstruct_outlines_the_cord_and_its_missing_slices_are_named(corpus, tmp_path):
    source = corpus / "dicom/rtstruct-lung-with-ct-slice.zip"
    result, cases = imported("dicom", source, tmp_path, "--keep=SpinalCord")
    (case,) = cases.values()
    hounsfield = read_one(case.image).voxels[mask_of(case)]
    assert 100 < len(hounsfield) < 600
    assert -50 < np.median(hounsfield) < 80
    assert "lies on slices that are not here" in result.stderr
