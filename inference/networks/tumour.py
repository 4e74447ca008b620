"""The shipped tumour network."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TYPE_OUTPUTS, Sequence
from candidscan.inference.analysis import OUTLINE_ON, Outline
from candidscan.inference.networks.candidates import Candidates, Progress, SliceAnswer, gather
from candidscan.inference.networks.normalize import model_view
from candidscan.inference.networks.probability import NAME_FROM
from candidscan.inference.networks.runtime import Network
from candidscan.models.bundle import Bundle

MIRROR_FROM = "mirror_from"
"""Among a card's thresholds: the score from which a slice of a series is also read mirrored."""
# A slice of a series that scores higher than this is plain enough without a second look.
MIRROR_BELOW = 0.97
# The thresholds are chosen on slices this thick or thicker. Thin ones are scored in slabs of this
# depth, or a series of 176 slices would have seven times the chances of a false mark.
SLAB_MM = 4.0
OUTLINE_CHANNELS = (Outline.CORE, Outline.WHOLE)
SEQUENCE_INPUTS = (Sequence.T1C, Sequence.T1, Sequence.T2, Sequence.FLAIR)

Scores = NDArray[np.float32]


def sequence_input(sequence: str) -> Scores:
    """How the network is told the sequence. All zeros say that it is not known."""
    return np.array([sequence == each for each in SEQUENCE_INPUTS], np.float32)


class TumourModel:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card = bundle, bundle.card
        self.network = Network(bundle.weights)

    def outline_on(self, sequence: Sequence) -> Outline | None:
        return OUTLINE_ON[sequence]

    def types_on(self, sequence: Sequence) -> tuple[str, ...]:
        plain = sequence in (Sequence.T1, Sequence.T2) and NAME_FROM in self.card.thresholds
        return TYPE_OUTPUTS if plain or sequence is Sequence.T1C else ()

    def candidates(
        self, scan: Scan, sequence: Sequence, progress: Progress | None = None
    ) -> Candidates:
        between_mm = scan.spacing.between_slices if scan.evenly_spaced else None
        slab = max(1, round(SLAB_MM / (between_mm or SLAB_MM)))
        return gather(scan, partial(self._read_slice, sequence), progress, slab=slab)

    def _read_slice(self, sequence: Sequence, scan: Scan, index: int) -> SliceAnswer:
        image, frame = model_view(scan, index, size_px=self.card.input_px)
        outline, evidence, types = self._look(image, sequence)
        score, mirror_gap = float(evidence.max()), 0.0
        if self._needs_second_look(scan, score):
            other_outline, other_evidence, other_types = self._look(image[:, ::-1].copy(), sequence)
            mirror_gap = abs(score - float(other_evidence.max()))
            outline = (outline + other_outline[:, ::-1]) / 2
            evidence, types = (evidence + other_evidence[:, ::-1]) / 2, (types + other_types) / 2
        return SliceAnswer(frame, outline, evidence, types, mirror_gap)

    def _needs_second_look(self, scan: Scan, score: float) -> bool:
        lowest = self.card.thresholds.get(MIRROR_FROM)
        return lowest is not None and (len(scan.voxels) == 1 or lowest <= score < MIRROR_BELOW)

    def _look(self, image: Scores, sequence: Sequence) -> tuple[Scores, Scores, Scores]:
        """The outline scores, those times the scores of a tumour being there, and the types'."""
        outlines, presence, types = self.network(
            image, "outline", "presence", "type", sequence=sequence_input(sequence)
        )
        # A model that a site fine-tuned under an earlier release has one channel for both outlines.
        channel = min(OUTLINE_CHANNELS.index(OUTLINE_ON[sequence]), len(outlines) - 1)
        outline = special.expit(outlines[channel])
        return outline, outline * special.expit(presence[channel]), special.softmax(types)
