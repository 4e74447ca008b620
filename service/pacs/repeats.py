"""What is new among a study's images, when some of it has been analysed before."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from candidscan.service.storage.queue_tables import ReceivedSeries


@dataclass(frozen=True)
class Fresh:
    """A series to analyse now."""

    image_hashes: list[str]
    replaces: list[ReceivedSeries]
    """Earlier parts of it, all of whose images have come again."""
    is_remainder: bool
    """An earlier part stays, since its images have left the spool and did not come again."""


def fresh_series(spooled: Iterable[str], known: Collection[ReceivedSeries]) -> dict[str, Fresh]:
    """By series hash. With what stays of `known`, they hold every image exactly once."""
    present: dict[str, set[str]] = defaultdict(set)
    for name in spooled:
        series, _, image = name.partition("-")
        present[series].add(image)
    fresh = {}
    for series, images in present.items():
        parts = [part for part in known if part.series_hash == series]
        replaced = [part for part in parts if images.issuperset(part.image_hashes)]
        staying = [part for part in parts if part not in replaced]
        wanted = images.difference(*(part.image_hashes for part in staying))
        if len(replaced) > 1 or wanted.difference(*(part.image_hashes for part in replaced)):
            fresh[series] = Fresh(sorted(wanted), replaced, is_remainder=bool(staying))
    return fresh
