"""Which of a learner's events their erasures remove.

An erasure that is dated in the past removes the events up to that time. An undated one removes all
that was published before it and nothing that is given after it. Where the broker stamps records,
their times settle that. Where producers do, any clock may be wrong, so the order of the partition
settles it.
"""

import math
from collections.abc import Collection, Iterable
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
        if position is None or position.topic != arrival.topic_id:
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
    # By partition, the time of the latest event from it. It is needed only where producers stamp
    # the records, or may have stamped an undated erasure.
    latest: dict[int, int] = {}
    # Of the erasures that only `dated_until` stands for: the last in each partition, and the latest
    # stamp among those that were undated.
    settled: dict[int, Position] = {}
    settled_stamp: int = 0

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
        """After an event is stored."""
        if arrival.by_broker and not self.undated:
            return self
        if arrival.event.at <= self.latest.get(arrival.partition, 0):
            return self
        return replace(self, latest=self.latest | {arrival.partition: arrival.event.at})

    def remembering(self, removed: Iterable[Event]) -> "Erasures":
        return replace(self, digests=self.digests | set(map(_digest, removed)))

    def after(self, removal: Removal) -> "Erasures":
        """Without the times of events that are gone."""
        latest = {each: at for each, at in self.latest.items() if at > removal.until}
        return replace(self, latest=latest)

    def with_erasure(self, erasure: Arrival, now: int) -> tuple["Erasures", Removal]:
        """Take in an erasure. Every record before it in its partition must have been applied.

        Taking it in again, from this log or a copy of it, removes nothing that came after it.
        """
        at = erasure.event.at
        if self.dated_until > now + _ABSURDLY_FAR:  # It would silence the learner for good.
            return replace(self, dated_until=0).with_erasure(erasure, now)
        if not _is_undated(erasure):
            return self._with_dated(erasure)
        known = next((each for each in self.undated if each.stamp == at), None)
        if known:
            return self._with_copy(known, erasure)
        if self._is_settled(erasure):
            return self, Removal()
        return self._with_first(erasure, now)

    def _with_dated(self, erasure: Arrival) -> tuple["Erasures", Removal]:
        at = erasure.event.at
        if at <= self.dated_until:
            return self, Removal()
        position = {erasure.partition: Position(erasure.topic_id, erasure.offset)}
        return self._settling(at, position), Removal(until=at)

    def _is_settled(self, erasure: Arrival) -> bool:
        """Whether an undated erasure has been taken in before, though it is no longer listed."""
        if erasure.partition == EVERY_PARTITION:
            return False
        last = self.settled.get(erasure.partition)
        if last and last.topic == erasure.topic_id and erasure.offset > last.offset:
            return False
        return erasure.event.at <= max(self.dated_until, self.settled_stamp)

    def _settling(self, until: int, positions: dict[int, Position]) -> "Erasures":
        """With one more erasure that only `dated_until` stands for."""
        settled = dict(self.settled)
        for partition, position in positions.items():
            last = settled.get(partition)
            if not last or last.topic != position.topic or last.offset < position.offset:
                settled[partition] = position
        return replace(self, dated_until=max(self.dated_until, until), settled=settled)

    def _with_first(self, erasure: Arrival, now: int) -> tuple["Erasures", Removal]:
        at = erasure.event.at
        runs_fast = not erasure.by_broker and at > now + _MOMENT
        undated = Undated(stamp=at, until=now if runs_fast else at)
        if erasure.partition == EVERY_PARTITION:
            # A broker's stamp caps an event's time, so only a producer's can hide an earlier one.
            until = undated.until if erasure.by_broker else math.inf
            removal = Removal(until, remember_after=undated.until - _RESEND_TIME)
            return self._with_undated(undated), removal
        erasures, removal = self._placed(undated, erasure)._without_partition(undated, erasure)
        return erasures, removal._replace(until=undated.until)

    def _with_copy(self, undated: Undated, copy: Arrival) -> tuple["Erasures", Removal]:
        if copy.partition == EVERY_PARTITION:
            if copy.by_broker or not undated.positions:
                return self, Removal()
            # Only a partition that has reached its own copy can have brought later events.
            return self._keeping_partitions(undated, undated.positions)
        known = undated.positions.get(copy.partition)
        if known and known.topic == copy.topic_id and known.offset >= copy.offset:
            return self, Removal()
        erasures = self._placed(undated, copy)
        if any(each.topic != copy.topic_id for each in undated.positions.values()):
            return erasures, Removal()  # It is a mirror's copy.
        if known is None:
            return erasures._without_partition(undated, copy)
        if copy.by_broker:  # It is a second erasure in the batch of the first.
            return erasures, Removal(undated.until, remember_after=undated.until - _RESEND_TIME)
        return erasures, Removal()

    def _placed(self, undated: Undated, copy: Arrival) -> "Erasures":
        """With the position of one copy of an undated erasure."""
        positions = undated.positions | {copy.partition: Position(copy.topic_id, copy.offset)}
        return self._with_undated(replace(undated, positions=positions))

    def _with_undated(self, undated: Undated) -> "Erasures":
        """If there are too many, the oldest becomes a dated one, so that their size is bounded."""
        kept = [each for each in self.undated if each.stamp != undated.stamp] + [undated]
        kept.sort(key=lambda each: each.stamp)
        if len(kept) <= _MOST_UNDATED:
            return replace(self, undated=tuple(kept))
        oldest = kept.pop(0)
        erasures = self._settling(oldest.until, oldest.positions)
        settled_stamp = max(self.settled_stamp, oldest.stamp)
        return replace(erasures, undated=tuple(kept), settled_stamp=settled_stamp)

    def _without_partition(self, undated: Undated, copy: Arrival) -> tuple["Erasures", Removal]:
        """Remove the events that no other partition can have brought, whatever their times."""
        if copy.by_broker:
            return self, Removal(remember_after=undated.until - _RESEND_TIME)
        return self._keeping_partitions(undated, self.latest.keys() - {copy.partition})

    def _keeping_partitions(
        self, undated: Undated, partitions: Collection[int]
    ) -> tuple["Erasures", Removal]:
        """Remove the events that are later than any from these partitions."""
        latest = {each: at for each, at in self.latest.items() if each in partitions}
        after = max(latest.values(), default=0)
        removal = Removal(after=after, remember_after=undated.until - _RESEND_TIME)
        return replace(self, latest=latest), removal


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
