from itertools import cycle

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from tests.builders import only_scan, picture_bytes
from tests.screenshots import THEMES, annotated, screenshot

SIDE_PX = 560


@pytest.fixture(scope="module")
def slices(corpus, pipeline):
    """Validation slices with and without a tumour, each with its clean result."""
    cases = cases_in(Split.VALIDATION, read_sources(corpus, ("cheng", "lgg")))
    cases = [c for c in cases if c.text("dataset") == "cheng" or 8 < (c.slice_index or 0) < 22]
    size, method = (SIDE_PX, SIDE_PX), Image.Resampling.BICUBIC
    pictures = [Image.open(case.image).resize(size, method) for case in cases[:: len(cases) // 50]]
    results = [(picture, analyze(pipeline, picture)) for picture in pictures]
    return [(picture, result) for picture, result in results if result.mask is not None]


def analyze(pipeline, picture):
    return pipeline.analyze(only_scan({"a.png": picture_bytes(picture, compress_level=1)}))


def test_a_screenshot_gives_the_answer_of_the_clean_slice(pipeline, slices):
    same, overlap, total = [], 0, 0
    for (picture, clean), theme in zip(slices, cycle(THEMES)):
        shot = screenshot(picture, theme, SIDE_PX)
        result = analyze(pipeline, shot.picture)
        same.append(result.analysis.label == clean.analysis.label)
        if same[-1]:
            overlap += (result.mask[0][shot.place] & clean.mask[0]).sum()
            total += result.mask.sum() + clean.mask.sum()
    print(f"the same label on {sum(same)} of {len(same)} slices")
    # Resampling differs by a pixel, which can tip a close call.
    assert np.mean(same) >= 0.94
    assert 2 * overlap / total > 0.93


@pytest.mark.parametrize("colours", ["white", "yellow red"])
def test_arrows_and_calipers_are_not_marked(pipeline, slices, colours):
    rng, same, marked = np.random.default_rng(0), [], []
    for (picture, clean), colour in zip(slices, cycle(colours.split())):
        drawn = annotated(picture, rng.uniform(0.4, 0.6, 2) * SIDE_PX, colour, rng.uniform(0, 6))
        ink = (np.asarray(drawn) != np.asarray(picture.convert("RGB"))).any(axis=-1)
        result = analyze(pipeline, drawn)
        same.append(result.analysis.label == clean.analysis.label)
        new = [] if result.mask is None else new_lesions(result.mask[0], clean.mask[0])
        marked.append(any((lesion & ink).any() for lesion in new))
    print(f"{colours}: the same label on {sum(same)} of {len(same)}, marked on {sum(marked)}")
    assert np.mean(marked) <= 0.04
    # White marks cannot be told from fat and vessels safely, so they stay and can hide a lesion.
    assert np.mean(same) >= (0.8 if colours == "white" else 0.96)


def new_lesions(mask, before):
    regions, count = ndimage.label(mask)
    return [regions == n for n in range(1, count + 1) if not before[regions == n].any()]
