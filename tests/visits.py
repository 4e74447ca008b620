"""Made-up heads at two visits, with lesions whose outlines are known."""

from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from candidscan.data.geometry import Grid, Spacing
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind, Sequence
from candidscan.inference.analysis import Outline, Result, Verdict
from tests.builders import marked_result

SHAPE, STEPS_MM = (36, 88, 80), (4, 2, 2)
TO_MM = np.array([[0, 0, -2, 80], [0, -2, 0, 88], [4, 0, 0, -72], [0, 0, 0, 1.0]])
STILL = np.eye(4)
MOVED = from_matvec(Rotation.from_euler("xz", (6, -9), degrees=True).as_matrix(), (8, -6, 5))
ANSWER = {"sequence": Sequence.FLAIR, "outline": Outline.WHOLE, "verdict": Verdict.IN_SCOPE}


def head(balls=(), motion=STILL, person=0, gain=1.0, slices=SHAPE[0]):
    """A scan and its mask. A ball is (x, y, z, radius) in the head's own millimetres, to which
    `motion` takes the scanner's."""
    shape = (slices, *SHAPE[1:])
    at_mm = apply_affine(motion @ TO_MM, np.moveaxis(np.indices(shape), 0, -1))
    folds = ndimage.gaussian_filter(np.random.default_rng(person).normal(size=(50, 50, 50)), 1)
    texture = ndimage.map_coordinates(folds, np.moveaxis(at_mm / 4 + 25, -1, 0), order=1)
    values = (100 + 20 * texture / folds.std()) * (
        np.linalg.norm(at_mm / (62, 74, 56), axis=-1) < 1
    )
    mask = np.zeros(shape, bool)
    for *centre, radius in balls:
        mask |= np.linalg.norm(at_mm - centre, axis=-1) <= radius
    voxels = (gain * np.where(mask, 200, values.clip(0))).astype(np.float32)
    spacing, grid = Spacing(*STEPS_MM[::-1]), Grid.sliced_along(0, TO_MM, shape)
    return Scan("made up", FileKind.NIFTI, voxels, Intensities.of(voxels), spacing, grid), mask


def outlined(pipeline, scan, mask, **answer):
    result = marked_result(pipeline, scan, mask)
    total = {"volume_ml": sum(each.volume_ml or 0 for each in result.analysis.lesions)}
    return replace(result, analysis=result.analysis.model_copy(update=ANSWER | total | answer))


class BrightPipeline:
    """Outlines what `head` draws as a lesion, so that no test depends on the weights."""

    def __init__(self, real):
        self.real, self.cards, self.tumour, self.gate = real, real.cards, real.tumour, real.gate
        self.study_models = ()

    def analyze(self, scan, supplied=None, progress=None) -> Result:
        stated = (supplied and supplied.sequence) or scan.stated_sequence or Sequence.FLAIR
        mask = scan.voxels == scan.voxels.max()
        result = outlined(self.real, scan, mask & (mask.sum() > 5), sequence=stated)
        return replace(result, cards=self.cards)
