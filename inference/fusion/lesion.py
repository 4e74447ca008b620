"""One lesion of a study, from its marks on each series, and whether the series agree on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Outline
from candidscan.inference.fusion.answer import StudyLesion
from candidscan.inference.fusion.location import Locator
from candidscan.inference.fusion.marks import Layer, Mark

DROPPED_BELOW_ML = 1.0
"""Of five false marks on the validation patients, four were smaller."""
OVERRULED_BY = {
    Sequence.T1: (Sequence.T1C, Sequence.FLAIR, Sequence.T2),
    Sequence.T2: (Sequence.FLAIR,),
}
"""The sequences that show whatever tumour another one shows, and show it more plainly."""
CORE_SEQUENCES = (Sequence.T1C,)
WHOLE_SEQUENCES = (Sequence.FLAIR, Sequence.T2)
"""In order of preference."""


class Support(StrEnum):
    CONFIRMED = "confirmed"
    """Marked on two sequences or more."""
    CONTRADICTED = "contradicted"
    """Another sequence scanned the place and marks nothing there."""
    UNCHECKED = "unchecked"


def is_dropped(support: Support, volume_ml: float | None) -> bool:
    """Only ever asked of a lesion beside a larger one, so a finding is never turned into none."""
    is_small = volume_ml is not None and volume_ml < DROPPED_BELOW_ML
    return support is Support.CONTRADICTED and is_small


def outlining(layers: Mapping[int, Layer], sequences: tuple[Sequence, ...]) -> list[Layer]:
    """The layers that outline on these sequences, the preferred first."""
    return [
        layer
        for sequence in sequences
        for layer in layers.values()
        if layer.result.analysis.sequence is sequence
        and layer.result.analysis.outline is not Outline.BOX
    ]


@dataclass(frozen=True, eq=False)
class FusedLesion:
    marks: list[Mark]
    layers: Mapping[int, Layer]

    @cached_property
    def core(self) -> list[Mark]:
        return self._marks_on(CORE_SEQUENCES)

    @cached_property
    def abnormality(self) -> list[Mark]:
        """On FLAIR or T2; or, if it has no core either, on whichever series marks it."""
        own = self._marks_on(WHOLE_SEQUENCES)
        if own or self.core:
            return own
        return [mark for mark in self.marks if mark.series == self.marks[0].series]

    @cached_property
    def seen_on(self) -> tuple[Sequence, ...]:
        sequences = (self.layers[mark.series].result.analysis.sequence for mark in self.marks)
        return tuple(dict.fromkeys(sequences))

    @cached_property
    def support(self) -> Support:
        if self.seen_on[1:]:
            return Support.CONFIRMED
        return Support.CONTRADICTED if self._silent else Support.UNCHECKED

    @property
    def is_overruled(self) -> bool:
        """Whether only one sequence marks it, and a plainer one marks nothing there."""
        plainer = () if self.seen_on[1:] else OVERRULED_BY.get(self.seen_on[0], ())
        return any(each in plainer for each in self._silent)

    @cached_property
    def _silent(self) -> list[Sequence]:
        # A plain T1 misses too many tumours for its silence to count.
        witnesses = self._covering((*CORE_SEQUENCES, *WHOLE_SEQUENCES))
        return [each for each in witnesses if each not in self.seen_on]

    @property
    def error_risk(self) -> float | None:
        risks = [mark.lesion.error_risk for mark in self.marks]
        return min((each for each in risks if each is not None), default=None)

    @property
    def is_rated(self) -> bool:
        """Whether its model gives each mark a risk, even if none was given on this scan."""
        analysis = self.layers[self.marks[0].series].result.analysis
        is_withheld = bool(analysis.unmeasured_on) and not analysis.by_added_model
        return self.error_risk is not None or is_withheld

    def holds(self, mark: Mark) -> bool:
        """Whether the middle of another series' mark lies in the box around this lesion."""
        others = [each.points for each in self.marks if each.series != mark.series]
        middle = mark.points.mean(axis=0)
        return any(
            ((each.min(axis=0) - 1 <= middle) & (middle <= each.max(axis=0) + 1)).all()
            for each in others
        )

    @cached_property
    def volume_ml(self) -> float | None:
        """Of the abnormality and the core together."""
        if _total_ml([*self.core, *self.abnormality]) is None:
            return None
        total_ml = _total_ml(self.abnormality) or 0.0
        for mark in self.core:
            outside = 1.0
            if self.abnormality:
                found = self.layers[self.abnormality[0].series].numbers_at(mark)
                outside -= float(np.isin(found, [each.number for each in self.abnormality]).mean())
            total_ml += outside * (mark.lesion.volume_ml or 0)
        return round(max(total_ml, _total_ml(self.core) or 0), 3)

    def described(self, locator: Locator | None) -> StudyLesion:
        """`locator` is the reference's."""
        main = (self.core or self.abnormality)[0]
        location = locator.locate(main.points) if locator else None
        has_core = self.core or self._covering(CORE_SEQUENCES)
        return StudyLesion(
            core_ml=_total_ml(self.core) if has_core else None,
            whole_ml=self.volume_ml if outlining(self.layers, WHOLE_SEQUENCES) else None,
            location=str(location) if location else None,
            side=location.side if location else main.lesion.side,
            seen_on=self.seen_on,
            series=tuple(dict.fromkeys(mark.series for mark in self.marks)),
            measured_on=main.series,
            measured_lesion=main.number - 1,
            viewer_slice=main.lesion.viewer_slice,
            longest_mm=main.lesion.longest_mm,
            perpendicular_mm=main.lesion.perpendicular_mm,
            reaches_edge=any(each.lesion.reaches_edge for each in (*self.core, *self.abnormality)),
            note=self._note(),
            error_risk=self.error_risk,
        )

    def _note(self) -> str | None:
        whole = self._marks_on(WHOLE_SEQUENCES)
        if self.core and not whole and (silent := self._covering(WHOLE_SEQUENCES)):
            return f"A core with no abnormality marked around it on {' or '.join(silent)}."
        if whole and not self.core and self._covering(CORE_SEQUENCES):
            return "An abnormality with no core marked in it on contrast T1."
        if self.support is Support.CONTRADICTED:
            return f"Marked on {self.seen_on[0]} only."
        if self.support is Support.UNCHECKED and any(
            not layer.covers(self.marks[0]) for layer in self.layers.values()
        ):
            return "Another series did not scan this place."
        return None

    def _marks_on(self, sequences: tuple[Sequence, ...]) -> list[Mark]:
        """Those of the most preferred series that has any."""
        by_layer = (
            [mark for mark in self.marks if mark.series == layer.index]
            for layer in outlining(self.layers, sequences)
        )
        return next(filter(None, by_layer), [])

    def _covering(self, sequences: tuple[Sequence, ...]) -> list[Sequence]:
        layers = outlining(self.layers, sequences)
        covering = [layer for layer in layers if layer.covers(self.marks[0])]
        return list(dict.fromkeys(layer.result.analysis.sequence for layer in covering))


def _total_ml(marks: list[Mark]) -> float | None:
    volumes = [mark.lesion.volume_ml for mark in marks]
    return None if None in volumes else round(sum(each or 0.0 for each in volumes), 3)
