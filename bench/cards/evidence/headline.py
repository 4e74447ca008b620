"""The first screen: how often a serving model finds a tumour, and marks a tumour-free study."""

import math
from dataclasses import dataclass, replace

from candidscan.bench.cards import measures as m
from candidscan.bench.cards.evidence.estimates import FIELD, Chart, Estimate, Interval, of_tier
from candidscan.bench.cards.evidence.stored import ALL_STUDIES, FOUND, MARKED, Evidence
from candidscan.bench.cards.populations import AFRICA_FLAIR, AFRICA_STUDIES
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import OUTLINE_ON
from candidscan.models.card import ModelCard
from candidscan.models.sources import SEQUENCE_NAMES
from candidscan.models.tier import Tier

PLACES = {
    Tier.DEVELOPMENT: "familiar hospitals",
    Tier.EXTERNAL: "other hospitals",
    FIELD: "this site",
}
PEOPLE = 100


@dataclass(frozen=True)
class Headline:
    card: ModelCard
    sequence: Sequence | None
    """None for whole studies."""
    found: list[Estimate]
    marked: list[Estimate]
    """Like `found`, the figures of every tier."""
    large_tumours: str = ""
    """A sentence on how many of the external patients had a large tumour."""

    @property
    def tier(self) -> str:
        """The tier nearest to real use that has both figures, since a pair never mixes tiers."""

        def figures(tier: str) -> int:
            both = (of_tier(each, tier) for each in (self.found, self.marked))
            return sum(any(row.interval for row in rows) for rows in both)

        nearest = max(reversed(PLACES), key=figures)
        return nearest if figures(nearest) else self.card.first_tier

    @property
    def pair(self) -> tuple[Estimate, Estimate]:
        """That tier's two figures. Of several populations, the one with the worst speaks."""
        found, marked = (of_tier(each, self.tier) for each in (self.found, self.marked))
        return (
            min(found, key=lambda row: row.interval.value if row.interval else math.inf),
            max(marked, key=lambda row: row.interval.value if row.interval else -math.inf),
        )

    @property
    def charts(self) -> list[Chart]:
        return [
            tier_chart(FOUND, self.found, self.large_tumours),
            tier_chart(MARKED, self.marked),
        ]


def headlines(evidence: Evidence) -> dict[str, Headline]:
    """Return the headline of whole studies and, where added models serve, that of each sequence.

    Whole studies were measured with the tumour model on every sequence. So they have no headline
    at a site where an added model has taken over one of those. An added model's own whole studies
    speak for it where they are enough for both figures.
    """
    tumour, serving = evidence.cards[0], evidence.serving
    found = {}
    if serving.keys().isdisjoint(OUTLINE_ON):
        whole = _headline(evidence, tumour, None)
        found["whole studies"] = replace(whole, large_tumours=_large_tumours(evidence))
    for sequence in (*serving, *OUTLINE_ON) if serving else ():
        card = serving.get(sequence, tumour)
        own, whole = _headline(evidence, card, sequence), _headline(evidence, card, None)
        if card.description and all(row.interval for row in whole.pair):
            own = replace(whole, sequence=sequence)
        found[SEQUENCE_NAMES[sequence]] = own
    return found


def _headline(evidence: Evidence, card: ModelCard, sequence: Sequence | None) -> Headline:
    found = (m.STUDIES_FOUND, m.SENSITIVITY) if sequence else (m.STUDIES_FOUND,)
    marked = (m.STUDIES_MARKED, m.FALSE_ALARMS) if sequence else (m.STUDIES_MARKED,)
    wanted = sequence if any(metric.sequence for metric in card.metrics) else None

    def estimates(measures: tuple[m.Measure, ...], at_site: str) -> list[Estimate]:
        endings = tuple(f"_{measure.key}" for measure in measures)
        own = [x for x in card.metrics if x.key.endswith(endings) and x.sequence is wanted]
        return [*map(Estimate.of, own), evidence.at_site(card, sequence or ALL_STUDIES, at_site)]

    return Headline(card, sequence, estimates(found, FOUND), estimates(marked, MARKED))


def _large_tumours(evidence: Evidence) -> str:
    """Large tumours are the easiest to find, so the external figure needs this beside it."""
    keys = f"{AFRICA_STUDIES.key}_{m.STUDIES_FOUND.key}", f"{AFRICA_FLAIR.key}_{m.BY_SIZE[-1].key}"
    patients = [metric.patients for metric in evidence.metrics(*keys)]
    if len(patients) < len(keys):
        return ""
    count = f"all {patients[0]}" if patients[0] == patients[1] else "{1} of {0}".format(*patients)
    return f"At other hospitals, {count} patients had a tumour over 30 mm, the easiest to find."


def tier_chart(title: str, estimates: list[Estimate], remark: str = "") -> Chart:
    """Return the tiers side by side, with what their intervals allow to be said of each gap."""
    rows = [
        replace(row, label=place, remark=row.label)
        for tier, place in PLACES.items()
        for row in of_tier(estimates, tier)
    ]
    home, *others = (of_tier(rows, tier) for tier in PLACES)
    sentences = [
        _gap_words(gap, own[0].label) for own in others if (gap := _gap(own, home)) is not None
    ]
    return Chart(title, rows, " ".join([remark, *sentences]).strip(), leads_with_intervals=True)


def _gap_words(gap: Interval, place: str) -> str:
    home = PLACES[Tier.DEVELOPMENT]
    if gap.may_be_chance:
        return f"The gap between {place} and {home} may be chance."
    return f"The figure is {'higher' if gap.value > 0 else 'lower'} at {place} than at {home}."


def _gap(one: list[Estimate], other: list[Estimate]) -> Interval | None:
    """Only two figures that each speak for their whole tier are compared."""
    if len(one) == len(other) == 1 and one[0].interval and other[0].interval:
        return one[0].interval.minus(other[0].interval)
    return None


@dataclass(frozen=True)
class Group:
    """The people with a tumour, or those without, and how many of them are marked."""

    size: int
    marked: int
    fewest: int
    most: int

    @classmethod
    def of(cls, size: int, rate: Interval) -> "Group":
        value, low, high = (round(size * each, 6) for each in rate)
        return cls(size, round(value), math.floor(low), math.ceil(high))


@dataclass(frozen=True)
class Hundred:
    with_tumour: Group
    without: Group
    true_marks: Estimate
    """The share of the marked who have a tumour."""

    @classmethod
    def of(cls, tumours: int, found: Interval, marked: Interval) -> "Hundred":
        """By Bayes' rule. The range joins the two worse ends, and the two better ones."""
        free = PEOPLE - tumours

        def share(found: float, marked: float) -> float:
            return found and tumours * found / (tumours * found + free * marked)

        ends = share(found.low, marked.high), share(found.high, marked.low)
        is_any_marked = found.value or marked.value
        interval = Interval(share(found.value, marked.value), *ends) if is_any_marked else None
        true_marks = Estimate("", interval=interval)
        return cls(Group.of(tumours, found), Group.of(free, marked), true_marks)
