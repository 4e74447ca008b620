from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from candidscan.inference.measure.lesions import measure_lesions
from tests.builders import dicom_files, only_scan, plain_scan


def measure(scan, mask):
    (lesion,) = measure_lesions(scan, mask.astype(np.int32), {1: 0.9})
    return lesion


@given(st.integers(0, 179), st.integers(8, 25), st.sampled_from([(0.5, 0.5), (0.4, 0.8)]))
def test_diameters_are_those_of_a_drawn_ellipse(degrees, short_mm, spacing):
    y, x = (np.indices((160, 160)) - 80) * np.array(spacing)[:, None, None]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    mask = ((x * cos + y * sin) / 20) ** 2 + ((y * cos - x * sin) / (short_mm / 2)) ** 2 <= 1
    lesion = measure(plain_scan(mask[None], spacing), mask[None])
    assert lesion.longest_mm == pytest.approx(40, abs=1)
    assert lesion.perpendicular_mm == pytest.approx(short_mm, abs=1)
    assert lesion.volume_ml is None


def test_volume_agrees_with_simpleitk():
    mask = np.linalg.norm(np.indices((9, 30, 30)).T - [4, 12, 15], axis=-1).T < 3.7
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.SetSpacing((0.7, 0.9, 6.5))
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    scan = plain_scan(mask, (0.9, 0.7, 6.5))
    assert measure(scan, mask).volume_ml == pytest.approx(
        shapes.GetPhysicalSize(1) / 1000, abs=1e-3
    )
    assert measure(replace(scan, evenly_spaced=False), mask).volume_ml is None


@pytest.mark.parametrize(
    "orientation",
    [
        (1, 0, 0, 0, 1, 0),
        (-1, 0, 0, 0, 1, 0),
        (0, 1, 0, -1, 0, 0),
        (1, 0, 0, 0, 0, -1),
        (0, 1, 0, 0, 0, -1),
    ],
)
@pytest.mark.parametrize(("leftwards_mm", "side"), [(35, "left"), (-35, "right"), (0, "midline")])
def test_side_box_and_image_number_hold_in_any_orientation(orientation, leftwards_mm, side):
    along_row, down_column = np.reshape(orientation, (2, 3))
    directions = np.array([np.cross(along_row, down_column), down_column, along_row])
    lps_mm = (np.moveaxis(np.indices((41, 41, 41)), 0, -1) - 20) * 4 @ directions
    volume = (np.linalg.norm(lps_mm, axis=-1) < 70).astype(np.uint16) * 100
    in_source = np.linalg.norm(lps_mm - [leftwards_mm, 12, -20], axis=-1) < 9
    volume[in_source] = 200
    scan = only_scan(dicom_files(volume, orientation=orientation, spacing=(4, 4), step=4))

    lesion = measure(scan, scan.voxels == 200)
    first, last = np.argwhere(in_source).min(axis=0), np.argwhere(in_source).max(axis=0)
    assert lesion.side == side
    assert [lesion.first_slice, lesion.box.first_row, lesion.box.first_col] == first.tolist()
    assert [lesion.last_slice, lesion.box.last_row, lesion.box.last_col] == last.tolist()
    assert first[0] < lesion.image_number - 100 < last[0]
    assert not lesion.reaches_edge


@pytest.mark.parametrize("place", [np.s_[0, 4, 4], np.s_[2, 4, 4], np.s_[1, 0, 4], np.s_[1, 4, 8]])
def test_a_lesion_on_an_end_slice_or_border_reaches_the_edge(place):
    mask = np.zeros((3, 9, 9), bool)
    mask[place] = True
    lesion = measure(plain_scan(mask), mask)
    assert lesion.reaches_edge
    assert (lesion.side, lesion.longest_mm, lesion.volume_ml) == (None, None, None)


def test_diameters_are_taken_on_the_largest_section_and_span_no_gap():
    """Above the 20 mm square lie a longer sliver, and two islands that are 60 mm apart."""
    mask = np.zeros((3, 80, 80), bool)
    mask[0, 10:30, 10:30] = mask[1, 20, 10:70] = True
    mask[2, 12:28, 10:26] = mask[2, 12:28, 54:70] = True
    lesion = measure(plain_scan(mask, (1, 1, 5)), mask)
    assert (lesion.viewer_slice, lesion.longest_mm) == (0, pytest.approx(20 * 2**0.5, abs=1))
