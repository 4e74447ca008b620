"""Doubtful marks and each mark's risk are shown everywhere, and counted nowhere."""

import io
from dataclasses import replace

import numpy as np
import pydicom
import pypdf
import pytest
from PIL import Image

import candidscan
from candidscan.analyzing import printed_fields
from candidscan.data.vocabulary import Export
from candidscan.inference.exports.key_images import key_images
from candidscan.inference.exports.kinds import export
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.presentation import Presentation
from candidscan.inference.wording import assumption_words
from tests.builders import dicom_files, marked_result, noise, only_scan, plain_scan, sample_png
from tests.command_line import run
from tests.studies import LEFT_FRONTAL, answered, ball, head_scan

LESION, WEAK = np.s_[1:4, 10:22, 8:20], np.s_[5:7, 40:46, 50:60]


def filled(scan, *boxes):
    mask = np.zeros(scan.voxels.shape, bool)
    for box in boxes:
        mask[box] = True
    return mask


def with_risk(result, risk):
    lesions = (each.model_copy(update={"error_risk": risk}) for each in result.analysis.lesions)
    return replace(result, analysis=result.analysis.model_copy(update={"lesions": tuple(lesions)}))


def with_doubtful(pipeline, scan, weak, *lesions):
    result = with_risk(marked_result(pipeline, scan, filled(scan, *lesions)), 0.1)
    doubtful = with_risk(marked_result(pipeline, scan, filled(scan, weak)), 0.7).analysis.lesions
    return replace(result, analysis=result.analysis.model_copy(update={"doubtful": doubtful}))


def dicom_scan(**tags):
    return only_scan(dicom_files(noise(8, 60, 70), **tags))


def texts(result, pipeline):
    """Of the PDF and of the SR."""
    (pdf,) = export(Export.PDF, result, pipeline.cards, "")
    pages = pypdf.PdfReader(io.BytesIO(pdf.content)).pages
    sr = pydicom.dcmread(io.BytesIO(export(Export.DICOM, result, (), "")[1].content))
    return (
        " ".join(" ".join(page.extract_text() for page in pages).split()),
        " ".join(each.value for each in sr.iterall() if each.keyword == "TextValue"),
    )


def test_the_pdf_and_the_sr_give_each_risk_and_where_to_look(pipeline):
    result = with_doubtful(pipeline, dicom_scan(), WEAK, LESION)
    image = f"image {result.analysis.doubtful[0].image_number}"
    for text in texts(result, pipeline):
        lesions, doubtful = text.split("Doubtful mark", 1)
        assert "about 1 in 10" in lesions
        assert f"Each chance {assumption_words(None)}" in lesions
        for words in ("about 7 in 10", image, "not counted", assumption_words(None)):
            assert words in doubtful


@pytest.mark.parametrize("lesions", [(), (LESION,)])
def test_no_mask_segment_or_measurement_holds_a_doubtful_mark(pipeline, lesions):
    result = with_doubtful(pipeline, dicom_scan(), WEAK, *lesions)
    for subject in (result, fuse([result], locate=False)):
        files = export(Export.DICOM, subject, (), "")
        seg, sr = (pydicom.dcmread(io.BytesIO(each.content)) for each in files)
        assert seg.pixel_array.sum() == filled(result.scan, *lesions).sum()
        assert len(seg.SegmentSequence) == 1
        assert sum(each.keyword == "NumericValue" for each in sr.iterall()) <= 3 * len(lesions)
    assert np.array_equal(study_alone(result).labels_on(0) > 0, filled(result.scan, *lesions))


def test_no_lesion_marked_says_that_there_is_a_doubtful_mark(pipeline):
    result = with_doubtful(pipeline, dicom_scan(), WEAK)
    headline = "No lesion marked, but 1 doubtful mark to look at"
    assert fuse([result], locate=False).answer.headline == headline
    assert all(headline in text for text in texts(result, pipeline))
    assert "doubtful=<1 not counted>" in repr(candidscan.SeriesResult(printed_fields(result), None))


@pytest.mark.parametrize(
    "orientation",
    [(1, 0, 0, 0, 1, 0), (-1, 0, 0, 0, -1, 0), (0, 0, 1, 0, -1, 0), (0, 1, 0, 1, 0, 0)],
)
def test_the_key_image_passes_through_the_doubtful_mark_and_boxes_it(pipeline, orientation):
    scan = dicom_scan(orientation=orientation)
    (image,) = key_images(study_alone(with_doubtful(pipeline, scan, WEAK)))
    assert filled(scan, WEAK)[image.voxel]
    assert np.array_equal(image.doubtful, filled(scan, np.s_[5:7, 37:49, 47:63]))


def test_a_picture_names_the_pixel_and_draws_a_box_there(pipeline):
    result = with_doubtful(pipeline, plain_scan(noise(1, 100, 100)), np.s_[:, 20:31, 60:71])
    (line,) = Presentation.of_series(result.analysis).doubtful.lines
    assert "look at row 25, column 65" in line
    (overlay,) = export(Export.OVERLAY, result, (), "")
    picture = Image.open(io.BytesIO(overlay.content))
    red, green, *_ = np.asarray(picture, int).transpose(2, 0, 1)
    box = np.argwhere(red - green > 100) * 100 / picture.width
    assert [*box.min(axis=0), *box.max(axis=0)] == pytest.approx([17, 57, 34, 74], abs=1)


def test_an_overruled_mark_gives_the_study_no_tumour_in_its_words(pipeline):
    series = []
    for sequence in ("T1", "FLAIR"):
        scan = head_scan(inverted=sequence == "FLAIR")
        mask = ball(scan, LEFT_FRONTAL, 12) & (sequence == "T1")
        series.append(with_risk(answered(pipeline, scan, sequence, mask), 0.3))
    words = Presentation.of(fuse(series, locate=False))
    assert words.headline == "No lesion marked, but 1 doubtful mark to look at"
    assert "look at T1 (file 1), slice " in words.doubtful.lines[0]
    assert [line.split(":")[0] for line in words.scores] == ["FLAIR"]


@pytest.mark.parametrize("options", [(), ("--study",)])
def test_the_terminal_and_the_summary_show_doubtful_marks(pipeline, tmp_path, monkeypatch, options):
    result = with_doubtful(pipeline, dicom_scan(), WEAK)
    monkeypatch.setattr(Pipeline, "analyze", lambda *_, **__: result)
    (tmp_path / "a.png").write_bytes(sample_png())
    out = ("--out", tmp_path / "out", "--export", "json")
    printed = run("analyze", tmp_path / "a.png", *options, *out).stdout
    for words in (
        "Doubtful mark 1: ",
        "not a tumour: about 7 in 10",
        "not counted",
        assumption_words(None),
    ):
        assert words in printed
    assert "Lesion 1" not in printed
    header, row = (tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines()
    assert (header.split(",")[-2], row.split(",")[-2]) == ("doubtful_count", "1")
