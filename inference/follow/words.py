"""A follow-up in plain text, for the command line, the page and the PDF."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from candidscan.inference.follow.changes import LesionChange, Status
from candidscan.inference.follow.follow_up import FollowUp

WITHIN_NOISE = "within measurement noise"
BEYOND_NOISE = "beyond measurement noise"


@dataclass(frozen=True)
class Thresholds:
    """RANO 2.0's, as shares of the earlier size."""

    decrease: float
    increase: float


RANO_PRODUCT, RANO_VOLUME = Thresholds(-0.5, 0.25), Thresholds(-0.65, 0.4)
SIMULATED_NOISE = (
    "Measurement noise comes from simulated rescans. Real visits and other hospitals' scans vary "
    "more, so a change beyond it may still not be real."
)
RANO = (
    f"For reference only, RANO's thresholds are {RANO_PRODUCT.decrease:+.0%} and "
    f"{RANO_PRODUCT.increase:+.0%} in the product of diameters, and {RANO_VOLUME.decrease:+.0%} "
    f"and {RANO_VOLUME.increase:+.0%} in volume. Applying them takes a radiologist, the right "
    "baseline and the clinical state."
)


def headline(follow_up: FollowUp) -> str:
    """How many lesions are matched, new and gone."""
    if not follow_up.compared:
        return "No comparison of lesions"
    counts = Counter(each.status for each in follow_up.lesions)
    parts = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    return f"Lesions: {parts}" if parts else "No lesion is marked on either scan"


def lesion_name(change: LesionChange) -> str:
    """By its numbers in the later scan, or if it is gone, in the earlier one."""
    numbers = "+".join(map(str, change.later_lesions or change.earlier_lesions))
    name = f"Lesion {numbers}" if change.later_lesions else f"Earlier lesion {numbers}"
    return f"{name} ({change.side})" if change.side else name


def status_words(change: LesionChange) -> str:
    """With what speaks against taking it at its word."""
    if not change.scanned_twice:
        return f"{change.status}, but not wholly inside both scans"
    if change.status is not Status.MATCHED and change.within_noise:
        return f"{change.status} mark, but the images there are {WITHIN_NOISE}"
    if (parts := len(change.earlier_lesions)) > 1:
        return f"matched to {parts} earlier lesions"
    return str(change.status)


def volume_words(change: LesionChange, *, later_size: bool = True) -> str:
    """Empty without a volume."""
    earlier, later = (
        ml and (f"{ml:.2f} ml" if ml < 1 else f"{ml:.1f} ml")
        for ml in (change.earlier_ml, change.later_ml)
    )
    share = _share_words(change.volume_change, change.within_noise)
    return _sizes_words(earlier, later, later_size=later_size) + share


def product_words(change: LesionChange, *, later_size: bool = True) -> str:
    """Empty without diameters."""
    both = (change.earlier_product_mm2, change.later_product_mm2)
    earlier, later = (mm2 and f"{mm2:,.0f} mm²" for mm2 in both)
    share = _share_words(change.product_change, change.product_within_noise)
    return _sizes_words(earlier, later, later_size=later_size) + share


def follow_up_lines(follow_up: FollowUp, *, later_sizes: bool = True) -> Iterator[str]:
    """The headline, a line for each lesion, and the warnings.

    Leave out the `later_sizes` beside a study's table, which measures its series together.
    """
    later = follow_up.later
    yield headline(follow_up) + (
        f" ({later.sequence}, {later.outline})." if follow_up.compared else "."
    )
    for each in follow_up.lesions:
        sizes = {
            "Volume": volume_words(each, later_size=later_sizes),
            "Product of diameters": product_words(each, later_size=later_sizes),
        }
        measured = "".join(f" {name} {words}." for name, words in sizes.items() if words)
        yield f"{lesion_name(each)}: {status_words(each)}.{measured}"
    if any(each.within_noise is not None for each in follow_up.lesions):
        yield SIMULATED_NOISE
    yield from (f"Warning: {warning}" for warning in follow_up.warnings)


def _sizes_words(earlier: object, later: object, *, later_size: bool) -> str:
    if later_size:
        return " to ".join(str(each) for each in (earlier, later) if each)
    return f"from {earlier}" if earlier else ""


def _share_words(share: float | None, within_noise: bool | None) -> str:
    if share is None:
        return ""
    noise = "" if within_noise is None else f", {WITHIN_NOISE if within_noise else BEYOND_NOISE}"
    return f" ({share:+.0%}{noise})"
