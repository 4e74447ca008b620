"""Which series of a received study are read anew, and from which of its images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from candidscan.service.storage.queue_tables import ReceivedSeries


@dataclass(frozen=True)
class Fresh:
    """A series to read now."""

    image_hashes: list[str]
    replaces: list[ReceivedSeries]
    """Earlier parts of it, whose images are still held or have all come again."""
    is_remainder: bool = False
    """An earlier part stays, since its images are gone."""

    @property
    def is_repeat(self) -> bool:
        """Whether it adds no image to a stored scan. The pixels may still differ."""
        if len(self.replaces) != 1 or not self.replaces[0].frame_hashes:
            return False
        return len(self.replaces[0].image_hashes) == len(self.image_hashes)


def fresh_series(
    spooled: Iterable[str],
    known: Collection[ReceivedSeries],
    is_held: Callable[[ReceivedSeries], bool],
) -> dict[str, Fresh]:
    """Return the series to read, by hash. With what stays of `known`, each image is in one."""
    present: dict[str, set[str]] = defaultdict(set)
    for name in spooled:
        series, _, image = name.partition("-")
        present[series].add(image)
    fresh = {}
    for series, images in present.items():
        parts = [part for part in known if part.series_hash == series]
        come = images | set(map(_of_uid, images))
        replaced = [part for part in parts if come.issuperset(part.image_hashes) or is_held(part)]
        staying = {image for part in parts if part not in replaced for image in part.image_hashes}
        if new := {image for image in images if staying.isdisjoint((image, _of_uid(image)))}:
            held = {image for part in replaced for image in part.image_hashes} - come
            fresh[series] = Fresh(sorted(new | held), replaced, is_remainder=bool(staying))

    joined = joined_slices(known)
    if joined and any(len(each.image_hashes) == 1 for each in fresh.values()):
        if all(part.series_hash in fresh or is_held(part) for part in joined):
            return {part.series_hash: Fresh(part.image_hashes, [part]) for part in joined} | fresh
        for part in joined:  # some of them alone must not replace the volume
            fresh.pop(part.series_hash, None)
    return fresh


def joined_slices(known: Collection[ReceivedSeries]) -> list[ReceivedSeries]:
    """Return the lone slices with a series UID each, which were read as one volume."""
    sharing = Counter(scan_id for part in known for scan_id in part.frame_hashes)
    return [part for part in known if any(sharing[scan_id] > 1 for scan_id in part.frame_hashes)]


def _of_uid(image_hash: str) -> str:
    """Return the hash of the UID alone, by which images were recorded before database 0013."""
    return image_hash.partition("-")[0]
