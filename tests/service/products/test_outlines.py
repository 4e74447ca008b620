"""SEG and RTSTRUCT, against the arrays that they were written from and against geometry."""

import math
from types import SimpleNamespace

import cv2
import highdicom as hd
import numpy as np
import pytest
from pydicom.sr.codedict import codes
from pydicom.uid import JPEG2000Lossless
from scipy.spatial.transform import Rotation

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Sequence
from candidscan.inference.fusion.answer import Region
from candidscan.service.products import outlines
from candidscan.service.products.outlines import Target, read_outlines
from tests.builders import files_of, noise, only_scan
from tests.products import (
    ABNORMAL,
    OEDEMA,
    TUMOUR,
    VENTRICLE,
    in_patient,
    own_code,
    seg_of,
    structure_set_of,
)
from tests.received import new_study, series_of

SHAPE, SPACING, STEP = (10, 45, 39), (0.9, 1.2), 3
VOXEL_ML = math.prod(SPACING) * STEP / 1000
TILTED_SAGITTAL = Rotation.from_rotvec([0.2, 0.1, 0.15]).apply([[0, 1, 0], [0, 0, -1]]).ravel()
PLAIN = SimpleNamespace(of=lambda *words: words[-1])
TISSUE = codes.SCT.Tissue


@pytest.fixture(scope="module")
def series():
    place = {"orientation": TILTED_SAGITTAL, "spacing": SPACING, "step": STEP}
    return series_of(new_study(SliceThickness=STEP), noise(*SHAPE), **place)


def read(dataset, series, sequence=Sequence.T1C, lesion_names=()):
    """Gives the statement and the masks as the series' own (slice, row, column)."""
    scan, first = only_scan(files_of(series)), series[0]
    target = Target("scan", scan, sequence, {first.SeriesInstanceUID}, first.FrameOfReferenceUID)
    reading = read_outlines(dataset, lesion_names, [target], PLAIN)
    masks = {region: scan.to_source_slices(mask) for region, mask in reading.masks.items()}
    return reading.statement, masks


def labels():
    drawn = np.zeros(SHAPE, np.uint8)
    drawn[1:5, 5:25, 4:20], drawn[2:4, 10:18, 6:13], drawn[7, 30:33, 30:35] = 2, 1, 1
    drawn[3:9, 28:40, 3:9] = 3
    return drawn


def centres_mm(series):
    rows, columns = np.indices(SHAPE[1:]).reshape(2, -1)
    return np.reshape([in_patient(each, rows, columns) for each in series], (-1, *SHAPE[1:], 3))


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"omit_empty_frames": False},
        {"kind": "LABELMAP", "transfer_syntax_uid": JPEG2000Lossless},
        {"kind": "FRACTIONAL"},
    ],
)
def test_each_kind_of_seg_gives_core_and_oedema_and_leaves_anatomy_out(series, options):
    pixels = drawn = labels()
    if options.get("kind") == "FRACTIONAL":
        pixels = np.stack([np.where(drawn == n, 0.8, 0.1) for n in (1, 2, 3)], axis=-1)
    said, masks = read(seg_of(series, pixels, (TUMOUR, OEDEMA, VENTRICLE), **options), series)
    core, whole = drawn == 1, np.isin(drawn, (1, 2))
    assert np.array_equal(masks[Region.CORE], core)
    assert np.array_equal(masks[Region.AROUND], whole)
    volumes = (said.volumes_ml.core, said.volumes_ml.whole)
    assert volumes == pytest.approx((core.sum() * VOXEL_ML, whole.sum() * VOXEL_ML), abs=1e-3)
    assert (said.finding, said.label, said.warnings) == (True, "tumour", ())


