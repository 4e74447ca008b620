import gzip
import io
from dataclasses import replace

import highdicom as hd
import nibabel
import numpy as np
import pytest

from candidscan.data.vocabulary import Export, FileKind, Sequence
from candidscan.inference.exports.kinds import export
from candidscan.inference.fusion.fuse import fuse
from tests.builders import dicom_files, marked_result, noise, only_scan, sample_scan
from tests.studies import LEFT_FRONTAL, RIGHT_PARIETAL, answered, ball, head_scan, motion

MOVED = motion([4, 0, 6], [8, -5, 4])
VOXEL_ML = 0.02


@pytest.fixture(scope="module")
def series(pipeline):
    scans = {"T1c": head_scan(), "FLAIR": head_scan(MOVED, inverted=True)}

    def make(sequence, *balls):
        scan, moved = scans[sequence], MOVED if sequence == "FLAIR" else np.eye(4)
        mask = np.zeros(scan.voxels.shape, bool)
        for centre_mm, radius_mm in balls:
            mask |= ball(scan, centre_mm, radius_mm, moved)
        return answered(pipeline, scan, sequence, mask)

    return make


def test_a_model_of_sub_regions_leads_the_study_but_hides_no_other_lesion(series):
    def with_core(flair):
        gate, *_ = flair.analysis.models
        added = gate.model_copy(update={"card_sha256": "added"})
        analysis = flair.analysis.model_copy(update={"has_core": True, "models": (gate, added)})
        return replace(flair, analysis=analysis, core=flair.mask)

    t1c = series("T1c", (LEFT_FRONTAL, 10))
    led = fuse([t1c, with_core(series("FLAIR", (LEFT_FRONTAL, 20)))], locate=False).answer
    assert (led.core_series, led.whole_series) == (1, 1)
    assert fuse([t1c, with_core(series("FLAIR"))], locate=False).answer.finding


def test_a_classifier_that_cannot_say_none_gives_no_tumour_to_a_clear_study(series):
    t1c = series("T1c")
    fields = {"finding": True, "label": "glioma", "outline": None, "can_say_none": False}
    forced = replace(t1c, analysis=t1c.analysis.model_copy(update=fields), outline_scores=None)
    answer = fuse([forced, series("FLAIR")], locate=False).answer
    assert (answer.finding, "most like glioma" in answer.warnings[-1]) == (False, True)
    assert fuse([forced]).answer.label == "glioma"


def test_a_core_and_its_abnormality_are_one_lesion_and_a_lone_speck_is_dropped(series):
    flair = series("FLAIR", (LEFT_FRONTAL, 20), (RIGHT_PARIETAL, 5))
    t1c = series("T1c", (LEFT_FRONTAL, 10))
    study = fuse([flair, t1c])
    answer = study.answer
    (lesion,), (speck,) = answer.lesions, answer.dropped
    assert (answer.reference, lesion.seen_on, speck.seen_on) == (1, ("T1c", "FLAIR"), ("FLAIR",))
    assert (lesion.location, lesion.note) == ("left frontal lobe", None)
    assert answer.volumes_ml.core == pytest.approx(t1c.mask.sum() * VOXEL_ML)
    assert answer.volumes_ml.whole == pytest.approx(4 / 3 * np.pi * 2**3, rel=0.03)
    assert (answer.verdict, answer.error_risk) == ("in_scope", None)
    assert np.array_equal(study.labels_on(1) == 1, t1c.mask)
    on_flair = study.labels_on(0)
    assert np.array_equal(on_flair > 0, series("FLAIR", (LEFT_FRONTAL, 20)).mask)
    assert ball(flair.scan, LEFT_FRONTAL, 13, MOVED)[on_flair == 1].all()


def test_marks_in_different_places_are_both_stated_and_less_reliable(series):
    marks = [series("T1c", (LEFT_FRONTAL, 12)), series("FLAIR", (RIGHT_PARIETAL, 15))]
    answer = fuse(marks, locate=False).answer
    abnormality, core = answer.lesions
    assert "no core" in abnormality.note
    assert "no abnormality" in core.note
    assert (abnormality.core_ml, core.whole_ml) == (0, core.core_ml)
    assert (answer.verdict, answer.error_risk) == ("caution", None)


def with_risks(result, **changes):
    """As from a model that gives each mark a risk."""
    lesions = tuple(each.model_copy(update={"error_risk": 0.1}) for each in result.analysis.lesions)
    return replace(
        result, analysis=result.analysis.model_copy(update={"lesions": lesions} | changes)
    )


def test_a_mark_that_is_contradicted_beside_a_confirmed_lesion_reaches_no_total(series):
    flair = with_risks(series("FLAIR", (LEFT_FRONTAL, 20), (RIGHT_PARIETAL, 15)))
    study = fuse([flair, with_risks(series("T1c", (LEFT_FRONTAL, 10)))], locate=False)
    answer, alone = study.answer, series("FLAIR", (LEFT_FRONTAL, 20)).mask
    (lesion,), (doubtful,) = answer.lesions, answer.doubtful
    assert (lesion.error_risk, doubtful.seen_on, answer.verdict) == (0.1, ("FLAIR",), "in_scope")
    assert answer.volumes_ml.whole == pytest.approx(alone.sum() * VOXEL_ML, rel=0.01)
    assert np.array_equal(study.labels_on(0) > 0, alone)


