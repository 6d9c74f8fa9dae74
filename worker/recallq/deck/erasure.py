"""Which of a learner's events their erasures remove.

An erasure that is dated in the past removes the events up to that time. An undated one removes all
that was published before it and nothing that is given after it. Where the broker stamps records,
their times settle that. Where producers do, any clock may be wrong, so the order of the partition
settles it.
"""

import math
from collections.abc import Iterable
from hashlib import blake2b
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace

from recallq.events.arrival import Arrival
from recallq.events.event import MICROSECONDS, OPEN, Event

EVERY_PARTITION: Final = -1  # the partition of an erasure that follows all that is stored

_MOMENT: Final = 1 * MICROSECONDS  # times this close together both mean "now"
_RESEND_TIME: Final = 60 * MICROSECONDS  # how soon before an erasure a resent event may look new
_ABSURDLY_FAR: Final = 86_400 * MICROSECONDS
_MOST_UNDATED: Final = 32


class Removal(NamedTuple):
    """Which stored events an erasure removes, by their times in epoch microseconds."""

    until: float = 0  # those up to this time
    after: float = math.inf  # and those after this one
    remember_after: float = math.inf  # those of them after this time need a digest


class Position(msgspec.Struct, frozen=True, array_like=True):
    topic: int
    offset: int


class Undated(msgspec.Struct, frozen=True, array_like=True):
    """An undated erasure. Copies of it may lie in several partitions."""

    stamp: int  # identifies it, in a mirror too
    until: int  # when it happened, as nearly as is known
    positions: dict[int, Position] = {}  # by partition

    def covers(self, arrival: Arrival) -> bool:
        is_older = arrival.event.at <= self.until
        partition, offset = arrival.origin or (arrival.partition, arrival.offset)
        position = self.positions.get(partition)
        if position is None or position.topic != arrival.topic:
            return is_older
        if offset > position.offset:
            return is_older and not self._is_fresh(arrival)
        # An election can give an offset to a newer record, so the offset alone condemns only a dead
        # letter, which was never stored and has no digest.
        return is_older or arrival.origin is not None

    def _is_fresh(self, arrival: Arrival) -> bool:
        """Whether an event was given when it was published, and is no old one sent again."""
        if arrival.stamp is None:
            return False
        # A record that follows the erasure with an earlier stamp shows how far the clocks differ.
        clock_error = self.until - arrival.stamp
        return arrival.stamp - arrival.event.at <= max(_MOMENT, clock_error)


