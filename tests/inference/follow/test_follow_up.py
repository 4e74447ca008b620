import math
import re
from dataclasses import replace

import numpy as np
import pytest

from candidscan.data.vocabulary import Sequence
from candidscan.inference.follow import follow_up as module
from candidscan.inference.follow.follow_up import follow
from candidscan.inference.follow.words import RANO, follow_up_lines
from candidscan.inference.registration.fit import Fit
from candidscan.inference.registration.rigid import Registration
from candidscan.models.noise_floor import Floor, NoiseFloor
from tests.visits import MOVED, head, outlined

FLOOR = Floor(patients=10, lesions=20, sphere_mm=2, square_mm=3, product_ratio=1.5, brightness=0.2)
LEFT, RIGHT, BACK = (-25, 15, 0), (28, 20, 10), (0, -40, -10)


@pytest.fixture(autouse=True)
def _known_floor(monkeypatch, pipeline):
    own = pipeline.tumour.card.weights_sha256
    floor = NoiseFloor(weights_sha256=own, floors={Sequence.FLAIR: FLOOR})
    monkeypatch.setattr(module, "shipped_floor", lambda: floor)


@pytest.fixture
def followed(pipeline):
    """With the true motion in place of a search."""

    def of(before, after, **answer):
        earlier, later = outlined(pipeline, *before), outlined(pipeline, *after, **answer)
        return follow(earlier, later, Registration(later.scan, earlier.scan, MOVED, Fit(1, 1, 1)))

    return of


def ball_ml(radius_mm):
    return pytest.approx(4 / 3 * math.pi * radius_mm**3 / 1000, rel=0.1)


def test_a_moved_head_is_registered_and_each_lesion_is_named(pipeline):
    before = outlined(pipeline, *head([(*LEFT, 12), (*BACK, 9)]))
    after = outlined(pipeline, *head([(*LEFT, 16), (*RIGHT, 10)], MOVED, gain=3))
    found = follow(before, after)
    assert found.later_to_earlier_mm[:3, 3] == pytest.approx(MOVED[:3, 3], abs=1)
    assert [(e.status, e.earlier_ml, e.later_ml, e.within_noise) for e in found.lesions] == [
        ("matched", ball_ml(12), ball_ml(16), False),
        ("new", None, ball_ml(10), False),
        ("gone", ball_ml(9), None, False),
    ]
    grown = found.lesions[0]
    assert grown.volume_change == pytest.approx((16 / 12) ** 3 - 1, abs=0.2)
    assert grown.product_change == pytest.approx((16 / 12) ** 2 - 1, abs=0.2)
    assert (found.warnings, found.different_people) == ((), False)
    said = " ".join([*follow_up_lines(found), RANO])
    assert "1 matched, 1 new, 1 gone" in said
    assert not re.search("progress|respon|stable|remission", said, re.IGNORECASE)

    difference = found.subtraction(before.scan, after.scan).slices(0, 99)
    assert np.median(difference[after.mask]) > 0.6
    assert np.median(abs(difference[after.scan.voxels > 0])) < 0.05


def test_two_people_are_warned_of(pipeline):
    found = follow(*(outlined(pipeline, *head(person=person)) for person in (0, 1)))
    assert found.different_people
    assert "different people" in found.warnings[0]


def test_two_people_get_no_change_even_where_their_heads_register(pipeline):
    earlier, later = (outlined(pipeline, *head([(*LEFT, radius)])) for radius in (12, 16))
    roughly = Registration(later.scan, earlier.scan, np.eye(4), Fit(0.29, 1, 1))
    found = follow(earlier, later, roughly)
    assert (roughly.is_good, found.different_people) == (True, True)
    assert (found.compared, found.lesions) == (False, ())


def test_beside_a_studys_table_a_change_gives_no_second_size_for_today(followed):
    found = followed(head([(*LEFT, 12)]), head([(*LEFT, 16)], MOVED))
    (change,), (_, line, *_) = found.lesions, follow_up_lines(found, later_sizes=False)
    assert f"Volume from {change.earlier_ml:.1f} ml ({change.volume_change:+.0%}," in line
    assert f"{change.later_ml:.1f}" not in line


def test_an_unchanged_lesion_is_within_noise(followed):
    found = followed(head([(*LEFT, 12)]), head([(*LEFT, 12)], MOVED))
    assert list(follow_up_lines(found))[1].count("within measurement noise") == 2


def test_lesions_that_merge_are_one_with_their_sizes_summed(followed):
    parts = [(-20, 0, 0, 8), (4, 0, 0, 8)]
    (merged,) = followed(head(parts), head([(-8, 0, 0, 20)], MOVED)).lesions
    assert (merged.earlier_lesions, merged.later_lesions) == ((1, 2), (1,))
    assert merged.earlier_ml == ball_ml(8 * 2 ** (1 / 3))


@pytest.mark.parametrize(("gap_mm", "statuses"), [(1, {"matched"}), (12, {"new", "gone"})])
def test_small_lesions_that_miss_each_other_match_only_if_close(followed, gap_mm, statuses):
    found = followed(head([(0, 0, 0, 5)]), head([(10 + gap_mm, 0, 0, 5)], MOVED))
    assert {each.status for each in found.lesions} == statuses


def test_a_lesion_right_beside_an_old_one_is_new(followed):
    found = followed(head([(0, 0, 0, 12)]), head([(0, 0, 0, 12), (24, 0, 0, 7)], MOVED))
    assert [each.status for each in found.lesions] == ["matched", "new"]


def test_a_mark_on_an_unchanged_picture_is_doubted(followed):
    scan, mask = head([(*LEFT, 10)])
    found = followed((scan, mask & False), head([(*LEFT, 10)], MOVED))
    assert "new mark, but the images there are within" in list(follow_up_lines(found))[1]


def test_a_lesion_beyond_the_earlier_slices_is_not_plainly_new(followed):
    found = followed(head(slices=20), head([(0, 0, 35, 9)], MOVED))
    assert (found.lesions[0].scanned_twice, found.lesions[0].within_noise) == (False, None)
    assert "only one of the scans reaches" in found.warnings[0]


def test_two_sequences_are_registered_but_not_compared(followed):
    found = followed(head([(*LEFT, 12)]), head([], MOVED), sequence=Sequence.T1C).fields()
    assert (found["registered"], found["compared"], found["lesions"]) == (True, False, [])
    assert "sequences differ" in found["warnings"][0]


def test_pictures_are_not_registered_and_not_taken_for_two_people(pipeline):
    scan, mask = head([(*LEFT, 12)])
    result = outlined(pipeline, replace(scan, grid=None), mask)
    found = follow(result, result).fields()
    assert (found["registered"], found["different_people"], found["lesions"]) == (False, False, [])


def test_a_product_must_keep_within_both_bounds():
    assert FLOOR.products_around(100) == pytest.approx((100 / 1.5, 150))
    assert FLOOR.products_around(2500) == pytest.approx((47**2, 53**2))
    assert [FLOOR.covers_products(100, later) for later in (60, 140, 160)] == [False, True, False]
