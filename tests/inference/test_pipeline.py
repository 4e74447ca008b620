import numpy as np
import pytest
from matplotlib import cbook
from scipy.spatial.distance import pdist

from candidscan.data.readers.reading import read_one, read_path
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Sequence
from candidscan.inference.supplied import Supplied
from candidscan.inference.wording import headline
from tests.builders import noise, only_scan, picture_bytes, plain_scan, sample_scan


def test_the_built_in_sample_is_brain_mri_with_no_lesion_marked(pipeline):
    analysis = pipeline.analyze(sample_scan()).analysis
    assert (analysis.finding, analysis.label, analysis.lesions) == (False, "none", ())
    assert (analysis.probability, analysis.label_set) == (None, None)
    assert headline(analysis) == "No lesion marked"
    assert any("One slice only" in caveat for caveat in analysis.caveats)


def test_dwi_gets_no_finding(pipeline):
    result = pipeline.analyze(sample_scan(), Supplied(sequence=Sequence.DWI))
    assert (result.analysis.finding, result.analysis.label, result.mask) == (None, None, None)
    assert headline(result.analysis) == "No model covers this sequence"


@pytest.mark.parametrize("kind", ["portrait", "grey portrait", "noise", "blank", "one pixel"])
def test_what_is_not_brain_mri_gets_no_finding(pipeline, kind):
    photo = only_scan({"photo": cbook.get_sample_data("grace_hopper.jpg").read()})
    scan = {
        "portrait": photo,
        "grey portrait": plain_scan(photo.voxels),
        "noise": plain_scan(noise(1, 256, 256)),
        "blank": plain_scan(np.zeros((3, 64, 64))),
        "one pixel": plain_scan(np.ones((1, 1, 1))),
    }[kind]
    analysis = pipeline.analyze(scan).analysis
    assert (analysis.verdict, analysis.finding, analysis.score) == ("refused", None, None)
    assert analysis.reasons


def test_the_corpus_glioblastoma_is_outlined_in_the_left_parietal_lobe(pipeline, tumour_zip):
    result = pipeline.analyze(read_one(tumour_zip))
    analysis, lesion = result.analysis, result.analysis.lesions[0]
    assert (analysis.sequence, analysis.label, analysis.outline) == ("T1c", "glioma", "tumour core")
    assert 1 / 3 < analysis.score <= 1
    # The necrotic centre on image 19, model-labelled, and its mirror image.
    assert result.mask[18, 216, 179]
    assert not result.mask[18, 216, 81]
    assert lesion.side == "left"
    assert 30 < lesion.longest_mm < 65


def test_a_type_is_given_only_on_contrast_t1(pipeline, tumour_zip):
    analysis = pipeline.analyze(read_one(tumour_zip), Supplied(sequence=Sequence.FLAIR)).analysis
    assert headline(analysis) == "Tumour, type unknown"
    assert (analysis.verdict, analysis.outline) == ("caution", "whole abnormality")


def test_every_wrong_dicom_upload_is_refused(pipeline, corpus):
    paths = sorted((corpus / "dicom").glob("wrong-*.zip"))
    scans = [each for path in paths for each in read_path(path) if isinstance(each, Scan)]
    assert len(scans) >= len(paths) > 0
    assert {pipeline.analyze(scan).analysis.verdict for scan in scans} == {"refused"}


def test_a_picture_has_a_side_and_a_size_only_once_the_user_supplies_them(pipeline, tumour_zip):
    scan = read_one(tumour_zip)
    in_series = pipeline.analyze(scan).analysis.lesions[0]
    picture = only_scan({"a.png": picture_bytes(scan.voxels[in_series.viewer_slice].astype("u2"))})
    bare = pipeline.analyze(picture).analysis.lesions[0]
    assert (bare.side, bare.longest_mm, bare.volume_ml) == (None, None, None)
    result = pipeline.analyze(picture, Supplied(pixel_mm=0.6875, plane="axial"))
    (told,) = result.analysis.lesions
    assert (told.side, told.volume_ml) == ("left", None)
    assert told.longest_mm == pytest.approx(0.6875 * pdist(np.argwhere(result.mask)).max(), abs=1)


def test_what_a_file_states_is_not_overridden(tumour_zip):
    scan = read_one(tumour_zip)
    told = Supplied(pixel_mm=9, slice_mm=9, plane="coronal").applied_to(scan)
    assert (told.spacing, told.plane) == (scan.spacing, "axial")