@pytest.mark.parametrize("stated_mm", [STEP, 0.8 * STEP], ids=["its step", "only its thickness"])
def test_single_slices_at_equal_distances_are_not_taken_for_a_coarser_grid(series, stated_mm):
    drawn = np.zeros(SHAPE, bool)
    drawn[1::3, 5:9, 5:9] = True
    seg = seg_of(series, drawn)
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness, measures.SpacingBetweenSlices = round(stated_mm, 1), None
    said, masks = read(seg, series, Sequence.FLAIR)
    assert np.array_equal(masks[Region.AROUND], drawn)
    assert (said.volumes_ml.core, said.volumes_ml.whole) == (None, round(48 * VOXEL_ML, 3))


@pytest.mark.parametrize("missing", [(), (3, 6)], ids=["whole", "slices missing"])
def test_a_ball_on_another_grid_has_its_own_volume_and_lies_where_it_is(series, missing):
    centres = centres_mm(series)
    centre, radius = centres[4, 20, 22] + 0.3, 10
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = 0.8 * np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]]), centre
    affine[:3, 3] -= affine[:3, :3] @ [20, 20, 20]
    ball = np.linalg.norm(0.8 * (np.indices((40, 40, 40)) - 20), axis=0) < radius
    volume = hd.Volume(ball.astype(np.uint8), affine, "PATIENT", series[0].FrameOfReferenceUID)
    kept = [index for index in range(len(series)) if index not in missing]
    said, masks = read(seg_of(series, volume), [series[index] for index in kept])
    assert said.volumes_ml.core == pytest.approx(4 / 3 * math.pi * radius**3 / 1000, rel=0.01)
    assert dice(masks[Region.CORE], np.linalg.norm(centres[kept] - centre, axis=-1) < radius) > 0.97
    assert said.warnings == (outlines.RESAMPLED,)


def test_a_seg_of_every_second_slice_is_as_thick_as_it_says(series):
    thick = series_of(
        new_study() | {k: series[0][k].value for k in ("SeriesInstanceUID", "FrameOfReferenceUID")},
        noise(5, *SHAPE[1:]),
        orientation=TILTED_SAGITTAL,
        spacing=SPACING,
        step=2 * STEP,
        SliceThickness=2 * STEP,
    )
    drawn = np.zeros((5, *SHAPE[1:]), bool)
    drawn[1:4, 5:15, 5:15] = True
    said, masks = read(seg_of(thick, drawn), series)
    assert said.volumes_ml.core == pytest.approx(600 * VOXEL_ML, abs=1e-3)
    assert masks[Region.CORE][2:7, 5:15, 5:15].all()


def circle(image, row, column, radius_mm):
    angles = np.linspace(0, 2 * math.pi, 90, endpoint=False)
    rows, columns = np.array([np.sin(angles), np.cos(angles)]) * radius_mm / np.c_[SPACING].T
    return in_patient(image, row + rows, column + columns)


def test_contours_with_a_hole_and_a_second_lesion_leave_margins_and_organs_out(series):
    circles = ((20.3, 14.2, 12), (20.3, 14.2, 5), (30.4, 32.1, 4))
    lesions = [circle(image, *each) for image in series[2:6] for each in circles]
    wide = [circle(image, 22, 19, 18) for image in series]
    said, masks = read(structure_set_of(series, GTV_1=lesions, PTV=wide, Brainstem=wide), series)
    expected = np.zeros(SHAPE, bool)
    rows, columns = np.indices(SHAPE[1:])
    for row, column, radius in circles:
        expected[2:6] ^= (
            np.hypot((rows - row) * SPACING[0], (columns - column) * SPACING[1]) < radius
        )
    assert dice(masks[Region.CORE], expected) > 0.995
    assert said.volumes_ml.core == pytest.approx(math.pi * (144 - 25 + 16) * 4 * STEP / 1000, 0.02)


