"""YOLO's outputs, against pycocotools' boxes and overlaps and Pillow's resizing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco

from candidscan.inference.networks.pictures import picture_view
from candidscan.inference.networks.yolo import painted
from candidscan.models.description import Description
from tests.builders import plain_scan

SIZE, BOXES = (48, 64), 12
FIELDS = {"name": "a", "sequences": "T1c", "test_tier": "external", "test_data": "made up"}


def described(**fields):
    return Description(**FIELDS | {"kind": "detector", "labels": ["glioma", "cyst"]} | fields)


def survivors(boxes, scores):
    kept = []
    for number in np.argsort(-scores):
        overlaps = coco.iou(boxes[[number]], boxes[kept], [0] * len(kept)) if kept else [0]
        if scores[number] >= 0.5 and np.max(overlaps) <= 0.45:
            kept.append(number)
    return kept


@pytest.mark.parametrize("layout", ["yolov8", "yolov5", "corners"])
@given(seed=st.integers(0, 999), masks=st.booleans())
def test_the_outline_is_that_of_the_surviving_boxes_or_their_masks(layout, seed, masks):
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.integers(0, 24, (BOXES, 2)), rng.integers(12, 24, (BOXES, 2))]) * 1.0
    scores, weights = rng.random((BOXES, 2)) ** 2, rng.normal(size=(BOXES, 3 * masks))
    prototypes = rng.normal(size=(1, 3, 12, 16)).astype("f4") if masks else None
    corner, sides = boxes[:, :2], boxes[:, 2:]
    columns = {
        "yolov8": [corner + sides / 2, sides, scores],
        "yolov5": [corner + sides / 2, sides, np.full((BOXES, 1), 1.0), scores],
        "corners": [corner, corner + sides, scores.max(1)[:, None], scores.argmax(1)[:, None]],
    }
    rows = np.hstack([*columns[layout], weights]).astype("f4")
    output = (rows.T if layout == "yolov8" else rows)[None]
    own = described(layout=layout, kind="segmenter" if masks else "detector")

    expected = np.zeros(SIZE, bool)
    for number in survivors(boxes, scores.max(axis=1)):
        inside = coco.decode(coco.frPyObjects(boxes[[number]], *SIZE))[..., 0] > 0
        if masks:
            logits = Image.fromarray(np.einsum("m,mhw->hw", weights[number], prototypes[0]))
            inside &= np.asarray(logits.resize(SIZE[::-1], Image.Resampling.BILINEAR)) > 0
        expected |= inside
    assert np.array_equal(painted(output, prototypes, own, SIZE)[1] >= 0.5, expected)


@pytest.mark.parametrize("framing", ["whole", "stretch", "letterbox", "centre"])
@pytest.mark.parametrize("shape", [(200, 120), (90, 200)])
def test_a_mark_on_an_input_that_is_not_square_finds_its_way_back(framing, shape):
    picture = np.zeros(shape, np.float32)
    picture[shape[0] // 2 - 20 : shape[0] // 2 + 10, shape[1] // 2 - 5 : shape[1] // 2 + 30] = 255
    image, frame = picture_view(plain_scan([picture]), 0, described(framing=framing), (96, 128))
    assert image.shape == (96, 128)
    assert image[0, 0] == pytest.approx(114 / 255 * (framing == "letterbox"), abs=1e-6)
    assert np.count_nonzero((frame.paste(image) > 0.5) ^ (picture > 0)) < 70