class Erasures(msgspec.Struct, frozen=True, array_like=True):
    """What is remembered of a learner in order to erase them. Times are epoch microseconds."""

    dated_until: int = 0
    undated: tuple[Undated, ...] = ()
    digests: frozenset[int] = frozenset()  # of removed events that their times would not rule out
    # Where producers stamp the records: by partition, the time of the latest event from it.
    latest: dict[int, int] = {}

    @property
    def until(self) -> int:
        """The time of the last erasure, or 0 if there has been none."""
        return max([self.dated_until, *(erasure.until for erasure in self.undated)])

    def covers(self, arrival: Arrival) -> bool:
        """Whether an event is to be ignored."""
        if arrival.event.at <= self.dated_until:
            return True
        if not self.undated:
            return False
        if any(erasure.covers(arrival) for erasure in self.undated):
            return True
        return _digest(arrival.event) in self.digests

    def noting(self, arrival: Arrival) -> "Erasures":
        """After an event is stored from a record with its producer's stamp."""
        if arrival.event.at <= self.latest.get(arrival.partition, 0):
            return self
        return replace(self, latest=self.latest | {arrival.partition: arrival.event.at})

    def remembering(self, removed: Iterable[Event]) -> "Erasures":
        return replace(self, digests=self.digests | set(map(_digest, removed)))

    def with_erasure(self, erasure: Arrival, now: int) -> tuple["Erasures", Removal]:
        """Take in an erasure. Every record before it in its partition must have been applied.

        Taking it in again, from this log or a copy of it, removes nothing that came after it.
        """
        at = erasure.event.at
        if self.dated_until > now + _ABSURDLY_FAR:  # It would silence the learner for good.
            return replace(self, dated_until=0).with_erasure(erasure, now)
        if at <= self.dated_until:
            return self, Removal()
        if not _is_undated(erasure):
            return replace(self, dated_until=at), Removal(until=at)
        known = next((each for each in self.undated if each.stamp == at), None)
        if known:
            return self._with_copy(known, erasure)
        return self._with_first(erasure, now)

    def _with_first(self, erasure: Arrival, now: int) -> tuple["Erasures", Removal]:
        at = erasure.event.at
        runs_fast = not erasure.by_broker and at > now + _MOMENT
        undated = Undated(stamp=at, until=now if runs_fast else at)
        if erasure.partition == EVERY_PARTITION:
            erasures = replace(self._with_undated(undated), latest={})
            return erasures, Removal(math.inf, remember_after=undated.until - _RESEND_TIME)
        erasures, removal = self._placed(undated, erasure)._without_partition(undated, erasure)
        return erasures, removal._replace(until=undated.until)

    def _with_copy(self, undated: Undated, copy: Arrival) -> tuple["Erasures", Removal]:
        if copy.partition == EVERY_PARTITION:
            return self, Removal()
        known = undated.positions.get(copy.partition)
        if known and known.topic == copy.topic and known.offset >= copy.offset:
            return self, Removal()
        erasures = self._placed(undated, copy)
        if any(each.topic != copy.topic for each in undated.positions.values()):
            return erasures, Removal()  # It is a mirror's copy.
        if known is None:
            return erasures._without_partition(undated, copy)
        if copy.by_broker:  # It is a second erasure in the batch of the first.
            return erasures, Removal(undated.until, remember_after=undated.until - _RESEND_TIME)
        return erasures, Removal()

    def _placed(self, undated: Undated, copy: Arrival) -> "Erasures":
        """With the position of one copy of an undated erasure."""
        positions = undated.positions | {copy.partition: Position(copy.topic, copy.offset)}
        return self._with_undated(replace(undated, positions=positions))

    def _with_undated(self, undated: Undated) -> "Erasures":
        """If there are too many, the oldest becomes a dated one, so that their size is bounded."""
        kept = [each for each in self.undated if each.stamp != undated.stamp] + [undated]
        kept.sort(key=lambda each: each.stamp)
        dated_until = self.dated_until
        if len(kept) > _MOST_UNDATED:
            dated_until = max(dated_until, kept.pop(0).stamp)
        return replace(self, dated_until=dated_until, undated=tuple(kept))

    def _without_partition(self, undated: Undated, copy: Arrival) -> tuple["Erasures", Removal]:
        """Remove the events that no other partition can have brought, whatever their times."""
        removal = Removal(remember_after=undated.until - _RESEND_TIME)
        if copy.by_broker:
            return self, removal
        elsewhere = {each: at for each, at in self.latest.items() if each != copy.partition}
        removal = removal._replace(after=max(elsewhere.values(), default=0))
        return replace(self, latest=elsewhere), removal


def _is_undated(erasure: Arrival) -> bool:
    """Whether an erasure means "now". The decoder gives one with no past time its record's."""
    if erasure.stamp is None or erasure.origin is not None:
        return False
    # A producer whose clock is fast dates an erasure and stamps its record equally far ahead.
    return erasure.event.at >= erasure.stamp - (0 if erasure.by_broker else _MOMENT)


def _digest(event: Event) -> int:
    event_id = "" if event.kind == OPEN else event.event_id  # Format 2 kept no id for an open.
    identity = (event.kind, event.set_id, event.term_id, event_id, event.at)
    return int.from_bytes(blake2b(msgspec.msgpack.encode(identity), digest_size=8).digest())
