"""How much of the answer can be had without looking at the lesion."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import BRAIN_SOURCES, cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.scoring.overlap import true_mask
from candidscan.bench.stored_results import (
    BLANKED,
    COMMONEST,
    GLIOMA_SOURCE,
    INTACT,
    MARKED,
    SHAPE,
    SHAPE_AND_PLACE,
    SOURCE,
    THUMBNAIL,
    THUMBNAIL_PX,
    TYPE,
)
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label, Sequence
from candidscan.data.vocabulary import Sequence as MrSequence
from candidscan.data.window import HEAD_LEVEL
from candidscan.experiments.store import store_shares
from candidscan.inference.marking import Cutoffs
from candidscan.inference.networks.normalize import normalize_slice
from candidscan.inference.networks.probability import among_three
from candidscan.inference.pipeline import Pipeline

VIEW_PX = 128
# The blank reaches this far past the outline, in pixels of the corpus's 256.
BLANK_MARGIN_PX = 5

Features = dict[str, NDArray[np.float32]]
Outcome = tuple[str, str, Case, bool]


def run_shortcuts_experiment(corpus: Path, pipeline: Pipeline, out: Path, track: Track) -> None:
    """Simple classifiers learn on the training patients. Everything is scored on test patients."""
    every = read_sources(corpus, BRAIN_SOURCES)
    cheng = [case for case in every if case.dataset == "cheng"]
    gliomas = [c for c in every if c.label == Label.GLIOMA and c.text("sequence") == MrSequence.T1C]
    features = {case.case_id: _features(case) for case in track(every, "Features", len(every))}
    tests = cases_in(Split.TEST, cheng)
    outcomes = [
        *_guessed(TYPE, cheng, "label", features, (SHAPE, SHAPE_AND_PLACE)),
        *(each for case in track(tests, "Blanking", len(tests)) for each in _read(case, pipeline)),
        *_guessed(SOURCE, every, "dataset", features, (THUMBNAIL,)),
        *_guessed(GLIOMA_SOURCE, gliomas, "dataset", features, (THUMBNAIL,)),
    ]
    rows = [(what, how, c.case_id, c.patient_id, value) for what, how, c, value in outcomes]
    columns = ["measure", "given", "case_id", "patient_id", "value"]
    store_shares(out, pd.DataFrame(rows, columns=columns), pipeline.cards)


def _features(case: Case) -> Features:
    """The silhouette gives the plane and the level of a slice, and nothing inside the head."""
    scan = read_one(case.image)
    middle, truth = len(scan.voxels) // 2, true_mask(case, scan)
    image, frame = normalize_slice(scan.voxels[middle], size_px=VIEW_PX)
    head = ndimage.binary_fill_holes(ndimage.binary_closing(image > HEAD_LEVEL, iterations=4))
    features = {SHAPE: _shrunk(head.astype(np.float32)), THUMBNAIL: _shrunk(image)}
    if truth is not None and truth[middle].any():
        centre = np.argwhere(truth[middle]).mean(axis=0) - (frame.top, frame.left)
        place = centre / (frame.height, frame.width)
        # Repeated, so that the trees look at these two as often as at the silhouette's many pixels.
        features[SHAPE_AND_PLACE] = np.append(features[SHAPE], np.repeat(place, VIEW_PX))
    return features


def _shrunk(image: NDArray[np.float32]) -> NDArray[np.float32]:
    small = cv2.resize(image, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32).ravel()


def _guessed(
    measure: str, cases: list[Case], column: str, known: dict[str, Features], ways: Iterable[str]
) -> Iterator[Outcome]:
    train, test = cases_in(Split.TRAIN, cases), cases_in(Split.TEST, cases)
    from sklearn.dummy import DummyClassifier  # slow, and the app imports this module's words
    from sklearn.ensemble import ExtraTreesClassifier

    classifiers = {COMMONEST: (DummyClassifier(), THUMBNAIL)}
    classifiers |= {way: (ExtraTreesClassifier(300, random_state=0), way) for way in ways}
    for name, (classifier, kind) in classifiers.items():
        classifier.fit([known[c.case_id][kind] for c in train], [c.text(column) for c in train])
        guesses = classifier.predict([known[case.case_id][kind] for case in test])
        for case, guess in zip(test, guesses, strict=True):
            yield measure, name, case, guess == case.text(column)


def _read(case: Case, pipeline: Pipeline) -> Iterator[Outcome]:
    """The network alone, without the input check. It must name a type even with nothing marked."""
    scan, model = read_one(case.image), pipeline.tumour
    blanked = painted_out(scan.voxels[0], np.asarray(true_mask(case, scan))[0])
    for name, voxels in ((INTACT, scan.voxels), (BLANKED, blanked[None])):
        found = model.candidates(replace(scan, voxels=voxels), Sequence.T1C)
        mask = found.mask(Cutoffs.of(model.card.thresholds, found, Sequence.T1C).mark)
        votes = among_three(found.type_vote(mask))
        yield TYPE, name, case, max(votes, key=votes.__getitem__) == case.label
        yield MARKED, name, case, bool(mask.any())


def painted_out(values: NDArray[np.float32], lesion: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Filled from its surroundings (Telea, 2004). The smooth patch and any mass effect remain."""
    hole = ndimage.binary_dilation(lesion, iterations=BLANK_MARGIN_PX).astype(np.uint8)
    return cv2.inpaint(values.astype(np.uint8), hole, 3, cv2.INPAINT_TELEA).astype(np.float32)