def test_contours_that_opencv_traced_give_the_mask_back(series):
    drawn = labels() == 2
    contours = [
        in_patient(image, points[:, 0, 1], points[:, 0, 0])
        for image, section in zip(series, drawn.astype(np.uint8), strict=True)
        for points in cv2.findContours(section, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    _, masks = read(structure_set_of(series, Tumor=contours), series)
    assert np.array_equal(masks[Region.CORE], drawn)


def test_contours_across_the_slices_are_resampled(series):
    centres = centres_mm(series)
    centre, angles = centres[4, 20, 22], np.linspace(0, 2 * math.pi, 40, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    contours = [centre + math.sqrt(81 - z * z) * ring + (0, 0, z) for z in np.arange(-8.5, 9)]
    said, masks = read(structure_set_of(series, Meningioma=contours), series)
    assert said.volumes_ml.core == pytest.approx(4 / 3 * math.pi * 9**3 / 1000, rel=0.02)
    assert dice(masks[Region.CORE], np.linalg.norm(centres - centre, axis=-1) < 9) > 0.96
    assert said.label == "meningioma"


def named(name, code=TISSUE, category=TISSUE):
    return name, own_code(code) if isinstance(code, str) else code, category


@pytest.mark.parametrize(
    ("segments", "drawn", "expected"),
    [
        ([TUMOUR], [], False),
        ([named("No findings")], [], False),
        ([TUMOUR, VENTRICLE], [2], False),
        ([named("Segment_1")], [1], True),
        ([named("Glioblastom", "Brain")], [1], True),
        ([named("Pituitary", codes.SCT.Neoplasm)], [1], True),
        ([named("K7")], [1], True),
        ([named("Hemangioblastoma")], [1], True),
        ([named("Tumor without edema")], [1], True),
        ([TUMOUR, named("Tumor bed")], [2], False),
        ([named("Gd-enhancing MS lesion")], [1], "named as a tumour"),
        ([named("Perihematomal edema")], [1], "named as a tumour"),
        ([TUMOUR, named("K9")], [1, 2], True),
        ([TUMOUR, named("K9")], [2], "named as a tumour"),
        ([named("Segment 1"), named("Segment 2")], [1], "named as a tumour"),
        ([VENTRICLE], [], "named as a tumour"),
        ([VENTRICLE], [1], "named as a tumour"),
        ([named("White matter lesions", codes.SCT.Lesion, ABNORMAL)], [1], "named as a tumour"),
        ([named("Lesion 1", "Hemorrhage", ABNORMAL)], [1], "named as a tumour"),
        ([named("Processing failed", codes.SCT.Neoplasm)], [], "could not assess"),
    ],
)
def test_no_lesion_is_said_only_by_an_object_that_looked_for_one(series, segments, drawn, expected):
    seg = seg_of(series, np.where(np.isin(labels(), drawn), labels(), 0), segments)
    if isinstance(expected, bool):
        assert read(seg, series, lesion_names=["k7"])[0].finding is expected
    else:
        with pytest.raises(UnreadableError, match=expected):
            read(seg, series)


def test_a_plain_tumour_beside_necrosis_belongs_to_the_core(series):
    seg = seg_of(series, labels(), [named(each) for each in ("Necrosis", "Mass", "Hirnödem")])
    assert np.array_equal(read(seg, series)[1][Region.CORE], np.isin(labels(), (1, 2)))


def test_a_structure_set_without_contours_or_without_regions_is_no_lesion(series):
    for regions in ({"GTV": []}, {}):
        assert read(structure_set_of(series, **regions), series)[0].finding is False


def test_what_cannot_be_placed_or_thresholded_is_named(series):
    faint = seg_of(series, 0.3 * (labels() == 1), kind="FRACTIONAL")
    elsewhere = seg_of(series, labels() == 1)
    elsewhere.FrameOfReferenceUID = "1.2.3"
    far = structure_set_of(series, GTV=[circle(series[2], 20, 20, 5) + 500])
    for dataset, words in (
        (faint, "under one half"),
        (elsewhere, "another frame"),
        (far, "outside"),
    ):
        with pytest.raises(UnreadableError, match=words):
            read(dataset, series)
