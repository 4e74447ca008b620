"""What the pipeline asks of a model that looks for lesions, whether shipped or added."""

from typing import Protocol

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Outline
from candidscan.inference.networks.candidates import Candidates, Progress
from candidscan.models.bundle import Bundle
from candidscan.models.card import ModelCard


class LesionModel(Protocol):
    bundle: Bundle
    card: ModelCard

    def outline_on(self, sequence: Sequence, /) -> Outline | None:
        """What its outline covers on this sequence; None if it draws none."""

    def gives_types_on(self, sequence: Sequence, /) -> bool: ...

    def candidates(
        self, scan: Scan, sequence: Sequence, /, progress: Progress | None = None
    ) -> Candidates:
        """All that it outlines on the scan's displayed grid, before any threshold."""
