"""From the files of one upload to its rows in `cases.csv` and, for a series, in `series.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from candidscan.bench.running.uploads import in_slice_order, read_upload
from candidscan.bench.scoring.answers import SCORE_PREFIX, Answer
from candidscan.bench.scoring.boxes import LesionBox
from candidscan.bench.scoring.inputs.pairing import Offered
from candidscan.bench.scoring.masks.layers import Cells, Layers, MaskOptions
from candidscan.bench.scoring.masks.lesionwise import voxel_mm3
from candidscan.bench.scoring.masks.regions import brats_doubt
from candidscan.bench.scoring.overlap import describe_lesion
from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Spacing
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.readers.masks import read_labels
from candidscan.data.scan import Intensities, Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import column_name
from candidscan.data.vocabulary import FileKind, Label

CONTRADICTS = "its reference contradicts itself"
UNREAD = "its outline and lesions are not scored"
AS_EMPTY = "it counts as an empty mask"
IN_3D = "is_volume"
"""A cell that says whether the outlines are volumes in millimetres. No table keeps it."""
DIFFERS = "outline_differs"
"""A cell that says whether the model's finding and its outline disagree. No table keeps it."""


@dataclass(frozen=True)
class Job:
    rows: list[tuple[Case, Answer | None]]
    true_boxes: Mapping[str, list[LesionBox] | None]
    offered: Offered
    options: MaskOptions

    @property
    def masks(self) -> list[Path]:
        """The masks of both sides."""
        files = (each for case, _ in self.rows for each in case.files.items())
        named = [path for column, path in files if column != "image"]
        return named + [answer.mask for _, answer in self.rows if answer and answer.mask]

    @property
    def files(self) -> list[Path]:
        """The files that scoring may read."""
        return [case.image for case, _ in self.rows if case.has_image] + self.masks


class Scored(TypedDict):
    cases: list[Cells]
    series: list[Cells]


def score_upload(job: Job) -> Scored:
    """Score the rows of one upload.

    What cannot be read is named in its row's `problem`, and raises nothing.
    """
    rows, layers = {}, {}
    for case, answer in job.rows:
        rows[case.case_id], layers[case.case_id] = _score_case(case, answer, job)
    series = []
    if len(job.rows) > 1:
        series.append(_score_series([case for case, _ in job.rows], rows, layers, job))
    return {"cases": list(rows.values()), "series": series}


def _score_case(case: Case, given: Answer | None, job: Job) -> tuple[Cells, Layers | None]:
    answer, offered, true_boxes = given or Answer(), job.offered, job.true_boxes[case.case_id]
    problems = [] if given else ["it has no prediction, which counts as a miss"]
    true_finding = None if true_boxes is None else bool(true_boxes)
    if case.label and offered.findings_in_labels:
        true_finding = case.label != Label.NONE
    cells: Cells = {
        "case_id": case.case_id,
        "true_label": case.label or None,
        "true_finding": true_finding,
        "finding": answer.finding if offered.findings_in_labels else None,
        "label": answer.label or None,
        "probability": answer.probability,
        **{SCORE_PREFIX + column_name(name): score for name, score in answer.scores.items()},
    }
    layers = None
    if case.mask or offered.masks or offered.boxes:
        try:
            layers = replace(
                Layers.of_reference(case, grid_of(case, job.masks)), cavity=job.options.cavity
            )
        except UnreadableError as error:
            problems.append(f"{error}; {UNREAD}")
    if layers and case.has_image and not case.image.exists():
        problems.append(f"{case.image}: there is no such file; it is scored on its mask's grid")
    if cause := _contradiction(case, layers, true_boxes, offered):
        problems.append(f"{CONTRADICTS}: {cause}; it is left out")
        return cells | {
            "true_label": None,
            "true_finding": None,
            "problem": "; ".join(problems),
        }, None
    if layers and answer.mask:
        try:
            layers = replace(layers, marked=read_labels(answer.mask, layers.scan))
        except UnreadableError as error:
            problems.append(f"{error}; {AS_EMPTY}")
    if layers:
        problems += _doubts(layers, job)
        cells |= _score_layers(layers, job, case.label, true_boxes, answer.boxes)
        if answer.answered and answer.finding is None and (offered.masks or offered.boxes):
            cells["finding"] = bool(answer.boxes or layers.sure(layers.marked).any())
        elif not problems:
            cells[DIFFERS] = _outline_differs(answer, layers, offered)
    return cells | {"problem": "; ".join(problems) or None}, layers


def _outline_differs(answer: Answer, layers: Layers, offered: Offered) -> bool:
    if answer.finding is None:
        return False
    if offered.masks:
        return answer.finding != bool({*layers.labels} - {layers.cavity})
    if answer.finding:
        return offered.boxes and not answer.boxes
    # A detector may list boxes that lie below its own threshold.
    return any(box.score is None or box.score > 0.5 for box in answer.boxes or ())


