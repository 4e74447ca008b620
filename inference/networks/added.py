"""Serving someone else's segmenter, classifier or detector, as its description says."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import OUTLINE_ON, Outline
from candidscan.inference.networks import yolo
from candidscan.inference.networks.candidates import Candidates, Progress, SliceAnswer, gather
from candidscan.inference.networks.normalize import Frame
from candidscan.inference.networks.outputs import activated, by_class, slice_answer
from candidscan.inference.networks.pictures import picture_view
from candidscan.inference.networks.runtime import ForeignNetwork
from candidscan.inference.networks.volumes import fits_volume, normalized, volume_scores
from candidscan.models.bundle import Bundle, BundleError
from candidscan.models.description import Description, Framing, Kind
from candidscan.models.labels import Part

Scores = NDArray[np.float32]
OUTLINES = {Kind.SEGMENTER: Outline.LESION, Kind.DETECTOR: Outline.BOX, Kind.CLASSIFIER: None}
SLIDING = (Framing.NNUNET, Framing.MONAI)


class AddedModel:
    def __init__(self, bundle: Bundle, network: ForeignNetwork | None = None) -> None:
        if bundle.card.description is None:
            raise BundleError(f"{bundle.folder}: its card does not say how to run it")
        self.bundle, self.card = bundle, bundle.card
        self.description: Description = bundle.card.description
        self._given_network = network
        sides = self.description.size_px
        self._size = sides if isinstance(sides, tuple) else (self.card.input_px,) * 2
        self._reads_volumes = len(self._size) == 3 or self.description.framing in SLIDING

    @cached_property
    def _network(self) -> ForeignNetwork:
        """Loaded at its first use, so that a process which only needs the card never loads it."""
        return self._given_network or ForeignNetwork(self.bundle.weights)

    def outline_on(self, _sequence: Sequence) -> Outline | None:
        if parts := self.description.parts:
            return Outline.WHOLE if Part.WHOLE in parts else Outline.CORE
        if self.description.together and self.description.kind is Kind.SEGMENTER:
            shown = map(OUTLINE_ON.get, self.description.sequences)
            return Outline.WHOLE if Outline.WHOLE in shown else Outline.CORE
        return OUTLINES[self.description.kind]

    def types_on(self, _sequence: Sequence) -> tuple[str, ...]:
        return self.description.classes

    def fits(self, scan: Scan) -> bool:
        """Whether it can read a scan of this extent and scale. A 3D network reads no picture."""
        return not self._reads_volumes or fits_volume(scan, self.description, self._size)

    @property
    def needs(self) -> str:
        """A sentence on what it reads, for a scan or a study that does not fit it."""
        described = self.description
        needs = " or ".join(described.sequences)
        if described.together:
            needs = f"{' + '.join(described.sequences)} of one study, which can be registered"
        needs += ", as volumes of evenly spaced slices" * (len(self._size) == 3)
        return f"It needs {needs}{', with a known scale' * bool(described.spacing_mm)}."

    def candidates(
        self, scan: Scan, _sequence: Sequence, progress: Progress | None = None
    ) -> Candidates:
        return self.read([scan], progress)

    def read(self, scans: list[Scan], progress: Progress | None = None) -> Candidates:
        """Run the network on one scan, or on one for each channel, all on the first one's grid."""
        if not self._reads_volumes:
            return gather(scans[0], lambda _, index: self._read_slice(scans, index), progress)
        described = self.description
        raw, box = volume_scores(scans, described, self._size, self._raw_scores, progress)
        return gather(scans[0], partial(self._slice_of, raw, box), None)

    def _read_slice(self, scans: list[Scan], index: int) -> SliceAnswer:
        described = self.description
        views = [picture_view(scan, index, described, self._size) for scan in scans]
        image = normalized(np.dstack([each for each, _ in views]), described.normalize, None)
        (output, prototypes), frame = self._run(image), views[0][1]
        if draws_boxes(described, prototypes):
            scores, outline = yolo.painted(output, prototypes, described, self._size)
            return slice_answer(frame, scores, described, outline)
        scores = activated(by_class(output, described, self._size), described.activation)
        return slice_answer(frame, scores, described)

    def _slice_of(self, raw: Scores, box: tuple[slice, ...], scan: Scan, index: int) -> SliceAnswer:
        shape = scan.voxels.shape
        slices, rows, cols = (range(side)[part] for side, part in zip(shape, box, strict=True))
        frame = Frame(rows.start, cols.start, len(rows), len(cols), shape[1:])
        own = raw[np.clip(index - slices.start, 0, len(raw) - 1)]
        scores = activated(own, self.description.activation)
        return slice_answer(frame, scores * (index in slices), self.description)

    def _raw_scores(self, window: Scores) -> Scores:
        """Run the network on a window of three axes, of which a 2D network's first has length 1."""
        output, _ = self._run(window.reshape(*self._size, -1))
        scores = by_class(output, self.description, self._size)
        return scores if len(self._size) == 3 else scores[None]

    def _run(self, image: Scores) -> tuple[Scores, Scores | None]:
        return run(self._network, image, self.description)


def run(
    network: ForeignNetwork, image: Scores, described: Description
) -> tuple[Scores, Scores | None]:
    """Scale an image and return the network's output, with YOLO's mask prototypes if it has any."""
    scaled = (image * described.max_value - described.mean) / described.std
    outputs = network(np.broadcast_to(scaled, (*image.shape[:-1], network.channels)))
    return main_output(outputs, described.output or network.outputs[0])


def main_output(outputs: dict[str, Scores], name: str) -> tuple[Scores, Scores | None]:
    """Return the output of this name, and the prototypes that belong to its rows of boxes."""
    if name not in outputs:
        raise BundleError(f"output: {name} is none of the arrays of numbers: {', '.join(outputs)}")
    output, maps = outputs[name], [each for each in outputs.values() if each.ndim == 4]
    # The class numbers of a segmenter have three axes too, but the same extent as its scores.
    has_rows = output.ndim == 3 and len(maps) == 1 and output.shape[1:] != maps[0].shape[2:]
    prototypes = maps[0] if has_rows and len(outputs) == 2 else None
    if not all(np.isfinite(each).all() for each in (output, prototypes) if each is not None):
        raise BundleError("the network's output is not finite")
    return output, prototypes


def draws_boxes(described: Description, prototypes: Scores | None) -> bool:
    is_masking = described.kind is Kind.SEGMENTER and prototypes is not None
    return is_masking or described.kind is Kind.DETECTOR
