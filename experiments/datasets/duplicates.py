"""How many known copies the duplicate finder finds in the corpus, and whom it joins wrongly."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candidscan.bench.datasets.checks.duplicates import COLUMNS, Pair, find_duplicates
from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.damage import jpeg
from candidscan.bench.running.jobs import Track
from candidscan.bench.stored_results import CASES_FILE, SUMMARY_FILE, write_cases
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.spreadsheet import write_frame

ORIGINALS = ("cheng", "lgg", "brats18", "ixi")
PAIRS_FILE = "pairs.csv"
PLANTED_EACH = 50
COPY_OF = "copy of "

Picture = NDArray[Any]
Rng = np.random.Generator


def _re_encoded(picture: Picture, rng: Rng) -> Picture:
    return jpeg(picture, int(rng.integers(30, 80)))


def _resized(picture: Picture, rng: Rng) -> Picture:
    across, down = rng.uniform(0.6, 2) * rng.uniform(0.9, 1.1, 2)
    return cv2.resize(picture, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)


def _flipped(picture: Picture, rng: Rng) -> Picture:
    return np.ascontiguousarray(np.rot90(picture[:, ::-1], int(rng.integers(4))))


def _cropped(picture: Picture, rng: Rng) -> Picture:
    (top, left), (bottom, right) = (rng.uniform(0, 0.25, (2, 2)) * picture.shape).astype(int)
    return picture[top : len(picture) - bottom, left : picture.shape[1] - right]


def _re_windowed(picture: Picture, rng: Rng) -> Picture:
    low, high = rng.uniform((0, 0.65), (0.1, 1.2)) * np.percentile(picture, 99.9)
    shades = ((picture - low) / (high - low)).clip(0, 1) ** np.exp(rng.uniform(-0.5, 0.5))
    return np.asarray(255 * shades, np.uint8)


def _all_at_once(picture: Picture, rng: Rng) -> Picture:
    for change in (_cropped, _flipped, _re_windowed, _resized, _re_encoded):
        picture = change(picture, rng)
    return picture


CHANGES: dict[str, Callable[[Picture, Rng], Picture]] = {
    "re-encoded": _re_encoded,
    "resized": _resized,
    "flipped": _flipped,
    "cropped": _cropped,
    "re-windowed": _re_windowed,
    "all five": _all_at_once,
}


def run_duplicates_experiment(corpus: Path, out: Path, track: Track) -> None:
    originals, reposted = read_sources(corpus, ORIGINALS), read_sources(corpus, ["reposted"])
    known = [
        (case.case_id, case.text("note").removeprefix(COPY_OF), "reposted")
        for case in reposted
        if case.text("note").startswith(COPY_OF)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        planted = list(_plant(originals, Path(scratch)))
        known += [(copy.case_id, original.case_id, change) for copy, original, change in planted]
        cases = originals + reposted + [copy for copy, _, _ in planted]
        started = time.perf_counter()
        pairs, errors = find_duplicates(cases, track=track)
        seconds = time.perf_counter() - started
    if errors:
        raise errors[0]
    scores = {(pair.second.case_id, pair.first.case_id): pair.similarity for pair in pairs}
    table = pd.DataFrame(known, columns=["case_id", "original", "kind"])
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, table.assign(similarity=[scores.get(each[:2]) for each in known]).round(4))
    write_frame(out / PAIRS_FILE, _among(originals, pairs))
    write_frame(out / SUMMARY_FILE, summarize_duplicates(out, len(cases), seconds))


def _plant(originals: Sequence[Case], folder: Path) -> Iterator[tuple[Case, Case, str]]:
    """Make changed copies of test patients' tumour slices.

    The threshold was chosen on training patients.
    """
    pool = [case for case in cases_in(Split.TEST, originals) if case.mask]
    rng = np.random.default_rng(0)
    for number, chosen in enumerate(rng.choice(len(pool), PLANTED_EACH * len(CHANGES), False)):
        original, change = pool[chosen], list(CHANGES)[number % len(CHANGES)]
        picture = read_one(original.image).voxels[0].astype(np.uint8)
        path = folder / f"{number}.png"
        cv2.imwrite(path, CHANGES[change](picture, rng))
        row = replace(original.row, cells={**original.row.cells, "image": str(path)})
        yield replace(original, case_id=f"planted-{number}", row=row), original, change


def _among(originals: Sequence[Case], pairs: Sequence[Pair]) -> pd.DataFrame:
    names = {case.case_id for case in originals}
    rows = [pair.cells for pair in pairs if pair.second.case_id in names]
    return pd.DataFrame(rows, columns=COLUMNS)


def summarize_duplicates(folder: Path, images: int, seconds: float) -> pd.DataFrame:
    known, pairs = pd.read_csv(folder / CASES_FILE), pd.read_csv(folder / PAIRS_FILE)
    found = known.similarity.notna().groupby(known.kind, sort=False).agg(["sum", "size"])
    across = pairs[pairs.patient_a != pairs.patient_b]
    rows = [(f"copies found: {kind}", *counts) for kind, counts in found.iterrows()] + [
        ("pairs within one patient ID", len(pairs) - len(across), None),
        ("pairs across patient IDs", len(across), None),
        ("images", images, None),
        ("seconds", round(seconds), None),
    ]
    return pd.DataFrame(rows, columns=["measure", "count", "of"]).convert_dtypes()
