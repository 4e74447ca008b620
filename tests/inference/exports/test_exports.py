import io
import json

import numpy as np
import pytest
from PIL import Image

from candidscan.data.vocabulary import Export
from candidscan.inference.exports.kinds import export
from candidscan.inference.wording import AUTOMATIC
from tests.builders import dicom_files, head_volume, marked_result, noise, only_scan, plain_scan


@pytest.fixture(scope="module")
def result(pipeline):
    scan = only_scan(dicom_files(head_volume(3)))
    mask = np.zeros(scan.voxels.shape, bool)
    mask[1, 60:90, 180:220] = True
    mask[1, 200, 20:200:6] = True
    return marked_result(pipeline, scan, mask)


def content(kind, result, pipeline):
    (file,) = export(kind, result, pipeline.cards, "case X")
    return file.content


@pytest.mark.parametrize("drawn_px", [2000, 128])
def test_the_overlay_outlines_the_lesion_where_it_is(result, pipeline, drawn_px, monkeypatch):
    monkeypatch.setattr("candidscan.inference.exports.planes.LONGEST_DRAWN_PX", drawn_px)
    picture = Image.open(io.BytesIO(content(Export.OVERLAY, result, pipeline)))
    red, _, blue, _ = np.asarray(picture, int)[: picture.width // 2].transpose(2, 0, 1)
    outline = np.argwhere(red - blue > 150) * 256 / picture.width
    assert [*outline.min(axis=0), *outline.max(axis=0)] == pytest.approx([60, 180, 90, 220], abs=1)
    assert picture.info["Description"] == AUTOMATIC


def test_the_json_holds_the_answer_and_the_notice(result, pipeline):
    fields = json.loads(content(Export.JSON, result, pipeline))
    assert (fields["notice"], fields["slices"], len(fields["lesions"])) == (AUTOMATIC, 3, 31)


def test_a_refusal_exports_only_its_words(pipeline):
    refused = pipeline.analyze(plain_scan(noise(1, 200, 200)))
    assert [kind for kind in Export if export(kind, refused, pipeline.cards, "")] == ["json", "pdf"]
