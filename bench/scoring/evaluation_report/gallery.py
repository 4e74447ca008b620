"""A model's worst cases, each drawn with the reference's outline and the model's."""

import base64
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candidscan.bench.scoring.answers import Answer
from candidscan.bench.scoring.boxes import LesionBox
from candidscan.bench.scoring.cases import grid_of
from candidscan.bench.scoring.inputs.columns import has_outlines
from candidscan.bench.scoring.inputs.pairing import Pairing
from candidscan.bench.scoring.masks.layers import Layers
from candidscan.bench.scoring.masks.surfaces import Mask
from candidscan.bench.scoring.outcomes import Types, finding_scores, numbers
from candidscan.bench.scoring.statistics import Flags, Values
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.masks import read_labels
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label

MOST_CASES, MOST_BOXES, COLUMNS, SIDE_PX = 12, 20, 4, 384
# Okabe and Ito's sky blue and orange, in OpenCV's order of blue, green and red.
REFERENCE_COLOUR, MODEL_COLOUR = (233, 180, 86), (0, 159, 230)
Picture = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class WorstCase:
    letter: str
    case_id: str
    patient_id: str
    error: str
    """What went wrong, in words."""
    picture: Picture | None
    """None where the case has neither an image nor a mask that can be read."""
    is_outlined: bool
    """Whether the reference or the model gives masks or boxes."""


def worst_cases(table: pd.DataFrame, pairing: Pairing, *, drawn: bool) -> list[WorstCase]:
    """Return the worst cases of each kind of error, at most one for a patient in each kind."""
    kinds = [
        errors[~table.patient_id[errors.index].duplicated()] for errors in _errors(table, pairing)
    ]
    # The kinds take turns, so that many misses leave room for the poorest outlines.
    turns = sorted((rank, n) for n, errors in enumerate(kinds) for rank in range(len(errors)))
    chosen = sorted((n, rank) for rank, n in turns[:MOST_CASES])
    worst = []
    for letter, (kind, rank) in zip(ascii_uppercase, chosen, strict=False):
        case = pairing.cases[kinds[kind].index[rank]]
        error, picture = kinds[kind].iloc[rank], _draw(case, pairing) if drawn else None
        is_outlined = has_outlines([case]) or pairing.offered.masks or pairing.offered.boxes
        worst.append(WorstCase(letter, case.case_id, case.patient_id, error, picture, is_outlined))
    return worst


def legend(cases: Sequence[WorstCase], *, has_volumes: bool) -> str:
    """Return the sentences that explain the pictures."""
    if not any(case.is_outlined for case in cases):
        return "The model gives no outlines, so each panel shows the image alone."
    choice = " Each panel shows the slice where they differ most, preferring those that hold both."
    return "The reference is blue, and the model's answer is orange." + choice * has_volumes


def _errors(table: pd.DataFrame, pairing: Pairing) -> Iterator[pd.Series]:
    """Yield, for each kind of error, the words for each such case by row, worst first."""

    def ranked(among: Flags, badness: Values, words: Callable[[int], str]) -> pd.Series:
        rows = np.flatnonzero(among)
        rows = rows[np.argsort(-np.nan_to_num(badness)[rows], kind="stable")]
        return pd.Series([words(row) for row in rows.tolist()], rows, object)

    true, marked, dice = (numbers(table, name) for name in ("true_px", "marked_px", "dice"))
    lesions, found, false = (numbers(table, f"{x}_lesions") for x in ("true", "found", "false"))
    types = Types.of(table)
    if np.isfinite(dice).any():
        yield ranked((true > 0) & (marked > 0) & (dice < 1), -dice, lambda n: f"Dice {dice[n]:.2f}")
        yield ranked((true > 0) & (marked == 0), true, lambda _: "Missed")
        yield ranked((true == 0) & (marked > 0), marked, lambda _: "Marked without a lesion")
    elif pairing.offered.boxes and np.isfinite(lesions).any():
        missed = lesions - found
        words = "Lesions missed: {:.0f} of {:.0f}. False boxes: {:.0f}".format
        for among in (missed > 0, (missed == 0) & (false > 0)):
            yield ranked(among, missed + false, lambda n: words(missed[n], lesions[n], false[n]))
    elif types.labelled.any():
        truth, said = (
            column.astype(object).fillna("").replace(Label.NONE, "no tumour").tolist()
            for column in (table.true_label, table.label)
        )
        scores = ["" if np.isnan(x) else f", with a score of {x:.2f}" for x in types.confidence]
        yield ranked(
            types.labelled & ~types.right,
            types.confidence,
            lambda n: (
                f"“{truth[n]}” "
                + (f"taken for “{said[n]}”{scores[n]}" if said[n] else "unanswered")
            ),
        )
    else:
        present, given = numbers(table, "true_finding"), numbers(table, "finding")
        score = finding_scores(table)[2]
        yield ranked((present == 1) & (given != 1), -score, lambda _: "Missed")
        yield ranked((present == 0) & (given == 1), score, lambda _: "Marked without a lesion")


