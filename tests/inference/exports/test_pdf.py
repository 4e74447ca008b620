import io
from dataclasses import replace

import numpy as np
import pypdf
import pytest

from candidscan.data.vocabulary import Export, Sequence
from candidscan.inference.exports.key_images import key_images
from candidscan.inference.exports.kinds import export
from candidscan.inference.exports.planes import calipers, sections
from candidscan.inference.fusion.alone import study_alone
from candidscan.inference.wording import AUTOMATIC
from tests.builders import dicom_files, marked_result, noise, only_scan, plain_scan

SHAPE, STEPS_MM = (21, 80, 100), (2, 1, 0.5)
CENTRE, RADII_MM = (12, 30, 60), (9, 20, 12)
TAGS = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientName": "Müller <b>^Пётр=山田^太郎",
    "PatientID": "P&77",
    "PatientBirthDate": "19471103",
    "StudyDate": "20190817",
    "AccessionNumber": "A-123",
}


@pytest.fixture(scope="module")
def result(pipeline):
    """An ellipsoid on voxels with three different sides."""
    scan = only_scan(dicom_files(noise(*SHAPE), spacing=STEPS_MM[1:], step=STEPS_MM[0], **TAGS))
    offsets = (np.moveaxis(np.indices(SHAPE), 0, -1) - CENTRE) * STEPS_MM / RADII_MM
    return marked_result(pipeline, scan, np.linalg.norm(offsets, axis=-1) < 1)


def pages(result, pipeline, **options):
    (file,) = export(Export.PDF, result, pipeline.cards, "case X", **options)
    read = pypdf.PdfReader(io.BytesIO(file.content)).pages
    return [" ".join(page.extract_text().split()) for page in read]


def changed(result, **fields):
    return replace(result, analysis=result.analysis.model_copy(update=fields))


def test_one_page_holds_what_a_radiologist_files(result, pipeline):
    options = {"field_accuracy": "Wrong on 12.5% here.", "change": ["Lesion 1 is new."]}
    (text,) = pages(changed(result, sequence=Sequence.FLAIR), pipeline, **options)
    lesion = result.analysis.lesions[0]
    for words in (
        *(
            "case X",
            "Müller <b>, Пётр",
            "山田",
            "ID P&77",
            "born 1947-11-03",
            "2019-08-17",
            "A-123",
        ),
        *("axial, 21 slices", f"{lesion.volume_ml:.1f} ml", "image 112", "Lesion 1 is new."),
        *("Development (", "External (", "on FLAIR", "Wrong on 12.5% here.", AUTOMATIC),
    ):
        assert words in text
    assert [word for word in ("No field accuracy", "on T1c", "lgg", "africa") if word in text] == []


def test_a_stored_scan_names_nobody(result, pipeline):
    (text,) = pages(replace(result, scan=replace(result.scan, origin=None)), pipeline)
    assert ("P&77" in text, "No earlier study" in text) == (False, True)


def test_no_caveat_is_cut_and_every_page_says_whose_it_is(result, pipeline):
    caveats = tuple(f"Caveat {number}: " + "many words " * 20 + "end." for number in range(30))
    texts = pages(changed(result, caveats=caveats), pipeline)
    assert all(caveat in " ".join(texts) for caveat in caveats)
    assert ["P&77" in text and AUTOMATIC in text for text in texts] == [True, True]


def test_calipers_span_the_lesion_in_each_plane(result):
    (image,) = key_images(study_alone(result))
    planes = list(sections(result.scan))
    assert ["".join(plane.letters) for plane in planes] == ["ALPR", "SLIR", "SPIA"]
    axial, coronal, sagittal = (calipers(image, plane) for plane in planes)
    lengths = [np.linalg.norm(end - start) for start, end in (*axial, *coronal, *sagittal)]
    assert lengths == pytest.approx([40, 24, 24, 40], abs=1.3)
    lesion = result.analysis.lesions[0]
    assert lengths[:2] == pytest.approx([lesion.longest_mm, lesion.perpendicular_mm], abs=0.06)
    middles = [chord.mean(axis=0) for chord in (*axial, *coronal, *sagittal)]
    assert np.array(middles) == pytest.approx(np.array([[30, 30]] * 2 + [[16, 30]] * 2), abs=4)


def test_a_picture_without_a_scale_gets_one_plane_and_no_calipers(pipeline):
    mask = np.pad(np.ones((1, 10, 20), bool), ((0, 0), (20, 20), (20, 20)))
    picture = marked_result(pipeline, plain_scan(noise(*mask.shape)), mask)
    (plane,) = sections(picture.scan)
    assert calipers(key_images(study_alone(picture))[0], plane) == []
    assert "box of 20 × 10 px" in pages(picture, pipeline)[0]
