"""A report's numbers and names as people read them."""

from candidscan.review.governance.figures.drift import MEASURES

NAMES = MEASURES | {"cluster": "Look"}


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def factor_words(factor: str) -> str:
    return NAMES.get(factor, factor.replace("_", " ").capitalize())


def value_words(factor: str, value: str) -> str:
    """Such as: scanner “GE Signa 1.5 T (0c3e)”."""
    return f"{factor_words(factor).lower()} “{value.replace('_', ' ')}”"