def _draw(case: Case, pairing: Pairing) -> Picture | None:
    answer = pairing.answers.get(case.case_id, Answer())
    try:
        scan = grid_of(case, [answer.mask] if answer.mask else [])
        layers = Layers.of_reference(case, scan)
        marked = [read_labels(answer.mask, scan) > 0] if answer.mask else []
    except UnreadableError:  # the report names it among its problems
        return None
    if scan.voxels.size == 1:
        return None
    truth = [layers.truth > 0] if case.mask and layers.truth is not None else []
    truth = truth or _filled(pairing.true_boxes[case.case_id] or (), scan)
    marked = marked or _filled(answer.boxes or (), scan)
    nothing = np.zeros(scan.voxels.shape, bool)
    true, own = (np.any([nothing, *masks], axis=0) for masks in (truth, marked))
    has_both = true.any(axis=(1, 2)) & own.any(axis=(1, 2))
    differing = (true ^ own).sum(axis=(1, 2)) + has_both * true[0].size
    shown = int(differing.argmax()) if differing.any() else len(true) // 2

    extent = np.multiply(true.shape[1:], scan.spacing.in_plane or 1)
    height, width = np.maximum(extent * SIDE_PX / extent.max(), 1).round().astype(int).tolist()
    picture = np.zeros((height, width, 3), np.uint8)
    if case.row.file("image") not in (None, case.mask) and case.image.exists():
        grey = cv2.resize(scan.voxels[shown].astype(np.float32), (width, height))
        low, high = np.percentile(grey, (0.5, 99.5))
        picture[:] = np.interp(grey, (low, max(high, low + 1e-6)), (0, 255))[..., None]
    # The reference's line is the wider, so that it shows where the model's lies on it.
    for masks, colour, line in ((truth, REFERENCE_COLOUR, 3), (marked, MODEL_COLOUR, 2)):
        for mask in masks:
            covered = cv2.resize(
                mask[shown] * np.uint8(255), (width, height), None, 0, 0, cv2.INTER_AREA
            )
            edges, _ = cv2.findContours(covered, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(picture, edges, -1, colour, line)
    top, left = (SIDE_PX - height) // 2, (SIDE_PX - width) // 2
    margins = (top, SIDE_PX - height - top), (left, SIDE_PX - width - left), (0, 0)
    return np.pad(picture, margins)


def _filled(boxes: Sequence[LesionBox], scan: Scan) -> list[Mask]:
    """Return each of the highest-scoring boxes as a mask on the displayed grid."""
    masks = []
    for box in sorted(boxes, key=lambda each: -(each.score or 0))[:MOST_BOXES]:
        masks.append(np.zeros(scan.voxels.shape, bool))
        scan.to_source_slices(masks[-1])[box.index] = True
    return masks


def as_data_url(picture: Picture) -> str:
    """Return the picture for an `img` in a page that loads nothing."""
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(cv2.imencode(".jpg", picture)[1].tobytes()).decode()
    )


def contact_sheet(cases: Sequence[WorstCase]) -> bytes | None:
    """Return the pictures as one figure with lettered panels, or None without any."""
    panels = []
    for case in cases:
        if case.picture is not None:
            panel = cv2.copyMakeBorder(
                case.picture, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255,) * 3
            )
            cv2.rectangle(panel, (2, 2), (46, 46), (0, 0, 0), cv2.FILLED)
            cv2.putText(panel, case.letter, (12, 36), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 2)
            panels.append(panel)
    if not panels:
        return None
    panels += [np.full_like(panels[0], 255)] * (-len(panels) % COLUMNS)
    rows = [np.hstack(panels[start : start + COLUMNS]) for start in range(0, len(panels), COLUMNS)]
    return cv2.imencode(".png", np.vstack(rows))[1].tobytes()
