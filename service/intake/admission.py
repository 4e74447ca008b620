"""Admission to the processor: a lane for each size of work, in which users take turns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from candidscan.service.errors import ThrottledError

WATCH_SECONDS = 0.25
FULL = "The analysis queue is full. Nothing was stored. Try again in a minute."
SHARE_USED = (
    "You have your share of the analysis queue. Nothing was stored. "
    "Try again when your earlier requests have finished."
)
SMALL_SERIES, SMALL_IMAGES, SMALL_VOXELS = 8, 64, 16_000_000
LARGE_IMAGES, LARGE_VOXELS = 2_000, 64_000_000

Watch = Callable[[], None]
"""Raises if whoever asked for the work has gone."""


@dataclass(eq=False)
class _Place:
    user: str
    turn: threading.Event = field(default_factory=threading.Event)


class Limiter:
    """Runs `slots` requests at once, out of at most `places`, serving the users in rotation."""

    def __init__(self, *, slots: int, places: int) -> None:
        self.slots, self.places = slots, places
        self._lock = threading.Lock()
        self._by_user: dict[str, list[_Place]] = {}
        """Both the users and each one's places are in the order in which they are due."""

    def require_place(self, *, own: int, taken: int) -> None:
        """A user gets a place while more are free than they hold: half at most, when alone."""
        if own >= (free := self.places - taken):
            raise ThrottledError(SHARE_USED if free > 0 else FULL)

    def join(self, user: str) -> _Place:
        with self._lock:
            taken = sum(map(len, self._by_user.values()))
            self.require_place(own=len(self._by_user.get(user, ())), taken=taken)
            self._by_user.setdefault(user, []).append(place := _Place(user))
            self._hand_out_slots()
        return place

    def leave(self, place: _Place, *, queue_again: bool = False) -> None:
        """Its user goes to the back of the line."""
        with self._lock:
            own = self._by_user.pop(place.user)
            place.turn.clear()
            if not queue_again:
                own.remove(place)
            if own:
                self._by_user[place.user] = own
            self._hand_out_slots()

    def _hand_out_slots(self) -> None:
        """Of several slots, one user never gets the last."""

        def running(places: list[_Place]) -> int:
            return sum(place.turn.is_set() for place in places)

        queues = self._by_user.values()
        for _ in range(self.slots - sum(map(running, queues))):
            due = [own for own in queues if running(own) < min(len(own), max(self.slots - 1, 1))]
            if due:
                next(p for p in min(due, key=running) if not p.turn.is_set()).turn.set()


class Ticket:
    """One request's place in a lane. Its methods block, and raise whatever `watch` raises."""

    def __init__(self, user: str, watch: Watch) -> None:
        self._user, self._watch = user, watch
        self._held: tuple[Limiter, _Place] | None = None

    def move_to(self, lane: Limiter) -> None:
        """Wait for a turn in `lane`. Raises ThrottledError if it has no place for this user."""
        if self._held is None or self._held[0] is not lane:
            self.leave()
            self._held = lane, lane.join(self._user)
            self._wait(self._held[1])

    def give_way(self) -> None:
        """Let the other users in this lane have a turn first. Hold little memory meanwhile."""
        assert self._held
        lane, place = self._held
        lane.leave(place, queue_again=True)
        self._wait(place)

    def leave(self) -> None:
        if self._held:
            (lane, place), self._held = self._held, None
            lane.leave(place)

    def _wait(self, place: _Place) -> None:
        while not place.turn.wait(WATCH_SECONDS):
            self._watch()
        self._watch()


class Admission:
    """The lanes of one process. Work in one lane never waits for work in another."""

    def __init__(self) -> None:
        self.small = Limiter(slots=3, places=48)
        self.large = Limiter(slots=1, places=16)
        self.huge = Limiter(slots=1, places=8)
        self.exports = Limiter(slots=1, places=32)

    @property
    def places(self) -> int:
        """How many threads the admitted requests can hold."""
        return sum(lane.places for lane in (self.small, self.large, self.huge, self.exports))

    def lane_to_analyse(self, *, series: int, images: int, largest_voxels: int) -> Limiter:
        """By decoded size: time follows the series and 2D images, and memory the largest series."""
        if series <= SMALL_SERIES and images <= SMALL_IMAGES and largest_voxels <= SMALL_VOXELS:
            return self.small
        is_large = images <= LARGE_IMAGES and largest_voxels <= LARGE_VOXELS
        return self.large if is_large else self.huge

    def lane_to_export(self, voxels: int) -> Limiter:
        """For making a file or a picture from a stored scan."""
        return self.small if voxels <= SMALL_VOXELS else self.exports

    @contextmanager
    def admit(self, user: str, lane: Limiter, watch: Watch = lambda: None) -> Iterator[Ticket]:
        """Wait for a turn in `lane`, calling `watch` meanwhile, and hold it for the block.

        Raises ThrottledError at once if the lane is full or `user` has their share of it.
        """
        ticket = Ticket(user, watch)
        try:
            ticket.move_to(lane)
            yield ticket
        finally:
            ticket.leave()
