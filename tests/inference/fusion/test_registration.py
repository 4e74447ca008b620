from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from candidscan.data.geometry import Grid
from candidscan.data.readers.reading import read_one
from candidscan.data.vocabulary import Plane
from candidscan.inference.follow.identity import look_different
from candidscan.inference.fusion.location import Locator
from candidscan.inference.registration.rigid import register
from candidscan.inference.registration.volume import moved_mask, resampled
from tests.builders import noise, plain_scan
from tests.studies import AXIAL, LEFT_FRONTAL, RIGHT_PARIETAL, ball, head_scan, motion

FAR = motion([9, -6, 10.4], [12, -14, 7.7])  # 15 degrees and 20 mm


def error_mm(found, true):
    places = [LEFT_FRONTAL, RIGHT_PARIETAL]
    return np.abs(apply_affine(found.fixed_to_moving_mm, places) - apply_affine(true, places)).max()


def test_a_turned_and_shifted_head_of_another_contrast_is_found_the_same_way_each_time():
    fixed, moving = head_scan(), head_scan(FAR, inverted=True)
    found = register(fixed, moving)
    assert found.is_good
    assert error_mm(found, FAR) < 1.5
    assert np.array_equal(found.fixed_to_moving_mm, register(fixed, moving).fixed_to_moving_mm)
    own, brought = (
        ball(fixed, LEFT_FRONTAL, 20),
        found.onto_fixed(ball(moving, LEFT_FRONTAL, 20, FAR)),
    )
    assert 2 * (own & brought).sum() / (own.sum() + brought.sum()) > 0.9


def test_headers_with_unrelated_origins_do_not_matter():
    fixed, elsewhere = head_scan(), motion([0, 0, 0], [300, -150, 400])
    moving = replace(fixed, grid=Grid(elsewhere @ AXIAL, fixed.voxels.shape, Plane.AXIAL))
    assert error_mm(register(fixed, moving), elsewhere) < 0.5


def test_series_that_already_line_up_are_left_where_they_are():
    found = register(head_scan(), head_scan(inverted=True))
    assert (found.is_good, found.moved_mm) == (True, 0)


def test_what_is_not_the_same_head_is_a_poor_fit_and_no_error():
    head = head_scan()
    for voxels in (head.voxels[::-1, ::-1], noise(*head.voxels.shape), head.voxels * 0):
        assert not register(head, replace(head, voxels=voxels.astype("f4"))).is_good
    assert "where it lies" in register(head, plain_scan(head.voxels)).problem
    assert "too few slices" in register(head, head_scan(slices=2)).problem


@pytest.mark.parametrize("seed", range(3))
def test_resampling_agrees_with_scipy(seed):
    rng, values = np.random.default_rng(seed), np.pad(noise(8, 12, 10), 3).astype("f4")
    matrix, shape = motion(rng.normal(0, 15, 3), rng.normal(0, 2, 3)), (12, 15, 17)
    wanted = ndimage.affine_transform(values, matrix, output_shape=shape, order=1)
    np.testing.assert_allclose(resampled(values, matrix, shape), wanted, atol=0.01)
    mask = ndimage.affine_transform((values > 99).astype("f4"), matrix, output_shape=shape, order=1)
    assert np.array_equal(moved_mask(values > 99, matrix, shape), mask >= 0.5)


@pytest.mark.parametrize("template", ["head", "brain"])
def test_known_places_are_named_in_a_moved_head(template):
    scan = head_scan(FAR, template=template)
    locator = Locator.of(scan)
    for centre_mm, name in {
        LEFT_FRONTAL: "left frontal lobe",
        RIGHT_PARIETAL: "right parietal lobe",
        (54, -16, -16): "right temporal lobe",
        (-16, -90, 4): "left occipital lobe",
        (-28, -62, -36): "left cerebellum",
        (0, 44, 20): "frontal lobe, across the midline",
        (0, 2, -28): "sellar region",
    }.items():
        assert str(locator.locate(np.argwhere(ball(scan, centre_mm, 8, FAR)))) == name
    assert locator.locate(np.argwhere(ball(scan, (70, 70, -40), 8, FAR))) is None


def test_no_location_is_given_without_a_good_fit():
    head = head_scan()
    for scan in (
        replace(head, voxels=100 * ball(head, (0, -18, 15), 70).astype("f4")),
        replace(head, voxels=noise(*head.voxels.shape).astype("f4")),
        head_scan(slices=8),
        plain_scan(head.voxels),
    ):
        assert Locator.of(scan) is None


@pytest.mark.parametrize("sequence", ["FLAIR", "T2"])
def test_a_real_second_visit_registers_and_is_not_taken_for_someone_else(corpus, sequence):
    visits = (corpus / "heads" / f"ms-patient12-{visit}/{sequence}.nii.gz" for visit in (1, 2))
    found = register(*map(read_one, visits))
    assert (found.is_good, look_different(found.fit, same_sequence=True)) == (True, False)