def _contradiction(
    case: Case, layers: Layers | None, boxes: list[LesionBox] | None, offered: Offered
) -> str | None:
    """Say how the reference's label, mask and boxes disagree on whether there is a lesion."""
    stated: dict[str, bool | None] = {}
    if layers and case.mask:
        stated["its mask"] = layers.true_finding
    if boxes is not None:
        stated["its list of boxes"] = bool(boxes)
    if case.row.file("uncertain"):  # the lesion may lie in that region
        stated = {name: found for name, found in stated.items() if found}
    # For a model that only outlines, a patient's diagnosis may stand beside a slice without it.
    if case.label == Label.NONE or (case.label and offered.findings_in_labels and offered.findings):
        stated[f"its label “{case.label}”"] = case.label != Label.NONE
    says = {found: name for name, found in stated.items()}
    if True in says and False in says:
        return f"{says[True]} has a lesion, and {says[False]} has none"
    return None


def grid_of(case: Case, masks: Sequence[Path]) -> Scan:
    """Return the scan on whose grid the case is scored.

    That is the image. Without one, any of the masks gives the grid, and boxes need none.
    """
    if case.has_image and case.image != case.mask and case.image.exists():
        return read_upload([case]).scan
    if path := case.mask or case.row.file("uncertain") or next(iter(masks), None):
        scan = read_label_map(path)
    else:
        voxels = np.zeros((1, 1, 1), np.float32)
        scan = Scan(case.case_id, FileKind.PICTURE, voxels, Intensities.of(voxels))
    known = scan.spacing
    in_plane = known.in_plane or (case.pixel_mm, case.pixel_mm)
    return replace(scan, spacing=Spacing(*in_plane, known.between_slices or case.slice_mm))


def _doubts(layers: Layers, job: Job) -> list[str]:
    doubts = []
    if any(region.is_brats for region in job.options.regions):
        doubts += [
            f"its {side} mask {doubt}; it has no BraTS regions, so name your own in --region"
            for side, labels in (("reference", layers.true_labels), ("predicted", layers.labels))
            if (doubt := brats_doubt(labels))
        ]
    has_lesion = layers.true_labels or layers.labels
    if job.options.lesions.smallest_mm3 and has_lesion and not voxel_mm3(layers.scan.spacing):
        doubts.append("it needs pixel_mm and slice_mm, so its smallest lesions are all counted")
    return doubts


def _score_layers(
    layers: Layers,
    job: Job,
    label: str,
    true_boxes: list[LesionBox] | None,
    found: list[LesionBox] | None,
) -> Cells:
    offered, cells = job.offered, Cells()
    if layers.truth is not None:
        sure = layers.sure(layers.truth)
        cells |= describe_lesion(sure, layers.scan.spacing)
        cells["true_finding"] = layers.true_finding
        if offered.masks:
            cells |= layers.score_outlines(job.options)
            cells[IN_3D] = len(layers.truth) > 1 and bool(voxel_mm3(layers.scan.spacing))
    if not (offered.masks or offered.boxes):
        return cells
    return cells | layers.score_boxes(
        true_boxes,
        (found or []) if offered.boxes else None,
        label=label if offered.box_labels else None,
        rules=job.options.lesions,
    )


def _score_series(
    cases: list[Case], rows: dict[str, Cells], layers: dict[str, Layers | None], job: Job
) -> Cells:
    cells: Cells = {
        "case_id": cases[0].text("series_id"),
        "first_case_id": cases[0].case_id,
        "true_finding": _any([row["true_finding"] for row in rows.values()]),
        "finding": _any([row["finding"] for row in rows.values()]),
    }
    parts = [each for case in cases if (each := layers[case.case_id]) and each.truth is not None]
    if len(parts) < len(cases) or not job.offered.masks:
        return cells
    try:
        ordered = [layers[case.case_id] for case in in_slice_order(cases)]
    except UnreadableError as error:
        return cells | {"problem": f"{error.cause}; it is not scored in 3D"}
    if len({part.marked.shape for part in parts}) > 1 or len(parts[0].marked) > 1:
        return cells | {
            "problem": "its rows are not single slices of one size; it is not scored in 3D"
        }
    stacks = (
        np.concatenate([getattr(part, layer) for part in ordered])
        for layer in ("truth", "marked", "uncertain")
    )
    from_masks = replace(job, offered=replace(job.offered, boxes=False, box_labels=False))
    truth, marked, uncertain = stacks
    stacked = Layers(
        replace(parts[0].scan, grid=None), truth, marked, uncertain, job.options.cavity
    )
    cells["problem"] = "; ".join(_doubts(stacked, job)) or None
    return cells | _score_layers(stacked, from_masks, "", None, None)


def _any(findings: Sequence[bool | None]) -> bool | None:
    return True if any(findings) else None if None in findings else False
