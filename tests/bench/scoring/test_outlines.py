import numpy as np
import pytest
import surface_distance as reference
from hypothesis import given
from hypothesis import strategies as st

from candidscan.bench.scoring.overlap import describe_lesion, score_outline
from candidscan.data.geometry import Spacing
from tests.tables import blobs, square

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
MM = st.sampled_from([0.4, 1.0, 1.7, 5.0])


def score(truth, marked, uncertain=None, spacing=(1, 1), nsd_mm=1):
    layers = (truth, marked, np.zeros_like(truth) if uncertain is None else uncertain)
    stacks = (layer[None] if layer.ndim == 2 else layer for layer in layers)
    return score_outline(*stacks, Spacing(*spacing), nsd_mm=nsd_mm)


@given(st.integers(0, 999), st.sampled_from([(19, 23), (7, 13, 11)]), MM, MM, MM, MM)
def test_scores_match_the_surface_distance_package(seed, shape, rows, cols, slices, tolerance):
    truth, marked = blobs(seed, shape), blobs(seed + 1, shape)
    own = score(truth, marked, spacing=(rows, cols, slices), nsd_mm=tolerance)
    distances = reference.compute_surface_distances(
        truth, marked, (slices, rows, cols)[-len(shape) :]
    )
    dice = reference.compute_dice_coefficient(truth, marked)
    assert [own["dice"], own["iou"], own["nsd"], own["hd95_mm"]] == pytest.approx(
        [
            dice,
            dice / (2 - dice),
            reference.compute_surface_dice_at_tolerance(distances, tolerance),
            reference.compute_robust_hausdorff(distances, 95),
        ],
        abs=1e-4,
    )


def test_empty_masks_do_not_crash():
    lesion, nothing = square(4, 4, 6), square(0, 0, 0)
    missed, false_alarm = score(lesion, nothing), score(nothing, lesion)
    assert (missed["dice"], missed["nsd"], missed["volume_error_signed"]) == (0, 0, -1)
    assert "hd95_mm" not in missed
    assert (false_alarm["dice"], false_alarm["volume_error_signed"]) == (0, None)
    assert "dice" not in score(nothing, nothing)


def test_the_symmetric_volume_error_is_the_same_both_ways():
    small, large = square(4, 4, 5), square(4, 4, 10)
    over, under = score(small, large), score(large, small)
    assert (over["volume_error_signed"], under["volume_error_signed"]) == (3, -0.75)
    assert over["volume_error_symmetric"] == under["volume_error_symmetric"] == 1.2


def test_without_spacing_nothing_is_given_in_millimetres():
    assert {"nsd", "hd95_mm"}.isdisjoint(score(square(4, 4, 5), square(4, 4, 6), spacing=()))
    volume = np.stack([square(4, 4, 5)] * 3)
    assert "nsd" not in score(volume, volume, spacing=(1, 1))


@given(st.integers(0, 999))
def test_nothing_in_an_uncertain_region_changes_a_score(seed):
    truth, marked, uncertain, scribble = (blobs(seed + each, (24, 24)) for each in range(4))
    redrawn = np.where(uncertain, scribble, truth), np.where(uncertain, ~scribble, marked)
    assert score(*redrawn, uncertain) == score(truth, marked, uncertain)


def test_a_lesions_size_and_place_are_those_of_the_largest():
    mask = np.zeros((1, 30, 40), bool)
    mask[0, 25, 5:25] = mask[0, 2, 2] = True
    facts = describe_lesion(mask, Spacing(1, 0.5))
    assert facts == {"lesion_position": "lower third of the image", "lesion_mm": 10}
