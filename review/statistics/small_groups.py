"""Which groups must be hidden, so that figures say nothing about a few patients."""

from collections.abc import Collection, Mapping, Sequence

from candidscan.models.card import FEWEST_PATIENTS


def may_show(*parts: int) -> bool:
    """For a group that is split into parts of these sizes: each must be empty or large enough."""
    return any(parts) and all(part == 0 or part >= FEWEST_PATIENTS for part in parts)


def hidden_groups(
    groups: Mapping[str, Sequence[int]], *, already: Collection[str] = ()
) -> set[str]:
    """Of groups whose total is known: the small ones, and as many more as protect them.

    Each group is given as the sizes of its parts. What is hidden can be had in sum by subtracting
    the rest from the total, so that sum must be fit to show too. Empty groups are not named.
    """
    filled = {name: parts for name, parts in groups.items() if any(parts)}
    hidden = {name for name, parts in filled.items() if name in already or not may_show(*parts)}
    for name in sorted(set(filled) - hidden, key=lambda name: (sum(filled[name]), name)):
        together = [sum(sizes) for sizes in zip(*(filled[each] for each in hidden), strict=True)]
        if not hidden or may_show(*together):
            break
        hidden.add(name)
    return hidden


def shown_counts(counts: Mapping[str, int]) -> dict[str, int | None]:
    """None for what is hidden. Of a small total even the zeros are, since they tell the rest."""
    if not may_show(sum(counts.values())):
        return dict.fromkeys(counts)
    hidden = hidden_groups({name: [count] for name, count in counts.items()})
    return {name: None if name in hidden else count for name, count in counts.items()}


def shown_count(count: int) -> int | None:
    """For a count that is part of no known total, or that says nothing of a finding."""
    return None if 0 < count < FEWEST_PATIENTS else count
