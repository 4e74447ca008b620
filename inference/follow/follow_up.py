"""From two answers to what changed between them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from candidscan.data.scan import Scan
from candidscan.inference.analysis import Analysis, Outline, Result, Verdict
from candidscan.inference.follow.changes import LesionChange
from candidscan.inference.follow.identity import DIFFERENT_PEOPLE, header_doubts, look_different
from candidscan.inference.follow.matching import match_lesions
from candidscan.inference.follow.subtraction import Subtraction
from candidscan.inference.measure.comparison import why_incomparable
from candidscan.inference.registration.fit import Fit
from candidscan.inference.registration.rigid import Registration, register
from candidscan.inference.registration.volume import Matrix, why_unplaced
from candidscan.models.noise_floor import Floor, shipped_floor

NOT_MATCHED = "The lesions are not matched."
THICKNESS_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class FollowUp:
    """It holds no voxels, so it is cheap to keep."""

    earlier: Analysis
    later: Analysis
    fit: Fit
    later_to_earlier_mm: Matrix | None
    """Between the same anatomy in RAS millimetres. None unless the scans are registered."""
    compared: bool
    """False if the lesions could not be matched. Then none is listed, and a warning says why."""
    lesions: tuple[LesionChange, ...]
    different_people: bool
    warnings: tuple[str, ...]

    @property
    def floor(self) -> Floor | None:
        return floor_for(self.later)

    @property
    def has_subtraction(self) -> bool:
        return self.later_to_earlier_mm is not None and self.earlier.sequence is self.later.sequence

    def subtraction(self, earlier: Scan, later: Scan) -> Subtraction:
        """Of the scans that were followed. Only if it `has_subtraction`."""
        assert self.later_to_earlier_mm is not None
        return Subtraction.of(Registration(later, earlier, self.later_to_earlier_mm, self.fit))

    def fields(self) -> dict[str, Any]:
        """As `follow --json` prints them."""
        matrix = self.later_to_earlier_mm
        return {
            "registered": matrix is not None,
            "compared": self.compared,
            "different_people": self.different_people,
            "sequence": self.later.sequence,
            "outline": self.later.outline,
            "earlier_ml": self.earlier.volume_ml,
            "later_ml": self.later.volume_ml,
            "lesions": [asdict(each) for each in self.lesions],
            "warnings": self.warnings,
            "agreement": round(self.fit.agreement, 3),
            "later_to_earlier_ras_mm": None if matrix is None else matrix.round(5).tolist(),
            "noise_floor": self.floor and self.floor.model_dump(),
        }


def follow(earlier: Result, later: Result, registration: Registration | None = None) -> FollowUp:
    """Registers two series and matches their lesions. A bad pair gives warnings, not an error.

    A `registration` that is already known has the later scan as its fixed one.
    """
    before, after = earlier.analysis, later.analysis
    registration = registration or register(later.scan, earlier.scan)
    is_alike = before.sequence is after.sequence
    are_heads = Verdict.REFUSED not in (before.verdict, after.verdict)
    different = are_heads and look_different(registration.fit, same_sequence=is_alike)
    warnings = [DIFFERENT_PEOPLE] * different + header_doubts(earlier.scan, later.scan)
    obstacles, lesions = list(_obstacles(before, after, registration)), []
    is_compared = not (obstacles or different)
    if not is_compared:
        warnings += [*obstacles, NOT_MATCHED]
    elif earlier.mask is not None and later.mask is not None:
        subtraction = Subtraction.of(registration)
        lesions = [
            LesionChange.of(group, before, after, subtraction.mean_in(group), floor_for(after))
            for group in match_lesions(registration, earlier.mask, later.mask)
        ]
        lesions.sort(key=lambda each: -max(each.earlier_ml or 0, each.later_ml or 0))
        warnings += _doubts(before, after, lesions)
    return FollowUp(
        before,
        after,
        registration.fit,
        registration.fixed_to_moving_mm if registration.is_good else None,
        compared=is_compared,
        lesions=tuple(lesions),
        different_people=different,
        warnings=tuple(warnings),
    )


def floor_for(analysis: Analysis) -> Floor | None:
    """None where the noise is not measured: on other sequences, and for an added model."""
    return None if analysis.by_added_model else shipped_floor().floors.get(analysis.sequence)


def _obstacles(earlier: Analysis, later: Analysis, registration: Registration) -> Iterator[str]:
    both = {"earlier": (earlier, registration.moving), "later": (later, registration.fixed)}
    for name, (analysis, scan) in both.items():
        if problem := why_unplaced(scan):
            yield f"The {name} scan cannot be registered: {problem}."
        if analysis.finding is None:
            yield f"The {name} scan has no answer. {' '.join(analysis.reasons)}"
        elif analysis.outline in (None, Outline.BOX):
            yield f"The model draws no outline on the {name} scan."
    if registration.problem and not any(why_unplaced(scan) for _, scan in both.values()):
        yield f"The scans could not be registered: {registration.problem}."
    if None not in (earlier.finding, later.finding) and (why := why_incomparable(earlier, later)):
        yield why


def _doubts(earlier: Analysis, later: Analysis, lesions: list[LesionChange]) -> Iterator[str]:
    for name, analysis in {"earlier": earlier, "later": later}.items():
        if analysis.verdict is Verdict.CAUTION:
            yield f"The {name} scan calls for caution. {' '.join(analysis.reasons)}"
        if any(lesion.reaches_edge for lesion in analysis.lesions):
            yield f"A lesion reaches the edge of the {name} scan, so part of it may be missing."
    if not all(each.scanned_twice for each in lesions):
        yield "A lesion lies where only one of the scans reaches, so its change cannot be judged."
    if earlier.facts.plane is not later.facts.plane:
        yield "The planes differ, so diameters are not compared, and the noise may be larger."
    thin, thick = sorted(each.facts.spacing_mm.between_slices or 0 for each in (earlier, later))
    if thick > THICKNESS_RATIO * thin:
        yield f"The slices are {thin:g} and {thick:g} mm apart, so the noise may be larger."
    if lesions and floor_for(later) is None:
        yield f"Measurement noise is not measured for this model on {later.sequence}."
    elif lesions and later.models[-1].weights_sha256 != shipped_floor().weights_sha256:
        yield "Measurement noise was measured with another version of the model."
