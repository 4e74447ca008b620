"""One case's masks on its scan's grid, and what evaluations and cards count on them."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from candidscan.bench.scoring.boxes import LesionBox, boxes_around, match
from candidscan.bench.scoring.masks.lesionwise import (
    LesionRules,
    lesionwise_scores,
    panoptic_quality,
)
from candidscan.bench.scoring.masks.regions import MOST_SCORED_LABELS, Region, brats_doubt
from candidscan.bench.scoring.masks.surfaces import Mask
from candidscan.bench.scoring.overlap import COUNTS, score_outline
from candidscan.data.readers.masks import read_labels, read_mask
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.inference.measure.lesions import extent

Cells = dict[str, Any]
Labels = NDArray[Any]
REGION_SCORES = ("dice", "nsd", "hd95_mm", "lesion_dice", "lesion_hd95_mm", "pq")
EVERY_LESION = LesionRules()


@dataclass(frozen=True)
class MaskOptions:
    nsd_mm: float
    regions: tuple[Region, ...]
    lesions: LesionRules
    cavity: int = 0
    """The label of a resection cavity, which is no lesion; 0 without one."""


@dataclass(frozen=True, eq=False)
class Layers:
    """Label maps as (slice, row, column), on the scan's displayed grid."""

    scan: Scan
    truth: Labels | None
    """None where the case has no outline."""
    marked: Labels
    uncertain: Mask
    cavity: int = 0
    """As in `MaskOptions`."""

    @classmethod
    def of_reference(cls, case: Case, scan: Scan) -> Self:
        """Read a case's reference, with nothing marked yet.

        Raises UnreadableError for a mask that cannot be read.
        """
        nothing, doubted = np.zeros(scan.voxels.shape, bool), case.row.file("uncertain")
        truth: Labels | None = nothing if case.label == Label.NONE else None
        if case.mask:
            truth = read_labels(case.mask, scan)
        uncertain = read_mask(doubted, scan) if doubted else nothing
        # Only the grid is needed from here on, and a series keeps one of these for each row.
        grid_only = replace(scan, voxels=np.broadcast_to(np.float32(0), nothing.shape))
        return cls(grid_only, truth, nothing, uncertain)

    @cached_property
    def true_labels(self) -> list[int]:
        return [] if self.truth is None else _labels_of(self.truth)

    @cached_property
    def labels(self) -> list[int]:
        return _labels_of(self.marked)

    def sure(self, layer: Labels) -> Mask:
        """The lesions of a layer as one mask, without the uncertain region."""
        return np.asarray((layer > 0) & (layer != self.cavity) & ~self.uncertain)

    @property
    def true_finding(self) -> bool | None:
        """Whether the reference outlines a lesion; None without one, or if all is uncertain."""
        if self.truth is None or not self.sure(self.truth).any():
            return None if self.truth is None or {*self.true_labels} - {self.cavity} else False
        return True

    def score_outlines(self, options: MaskOptions) -> Cells:
        """The scores of all labels merged, then those of each region and each label."""
        if self.truth is None:
            return {}
        layers = (self.truth, self.marked, self.uncertain)
        box = extent((self.truth > 0) | (self.marked > 0) | self.uncertain)
        # Two slices at least, since a volume must not pass for a picture.
        box = (slice(max(box[0].start - 1, 0), box[0].stop + 1), *box[1:])
        truth, marked, uncertain = (layer[box] for layer in layers)
        spacing, present = self.scan.spacing, sorted({*self.true_labels, *self.labels})
        scored: dict[tuple[int, ...], Cells] = {}

        def scores(labels: tuple[int, ...]) -> Cells:
            own = tuple(each for each in present if each in labels)
            if own not in scored:
                pair = np.isin(truth, own), np.isin(marked, own)
                kept = (options.lesions.without_specks(m & ~uncertain, spacing) for m in pair)
                scored[own] = {
                    **score_outline(*pair, uncertain, spacing, nsd_mm=options.nsd_mm),
                    **lesionwise_scores(*pair, uncertain, spacing, options.lesions),
                    "pq": panoptic_quality(*kept),
                }
            return scored[own]

        is_brats = not (brats_doubt(self.true_labels) or brats_doubt(self.labels))
        regions = [region for region in options.regions if is_brats or not region.is_brats]
        if len(self.true_labels) <= MOST_SCORED_LABELS:
            regions += map(
                Region.of_label, sorted({*self.true_labels, *self.labels[:MOST_SCORED_LABELS]})
            )
        cells = scores(tuple(each for each in present if each != self.cavity)) | {
            "true_mask_labels": " ".join(map(str, self.true_labels)) or None,
            "mask_labels": " ".join(map(str, self.labels)) or None,
        }
        for region in regions:
            own = scores(region.labels)
            cells |= {f"{key}_{region.name}": own.get(key) for key in (*REGION_SCORES, *COUNTS)}
        return cells

    def score_boxes(
        self,
        true_boxes: list[LesionBox] | None,
        found: list[LesionBox] | None,
        *,
        label: str | None = None,
        rules: LesionRules = EVERY_LESION,
    ) -> Cells:
        """Hits and false boxes; nothing without a reference. Boxes that are None come from masks.

        With the case's `label`, a box hits only a lesion of its class. A box that hits nothing is
        forgiven when half of it is uncertain.
        """
        if true_boxes is None:
            if self.truth is None:
                return {}
            true_boxes = self._boxes(self.truth, rules)
        found = self._boxes(self.marked, rules) if found is None else found
        true_boxes = [replace(box, label=box.label or label or "") for box in true_boxes]
        uncertain, by_label = self.scan.to_source_slices(self.uncertain), label is not None
        judged = [
            (box.score, hit, box.label * by_label)
            for box, hit in zip(found, match(true_boxes, found, by_label=by_label), strict=True)
            if hit or np.count_nonzero(uncertain[box.index]) < max(box.size / 2, 1)
        ]
        hits = sum(hit for _, hit, _ in judged)
        return {
            "true_lesions": len(true_boxes),
            "found_lesions": hits,
            "false_lesions": len(judged) - hits,
            "lesion_labels": json.dumps([box.label * by_label for box in true_boxes]),
            "detections": json.dumps(judged),
        }

    def _boxes(self, layer: Labels, rules: LesionRules) -> list[LesionBox]:
        kept = rules.without_specks(self.sure(layer), self.scan.spacing)
        return boxes_around(self.scan.to_source_slices(kept))


def _labels_of(layer: Labels) -> list[int]:
    return [int(label) for label in np.unique(layer[layer > 0])]
