"""What goes to a PACS, read back by DCMTK, dicom3tools and pypdf."""

import io
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import numpy as np
import pydicom
import pytest
from pypdf import PdfReader

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Result, Verdict
from candidscan.inference.exports.pacs import objects
from candidscan.inference.exports.pacs.objects import PacsObjects
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.wording import AUTOMATIC
from tests.builders import files_of, marked_result, only_scan
from tests.received import new_study, series_of
from tests.studies import answered, head_scan

STUDY = new_study(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg", StudyTime="0915")
AMBER, GREEN = (255, 176, 0), (61, 220, 151)


def result_of(pipeline, sequence=Sequence.T1C, marked=True, **tags):
    volume = head_scan().voxels.astype("u2")
    scan = only_scan(files_of(series_of(STUDY, volume, spacing=(2, 2), **tags)))
    mask = np.zeros(scan.voxels.shape, bool)
    mask[14:17, 30:42, 60:70] = marked
    return (
        answered(pipeline, scan, sequence, mask)
        if scan.grid
        else marked_result(pipeline, scan, mask)
    )


def built(pipeline, *series, came_now=None, **options):
    """By modality."""
    origins = {index: series[index].scan.origin for index in came_now or range(len(series))}
    study = fuse(series, locate=False)
    made = PacsObjects(study, origins, pipeline.cards, "case K7", "Our accuracy.", **options)
    files = (content for _, content in (*made.seg_and_sr(), *made.pdf(), *made.key_images()))
    return {each.Modality: each for each in map(pydicom.dcmread, map(io.BytesIO, files))}


def pdf_text(document):
    pages = PdfReader(io.BytesIO(document.EncapsulatedDocument)).pages
    return " ".join(" ".join(page.extract_text() for page in pages).split())


def outline_pixels(capture, colour=AMBER):
    return np.argwhere((capture.pixel_array == colour).all(axis=-1))


@pytest.fixture(scope="module")
def marked(pipeline):
    return built(pipeline, result_of(pipeline))


def test_all_four_are_filed_under_the_source_as_series_of_their_own(marked):
    numbers = {modality: each.SeriesNumber for modality, each in marked.items()}
    assert numbers == {"SEG": 9901, "SR": 9902, "DOC": 9903, "OT": 9904}
    assert len({each.SeriesInstanceUID for each in marked.values()}) == 4
    for each in marked.values():
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "AccessionNumber"):
            assert each[keyword].value == STUDY[keyword]
        assert each.SeriesDescription.endswith("automatic, research only")