def test_a_large_tumour_that_does_not_enhance_is_kept_beside_a_small_confirmed_one(series):
    flair = with_risks(series("FLAIR", (LEFT_FRONTAL, 20), (RIGHT_PARIETAL, 10)))
    answer = fuse([flair, with_risks(series("T1c", (RIGHT_PARIETAL, 8)))], locate=False).answer
    assert (len(answer.lesions), answer.doubtful, answer.verdict) == (2, (), "caution")


@pytest.mark.parametrize(("sequence", "finding"), [("T1", False), ("T2", False), ("T1c", True)])
def test_flair_overrules_a_mark_on_plain_t1_or_t2(series, sequence, finding):
    marked = with_risks(series("T1c", (LEFT_FRONTAL, 15)), sequence=Sequence(sequence))
    answer = fuse([marked, series("FLAIR")], locate=False).answer
    assert (answer.finding, len(answer.doubtful), answer.verdict) == (
        finding,
        not finding,
        "caution",
    )
    assert (answer.label != "none", answer.volumes_ml.whole > 0) == (finding, finding)


@pytest.mark.parametrize(("place", "listed"), [(LEFT_FRONTAL, 0), (RIGHT_PARIETAL, 1)])
def test_a_series_doubtful_mark_is_listed_unless_it_lies_in_a_lesion(series, place, listed):
    weak = series("FLAIR", (place, 8)).analysis.lesions
    flair = with_risks(series("FLAIR"), doubtful=weak)
    answer = fuse([with_risks(series("T1c", (LEFT_FRONTAL, 10))), flair]).answer
    assert [each.location for each in answer.doubtful] == ["right parietal lobe"] * listed
    assert len(answer.lesions) == 1


def test_a_doubtful_mark_on_a_series_that_does_not_fit_is_still_listed(series):
    flair = with_risks(
        series("FLAIR"), doubtful=series("FLAIR", (LEFT_FRONTAL, 8)).analysis.lesions
    )
    other = replace(flair.scan, voxels=noise(*flair.mask.shape).astype("f4"))
    answer = fuse([series("T1c"), replace(flair, scan=other)]).answer
    (mark,) = answer.doubtful
    assert (answer.finding, answer.verdict, mark.measured_on) == (False, "caution", 1)


def test_a_studys_only_lesion_is_kept_however_small(series):
    answer = fuse([series("T1c", (LEFT_FRONTAL, 5)), series("FLAIR")], locate=False).answer
    assert (answer.finding, len(answer.lesions), answer.dropped) == (True, 1, ())


def test_a_series_that_does_not_fit_is_named_and_not_fused_but_its_finding_counts(series):
    flair = series("FLAIR", (LEFT_FRONTAL, 20))
    other = replace(flair.scan, voxels=noise(*flair.mask.shape).astype("f4"))
    study = fuse([series("T1c"), replace(flair, scan=other)])
    answer = study.answer
    assert (answer.finding, answer.verdict, answer.lesions) == (True, "caution", ())
    assert (answer.volumes_ml.whole, study.labels_on(1)) == (None, None)
    assert "could not be registered" in answer.warnings[0]


@pytest.mark.parametrize(("kind", "verdict"), [("nifti", "caution"), ("dicom", "in_scope")])
def test_files_that_only_a_folder_ties_together_must_be_of_one_head(series, kind, verdict):
    own, other = (
        replace(each, scan=replace(each.scan, kind=FileKind(kind)))
        for each in (series("T1c"), series("FLAIR"))
    )
    other = replace(other, scan=replace(other.scan, voxels=noise(*other.mask.shape).astype("f4")))
    answer = fuse([own, other]).answer
    assert (answer.verdict, "another person" in answer.warnings[0]) == (verdict, kind == "nifti")


def test_a_volume_that_no_series_supports_is_null_and_a_loose_picture_adds_nothing(
    pipeline, series
):
    picture = sample_scan()
    stray = marked_result(pipeline, picture, picture.voxels > picture.voxels.mean())
    answer = fuse([stray, series("FLAIR")]).answer
    assert (answer.finding, answer.label) == (False, "none")
    assert answer.volumes_ml.model_dump() == {"core": None, "whole": 0}


def test_the_label_map_the_seg_and_the_sr_hold_the_same_core_and_whole(pipeline):
    results = []
    for sequence, radius_mm in (("T1c", 10), ("FLAIR", 20)):
        made = head_scan(inverted=sequence == "FLAIR")
        scan = only_scan(dicom_files(made.voxels.astype("u2"), spacing=(2, 2)))
        results.append(answered(pipeline, scan, sequence, ball(made, LEFT_FRONTAL, radius_mm)))
    study, (core, whole) = fuse(results, locate=False), (each.mask for each in results)

    (labels,) = export(Export.MASK, study, [], "")
    values = nibabel.Nifti1Image.from_bytes(gzip.decompress(labels.content)).get_fdata().T
    assert np.array_equal(values, 2 * whole - core)

    seg, sr = (io.BytesIO(each.content) for each in export(Export.DICOM, study, [], ""))
    seg, uids = hd.seg.segread(seg), [each.instance_uid for each in results[0].scan.origin.images]
    assert [each.SegmentLabel for each in seg.SegmentSequence] == [
        "Lesion 1: tumour core (automatic)",
        "Lesion 1: whole abnormality (automatic)",
    ]
    pixels = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    assert np.array_equal(pixels, np.stack([core, whole], axis=-1))
    groups = hd.sr.srread(sr).content.get_volumetric_roi_measurement_groups()
    volumes = [group.get_measurements()[-1].value for group in groups]
    assert volumes == pytest.approx([core.sum() * VOXEL_ML, whole.sum() * VOXEL_ML])
