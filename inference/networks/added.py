"""Serving someone else's segmenter, classifier or detector, as its description says."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence
from candidscan.inference.analysis import Outline
from candidscan.inference.networks.candidates import Candidates, Progress, SliceAnswer, gather
from candidscan.inference.networks.detections import painted_boxes
from candidscan.inference.networks.normalize import model_view, whole_view
from candidscan.inference.networks.runtime import ForeignNetwork
from candidscan.models.bundle import Bundle, BundleError
from candidscan.models.description import OUTLINE_SCORE, Activation, Description, Framing, Kind

Scores = NDArray[np.float32]
OUTLINES = {Kind.SEGMENTER: Outline.LESION, Kind.DETECTOR: Outline.BOX, Kind.CLASSIFIER: None}
ROUNDING = 1e-3


class AddedModel:
    def __init__(self, bundle: Bundle) -> None:
        if bundle.card.description is None:
            raise BundleError(f"{bundle.folder}: its card does not say how to run it")
        self.bundle, self.card = bundle, bundle.card
        self.description: Description = bundle.card.description
        self._network = ForeignNetwork(bundle.weights, self.description.output)

    def outline_on(self, _sequence: Sequence) -> Outline | None:
        return OUTLINES[self.description.kind]

    def gives_types_on(self, _sequence: Sequence) -> bool:
        return self.description.gives_types

    def candidates(
        self, scan: Scan, _sequence: Sequence, progress: Progress | None = None
    ) -> Candidates:
        return gather(scan, self.read_slice, progress)

    def read_slice(self, scan: Scan, index: int) -> SliceAnswer:
        described, size_px = self.description, self.card.input_px
        view = model_view if described.framing is Framing.HEAD else whole_view
        image, frame = view(scan, index, size_px=size_px)
        channels = self._network.channels
        if not {len(described.mean), len(described.std)} <= {1, channels}:
            raise BundleError(
                f"mean and std need one value, or one for each of {channels} channels"
            )
        scaled = (image[..., None] - described.mean) / described.std
        output = self._network(np.broadcast_to(scaled, (size_px, size_px, channels)))
        if described.kind is Kind.DETECTOR:
            maps, boxed = painted_boxes(output, described, size_px)
        else:
            maps = self._as_maps(output)
        by_label: dict[Label, Scores] = {
            label: np.sum(maps, axis=0, where=np.equal(described.labels, label)[:, None, None])
            for label in described.labels
            if label is not Label.NONE
        }
        # Classes that exclude each other add up to a lesion; the others each speak alone.
        exclusive = described.kind is not Kind.DETECTOR and Label.NONE in described.labels
        evidence = (np.sum if exclusive else np.max)(list(by_label.values()), axis=0).clip(0, 1)
        outline = {Kind.SEGMENTER: evidence, Kind.CLASSIFIER: np.zeros_like(evidence)}
        where = evidence >= min(OUTLINE_SCORE, evidence.max())
        types = np.array(
            [by_label.get(name, evidence)[where].sum() + 1e-9 for name in TUMOUR_TYPES]
        )
        shown = boxed if described.kind is Kind.DETECTOR else outline[described.kind]
        return SliceAnswer(frame, shown, evidence, types / types.sum())

    def _as_maps(self, output: Scores) -> Scores:
        """By label, row and column; a classifier's have one pixel."""
        described, count = self.description, len(self.description.labels)
        is_classifier = described.kind is Kind.CLASSIFIER
        if is_classifier and output.size == count:
            maps = output.reshape(count, 1, 1)
        elif not is_classifier and output.ndim == 4 and count in (output.shape[1::2]):
            maps = output[0] if output.shape[1] == count else np.moveaxis(output[0], -1, 0)
        else:
            wanted = f"(1, {count})" if is_classifier else f"(1, {count}, height, width)"
            raise BundleError(f"the output has shape {output.shape}, but its labels need {wanted}")
        if described.activation is Activation.SIGMOID:
            return np.asarray(special.expit(maps))
        if described.activation is Activation.SOFTMAX:
            return np.asarray(special.softmax(maps, axis=0))
        if maps.min() < -ROUNDING or maps.max() > 1 + ROUNDING:
            raise BundleError(
                "the scores are not from 0 to 1: set activation to sigmoid or softmax"
            )
        return maps.clip(0, 1)