@pytest.mark.parametrize("modality", ["SEG", "SR", "DOC", "OT"])
def test_dciodvfy_finds_no_error(marked, modality, tmp_path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    marked[modality].save_as(file := tmp_path / "object.dcm")
    said = subprocess.run(["dciodvfy", file], capture_output=True, text=True).stderr
    assert [line for line in said.splitlines() if line.startswith("Error")] == []
    assert any(name in said for name in ("Segmentation", "3DSR", "EncapsulatedPDF", "SCImage"))


def test_dcmtk_unwraps_the_pdf_which_names_the_patient_the_case_and_the_accuracy(marked, tmp_path):
    if not shutil.which("dcm2pdf"):
        pytest.skip("DCMTK is not installed")
    marked["DOC"].save_as(tmp_path / "doc.dcm")
    subprocess.run(["dcm2pdf", "doc.dcm", "doc.pdf"], cwd=tmp_path, check=True)
    text = PdfReader(tmp_path / "doc.pdf").pages[0].extract_text()
    for words in ("Müller, Jörg", "case K7", "Our accuracy.", AUTOMATIC):
        assert words in text
    assert "replaces" not in text


def test_the_key_image_outlines_the_lesion_where_it_lies(marked):
    capture = marked["OT"]
    outline, scale = outline_pixels(capture), capture.Columns / 112
    # The slice's 100 columns are centred in a square of its 112 rows.
    corners = np.array([outline.min(axis=0), outline.max(axis=0)]) / scale - (0, 6)
    assert corners == pytest.approx(np.array([[30, 60], [42, 70]]), abs=1)
    assert list(capture.PatientOrientation) == ["L", "P"]
    assert capture.pixel_array[-24:].max() == 255, "the notice is burned in at the foot"


def test_a_lesion_on_plain_t1_alone_is_outlined_too(pipeline):
    made = built(pipeline, result_of(pipeline, Sequence.T1))
    assert len(outline_pixels(made["OT"], GREEN)) > 0
    for text in (made["OT"].ImageComments, pdf_text(made["DOC"])):
        assert "Green outline: lesion." in text
        assert "Amber" not in text


def test_a_sagittal_key_image_names_head_and_foot_as_dicom_does(pipeline):
    study = fuse([result := result_of(pipeline, orientation=(0, 1, 0, 0, 0, -1))], locate=False)
    ((_, content),) = PacsObjects(study, {0: result.scan.origin}, (), "", "").key_images()
    assert list(pydicom.dcmread(io.BytesIO(content)).PatientOrientation) == ["P", "F"]


def test_no_lesion_marked_says_that_it_rules_nothing_out(pipeline):
    made = built(pipeline, result_of(pipeline, marked=False))
    for text in (str(made["SR"].to_json_dict()), pdf_text(made["DOC"]), made["OT"].ImageComments):
        assert "No lesion marked" in text
        assert objects.NOT_RULED_OUT in text
    assert (made["SEG"].pixel_array.any(), len(outline_pixels(made["OT"]))) == (False, 0)


def test_a_refused_study_gets_its_reason_and_no_outline(pipeline):
    result = result_of(pipeline, marked=False)
    fields = dict.fromkeys(("finding", "label", "outline", "error_risk"))
    fields |= {"verdict": Verdict.REFUSED, "reasons": ("It looks like a knee.",)}
    made = built(pipeline, Result(result.analysis.model_copy(update=fields), result.scan))
    assert set(made) == {"DOC", "OT"}
    assert "It looks like a knee." in pdf_text(made["DOC"])
    assert "No lesion" not in pdf_text(made["DOC"]) + made["OT"].ImageComments


def test_without_positions_the_pdf_says_why_there_is_no_seg(pipeline):
    made = built(pipeline, result_of(pipeline, ImagePositionPatient=None))
    assert set(made) == {"DOC", "OT"}
    assert objects.NO_POSITIONS in pdf_text(made["DOC"])


FIRST = objects.Replaced(1, datetime(2026, 3, 2, 9, 30))


def test_an_incomplete_answer_says_so_in_every_object(pipeline):
    result = result_of(pipeline, marked=False)
    part = replace(result, analysis=result.analysis.model_copy(update={"complete": False}))
    made = built(pipeline, part, replaces=FIRST)
    for each in made.values():
        assert "update, PARTIAL" in each.SeriesDescription
        assert len(each.SeriesDescription) <= 64
    assert made["SR"].CompletionFlag == "PARTIAL"
    assert made["SEG"].SegmentSequence[0].SegmentLabel.startswith("Incomplete")
    for text in (str(made["SR"].to_json_dict()), made["OT"].ImageComments):
        assert objects.INCOMPLETE in text
        assert "The last was version 1 of 2026-03-02 09:30." in text


def test_an_update_lies_on_the_late_series_and_says_that_it_replaces(pipeline):
    earlier, late = result_of(pipeline), result_of(pipeline, Sequence.FLAIR)
    stored = replace(earlier, scan=replace(earlier.scan, origin=None))
    made = built(pipeline, stored, late, came_now=[1], replaces=FIRST)
    (referred,) = made["SEG"].ReferencedSeriesSequence
    assert referred.SeriesInstanceUID == late.scan.origin.tags.SeriesInstanceUID
    assert made["SEG"].pixel_array.sum() == earlier.mask.sum() + late.mask.sum()
    for text in (str(made["SR"].to_json_dict()), pdf_text(made["DOC"]), made["OT"].ImageComments):
        assert "It replaces any earlier result." in text
    assert "Müller" in pdf_text(made["DOC"])
    assert [each.SeriesNumber for each in made.values()] == [9911, 9912, 9913, 9914]
    assert all("update" in each.SeriesDescription for each in made.values())


def test_a_late_series_that_is_not_in_register_carries_no_outline(pipeline):
    late = result_of(pipeline, Sequence.FLAIR, ImagePositionPatient=None)
    made = built(pipeline, result_of(pipeline), late, came_now=[1], replaces=FIRST)
    assert set(made) == {"DOC", "OT"}
    assert objects.CAME_EARLIER in pdf_text(made["DOC"])
