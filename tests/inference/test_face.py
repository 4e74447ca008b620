"""With `-s`, the tests on the corpus print the figures of docs/fine-tuning.md."""

import numpy as np
import pytest
from nibabel.affines import apply_affine, voxel_sizes

from candidscan.data.readers.masks import read_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.window import HEAD_LEVEL, intensity_window, scaled
from candidscan.inference.registration.face import without_face
from candidscan.inference.registration.template import fit_template
from candidscan.inference.registration.volume import placement
from tests.studies import STILL, ball, head_scan, motion

EYES, BRIDGE_OF_NOSE, PITUITARY = ((-34, 64, -40), (34, 64, -40)), (0, 80, -42), (0, 2, -32)
WHOLE_HEADS = (
    *("volunteer-2-1/T1", "volunteer-28-1/T1", "volunteer-3-trio/T1", "volunteer-3-2/T2"),
    *("baltimore-5-1/FLAIR", "tabriz-0053-1/T2", "tabriz-8000-1/FLAIR", "volunteer-30-1/FLAIR"),
)


def nothing(scan):
    return np.zeros(scan.voxels.shape, bool)


@pytest.mark.parametrize("moved", [STILL, motion((10, 0, -8), (6, -9, 4))])
def test_eyes_and_nose_go_and_the_brain_the_pituitary_and_a_lesion_stay(moved):
    scan, brain = head_scan(moved), head_scan(moved, template="brain").voxels > 0
    lesion = ball(scan, EYES[0], 8, moved)
    voxels = without_face(scan, lesion)
    for gone in (ball(scan, centre, 8, moved) for centre in (EYES[1], BRIDGE_OF_NOSE)):
        assert (scan.voxels[gone].any(), voxels[gone].any()) == (True, False)
    spared = brain | lesion | ball(scan, PITUITARY, 10, moved)
    assert np.array_equal(voxels[spared], scan.voxels[spared])


def test_a_few_slices_stay_whole_and_a_slab_that_cannot_be_placed_gives_nothing():
    few, slab = head_scan(slices=4), head_scan(slices=10)
    assert np.array_equal(without_face(few, nothing(few)), few.voxels)
    assert without_face(slab, nothing(slab)) is None


def test_real_heads_lose_the_skin_of_the_face(corpus):
    """The skin is the first tissue seen from the front, below the brows and between the temples."""
    left = []
    for name in WHOLE_HEADS:
        scan = read_one(corpus / "heads" / f"{name}.nii.gz")
        tissue = scaled(scan.voxels, intensity_window(scan.voxels)) > HEAD_LEVEL
        index, column = np.nonzero(tissue.any(axis=1))
        skin = np.c_[index, tissue.argmax(axis=1)[index, column], column]
        x, y, z = apply_affine(fit_template(scan).to_mni_mm @ placement(scan), skin).T
        skin = tuple(skin[(abs(x) < 50) & (y > 40) & (z < -24)].T)
        left.append(np.mean(without_face(scan, nothing(scan))[skin] == scan.voxels[skin]))
    print(f"Skin left: median {np.median(left):.1%}, most {max(left):.1%}")
    assert (np.median(left) < 0.01, max(left) < 0.2) == (True, True)


def test_real_brains_and_their_tumours_stay_even_without_an_outline(corpus):
    """These scans have no skull, so all that they show is brain."""
    lost_ml, folder = [], corpus / "brats-africa"
    for path in sorted(folder.glob("images/*-T1c.nii.gz")):
        scan = read_one(path)
        lost = without_face(scan, nothing(scan)) != scan.voxels
        assert not (lost & read_mask(folder / "masks" / path.name, scan)).any()
        lost_ml.append(lost.sum() * voxel_sizes(placement(scan)).prod() / 1000)
    print(f"Brain lost: none in {lost_ml.count(0)} of {len(lost_ml)}, most {max(lost_ml):.1f} ml")
    assert (np.median(lost_ml), max(lost_ml) < 1) == (0, True)
