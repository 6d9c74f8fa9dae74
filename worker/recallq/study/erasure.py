"""Which of a learner's events their erasures remove.

An erasure that is dated in the past removes the events up to that time. An undated one removes all
that was published before it and nothing that is given after it. Where the broker stamps records,
their times settle that. Where producers do, any clock may be wrong, so the order of the partition
settles it.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Final, NamedTuple

import msgspec

from recallq.events.event import MICROSECONDS, OPEN, Event

EVERY_PARTITION: Final = -1  # the place of an erasure that follows all that is stored

_MOMENT: Final = 1 * MICROSECONDS  # times this close together both mean "now"
_RESEND_TIME: Final = 60 * MICROSECONDS  # how soon before an erasure a resent event may look new
_ABSURDLY_FAR: Final = 86_400 * MICROSECONDS


class Place(NamedTuple):
    """Where and when an event's record entered the log."""

    partition: int
    offset: int = 0
    topic: int = 0  # tells the topic from an earlier one of the same name, and from a mirror
    stamp: int | None = None  # the record's time, in epoch microseconds
    by_broker: bool = True  # whether the stamp is the broker's and not the producer's
    origin: tuple[int, int] | None = None  # of a replayed dead letter: its partition and offset


class Position(msgspec.Struct, array_like=True):
    topic: int
    offset: int


class Undated(msgspec.Struct, array_like=True):
    """An undated erasure. Copies of it may lie in several partitions."""

    stamp: int  # identifies it, in a mirror too
    until: int  # when it happened, as nearly as is known
    positions: dict[int, Position] = {}  # by partition

    def covers(self, event: Event, place: Place) -> bool:
        partition, offset = place.origin or (place.partition, place.offset)
        position = self.positions.get(partition)
        if position is None or position.topic != place.topic:
            return event.at <= self.until
        if offset > position.offset:
            return event.at <= self.until and not self._is_fresh(event, place)
        # An election can give an offset to a newer record, so the offset alone condemns only what
        # has no digest: a deck keeps no dead letter, and only its last open.
        return event.at <= self.until or place.origin is not None or event.kind == OPEN

    def _is_fresh(self, event: Event, place: Place) -> bool:
        """Whether an event was given when it was published, and is no old one sent again."""
        if place.stamp is None:
            return False
        # A record that follows the erasure with an earlier stamp shows how far the clocks differ.
        clock_error = self.until - place.stamp
        return place.stamp - event.at <= max(_MOMENT, clock_error)


class Erasures(msgspec.Struct, array_like=True):
    """What is remembered of a learner in order to erase them. Times are epoch microseconds."""

    dated_until: int = 0
    undated: list[Undated] = []
    digests: set[int] = set()  # of removed events that their times would not rule out
    # Where producers stamp the records: by partition, the time of the latest event from it.
    latest: dict[int, int] = {}

    @property
    def until(self) -> int:
        """The time of the last erasure, or 0 if there has been none."""
        return max([self.dated_until, *(erasure.until for erasure in self.undated)])

    def covers(self, event: Event, place: Place) -> bool:
        """Whether an event that arrives now is to be ignored."""
        if event.at <= self.dated_until:
            return True
        if any(erasure.covers(event, place) for erasure in self.undated):
            return True
        return bool(self.digests) and _digest(event) in self.digests

    def note(self, event: Event, place: Place) -> None:
        """Call it for each event that is stored from a record with its producer's stamp."""
        if event.at > self.latest.get(place.partition, 0):
            self.latest[place.partition] = event.at

    def add(self, erasure: Event, place: Place, stored: Sequence[Event], now: int) -> set[Event]:
        """Take in an erasure, and return which of the learner's `stored` events it removes.

        Every record before it in its partition must have been applied. Adding it again, from this
        log or a copy of it, removes nothing that came after it.
        """
        if self.dated_until > now + _ABSURDLY_FAR:  # it would silence the learner for good
            self.dated_until = 0
        if erasure.at <= self.dated_until:
            return set()
        if not is_undated(erasure, place):
            self.dated_until = erasure.at
            return {event for event in stored if event.at <= erasure.at}

        undated = next((each for each in self.undated if each.stamp == erasure.at), None)
        if undated is None:
            runs_fast = not place.by_broker and erasure.at > now + _MOMENT
            undated = Undated(erasure.at, now if runs_fast else erasure.at)
            self.undated.append(undated)
            removed = self._remove_first(undated, place, stored)
        else:
            removed = self._remove_again(undated, place, stored)
        self.digests |= {
            _digest(each) for each in removed if each.at > undated.until - _RESEND_TIME
        }
        return removed

    def _remove_first(self, undated: Undated, place: Place, stored: Sequence[Event]) -> set[Event]:
        if place.partition == EVERY_PARTITION:
            self.latest.clear()
            return set(stored)
        undated.positions[place.partition] = Position(place.topic, place.offset)
        earlier = {event for event in stored if event.at <= undated.until}
        return earlier | self._remove_partition(place, stored)

    def _remove_again(self, undated: Undated, place: Place, stored: Sequence[Event]) -> set[Event]:
        if place.partition == EVERY_PARTITION:
            return set()
        known = undated.positions.get(place.partition)
        if known and known.topic == place.topic and known.offset >= place.offset:
            return set()
        is_same_log = all(each.topic == place.topic for each in undated.positions.values())
        undated.positions[place.partition] = Position(place.topic, place.offset)
        if known is None and is_same_log:
            return self._remove_partition(place, stored)
        if is_same_log and place.by_broker:  # a second erasure in the batch of the first
            return {event for event in stored if event.at <= undated.until}
        return set()

    def _remove_partition(self, place: Place, stored: Sequence[Event]) -> set[Event]:
        """The events that no other partition can have brought, whatever their times."""
        if place.by_broker:
            return set()
        self.latest.pop(place.partition, None)
        latest_elsewhere = max(self.latest.values(), default=0)
        return {event for event in stored if event.at > latest_elsewhere}


def is_undated(erasure: Event, place: Place) -> bool:
    """Whether an erasure means "now". The decoder gives one with no past time its record's."""
    if place.stamp is None or place.origin is not None:
        return False
    # A producer whose clock is fast dates an erasure and stamps its record equally far ahead.
    return erasure.at >= place.stamp - (0 if place.by_broker else _MOMENT)


def _digest(event: Event) -> int:
    event_id = "" if event.kind == OPEN else event.event_id  # a deck does not keep an open's id
    identity = (event.kind, event.set_id, event.term_id, event_id, event.at)
    return int.from_bytes(blake2b(msgspec.msgpack.encode(identity), digest_size=8).digest())
