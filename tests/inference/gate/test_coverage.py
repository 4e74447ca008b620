from dataclasses import replace

import nibabel
import numpy as np
import pytest

from candidscan.data.readers.reading import read_one
from candidscan.data.sample import synthetic_sample
from candidscan.data.tables.manifest import read_manifest
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.gate.coverage import signs_of_missing
from candidscan.inference.series_choice import is_complete
from candidscan.inference.wording import headline, study_headline
from candidscan.models import atlas
from tests.builders import only_scan, plain_scan, sample_scan
from tests.inference.answers import answer

THICK = {"axial": 2, "coronal": 1, "sagittal": 0}


def template_scan(name, plane="axial", **kept_mm):
    """The template in thick slices, cut to ranges of MNI coordinates by nibabel."""
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image(*atlas.load(name)))
    steps, corner, index = image.header.get_zooms(), image.affine[:3, 3], []
    for axis, letter in enumerate("xyz"):
        ends = (np.array(kept_mm.get(letter, (-500, 500))) - corner[axis]) / steps[axis]
        first, last = ends.clip(0).astype(int).tolist()
        index.append(slice(first, last, 2 if axis == THICK[plane] else 1))
    scan = only_scan({"head.nii": image.slicer[*index].to_bytes()})
    assert scan.plane == plane
    return scan


@pytest.mark.parametrize("plane", THICK)
@pytest.mark.parametrize("name", ["head", "brain"])
def test_a_whole_head_or_brain_is_complete_in_every_plane(name, plane):
    assert signs_of_missing(template_scan(name, plane)) == ()


@pytest.mark.parametrize("plane", THICK)
@pytest.mark.parametrize("name", ["head", "brain"])
@pytest.mark.parametrize(
    ("kept_mm", "end"),
    [
        ({"z": (-500, 30)}, "top"),
        ({"z": (-5, 500)}, "base"),
        ({"x": (-20, 500)}, "left side"),
        ({"x": (-500, 20)}, "right side"),
        ({"y": (-40, 500)}, "back"),
        ({"y": (-500, 0)}, "front"),
    ],
)
def test_the_end_at_which_the_brain_is_cut_is_named(name, plane, kept_mm, end):
    (sign,) = signs_of_missing(template_scan(name, plane, **kept_mm))
    assert f"stops short of the {end}." in sign


def test_neither_noise_nor_blank_slices_hide_a_cut():
    whole = template_scan("head")
    noise = np.random.default_rng(0).rayleigh(0.05 * whole.voxels.max(), whole.voxels.shape)
    assert signs_of_missing(replace(whole, voxels=np.hypot(whole.voxels, noise))) == ()
    middle = len(whole.voxels) // 2
    for blank in (slice(middle, None), slice(middle, middle + 3)):
        voxels = whole.voxels.copy()
        voxels[blank] = 0
        assert signs_of_missing(replace(whole, voxels=voxels))
        assert signs_of_missing(replace(whole, voxels=np.hypot(voxels, noise)))


def test_without_an_orientation_a_slab_is_still_known():
    voxels = template_scan("head").voxels
    assert signs_of_missing(plain_scan(voxels)) == signs_of_missing(plain_scan(voxels[::-1])) == ()
    assert "it is a slab" in signs_of_missing(plain_scan(voxels[6:20]))[0]


def test_part_of_a_series_is_never_in_scope_nor_a_plain_no_lesion(pipeline):
    files = {file.name: file.open().read() for file in synthetic_sample()[:30]}
    assert signs_of_missing(only_scan(files)) == ()
    result = pipeline.analyze(only_scan(dict(list(files.items())[:3])))
    for each in (result.analysis, fuse([result]).answer):
        assert (each.complete, each.verdict) == (False, "caution")
    assert set(result.analysis.missing) <= set(result.analysis.reasons)
    unmarked = answer(1, "T1c", "none").model_copy(update={"complete": False})
    assert headline(unmarked) == "No lesion marked on an incomplete series"
    assert pipeline.analyze(sample_scan()).analysis.complete is None


def test_a_study_is_as_complete_as_its_best_series_of_each_sequence():
    whole, slab, flair = (
        answer(number, sequence, "none").model_copy(update={"complete": number == 1})
        for number, sequence in enumerate(["T1c", "T1c", "FLAIR"], start=1)
    )
    assert (is_complete([slab, whole]), is_complete([whole, flair])) == (True, False)
    assert study_headline([slab, whole], [1, 0], None) == "No lesion marked"
    assert "incomplete" in study_headline([whole, flair], [0, 1], None)


def test_the_corpus_whole_heads_are_complete(corpus, tumour_zip):
    cases = read_manifest(corpus / "heads" / "manifest.csv")
    paths = [case.image for case in cases if case.text("split") != "test"]
    assert [path for path in [*paths, tumour_zip] if signs_of_missing(read_one(path))] == []
