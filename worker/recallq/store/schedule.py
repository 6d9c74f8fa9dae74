"""When each deck must be refreshed, and which decks each set has. Both are kept per shard.

On a cluster neither shares a slot with the deck, so they cannot change atomically with it. What
holds instead: the booking that a stored deck names is in the schedule, and is not late. A new
booking has a new ticket and goes in before the deck's write; the old one goes out after it. Both
are due within ORPHAN_SECONDS meanwhile, so whichever a crash or an outage leaves behind soon causes
one spare refresh, which removes it. A deck stays in its set's indexes until it is erased.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import msgspec

from recallq.deck.values import Learner
from recallq.errors import DamagedStateError
from recallq.store.commands import Command, read, split, write
from recallq.store.connection import Connection, lua_string
from recallq.store.format import Booked, pack
from recallq.store.keys import Keys
from recallq.store.load import DeckId

ORPHAN_SECONDS: Final = 60
_SEARCH_STEP: Final = 5000  # bookings that Redis looks at in one call
_TICKET_BYTES: Final = 6
_TICKETS: Final = random.Random()  # not the shared one, which a host app may seed

Index = tuple[str, int]  # a set id and a shard


class Booking(NamedTuple):
    """A member of a shard's schedule."""

    user_id: str
    set_id: str
    shard: int
    ticket: bytes
    erased_until: int  # the learner's, when it was made

    def listing(self) -> bytes:
        """The deck's member in its set's index.

        It differs after an erasure, so that removing the old one cannot remove the new.
        """
        return pack((self.erased_until, self.user_id))


_decode_booking = msgspec.msgpack.Decoder(Booking).decode
_decode_listing = msgspec.msgpack.Decoder(tuple[int, str]).decode


class Rebooking:
    """The changes to the schedule that go around one write of a learner."""

    def __init__(self, learner: Learner, now: float, spent: Iterable[Booking] = ()) -> None:
        self.learner = learner  # as the write leaves them
        self.soon = now + ORPHAN_SECONDS
        self.made: dict[Booking, float] = {}  # with when each falls due
        self.to_list: list[Booking] = []
        self.to_hasten: list[Booking] = []
        self.spent = set(spent)  # to remove once the learner is written
        self.strays: list[Booking] = []  # of those, the ones whose listings go too

    def move(
        self, set_id: str, old: Booked, old_due_at: float, shard: int, due_at: float
    ) -> Booked:
        """Have `shard` refresh a deck at `due_at`. `old_due_at` is 0 if it is not known."""
        self._retire(set_id, old, old_due_at, self.learner.erased_until)
        booking = self._booking(set_id, shard, _new_ticket(), self.learner.erased_until)
        self.made[booking] = due_at
        # A deck that was read from Redis may be missing from an index that another primary lost.
        if not old_due_at or old.shards[-1] != shard:
            self.to_list.append(booking)
        others = [each for each in old.shards if each != shard]
        return Booked((*others, shard), booking.ticket)

    def unlist_strays(self, set_id: str, booked: Booked) -> None:
        """A write that never happened may have listed a deck in an index that it does not name."""
        for booking in self.spent:
            if booking.set_id == set_id and booking.shard not in booked.shards:
                self.strays.append(booking)

    def cancel(self, set_id: str, old: Booked, erased_until: int) -> None:
        """Remove all that names a deck. `erased_until` is the learner's before this erasure."""
        self._retire(set_id, old, 0.0, erased_until)
        for shard in old.shards[:-1]:  # These bookings exist only to have the indexes cleaned.
            booking = self._booking(set_id, shard, _new_ticket(), erased_until)
            self.made[booking] = self.soon
            self.spent.add(booking)

    def _retire(self, set_id: str, old: Booked, due_at: float, erased_until: int) -> None:
        if not old.ticket:
            return
        booking = self._booking(set_id, old.shards[-1], old.ticket, erased_until)
        if booking not in self.spent and not 0 < due_at <= self.soon:
            self.to_hasten.append(booking)
        self.spent.add(booking)

    def _booking(self, set_id: str, shard: int, ticket: bytes, erased_until: int) -> Booking:
        return Booking(self.learner.user_id, set_id, shard, ticket, erased_until)


class Schedule:
    """Its methods raise OutageError."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._keys = keys

    async def prepare(self, rebookings: Iterable[Rebooking]) -> None:
        """Call it before the learners are written."""
        commands = _Commands()
        for each in rebookings:
            for booking in each.to_list:
                commands["SADD", self._index_key(booking)].append(booking.listing())
            for booking, due_at in each.made.items():
                score = _milliseconds(min(due_at, each.soon))
                commands["ZADD", self._schedule_key(booking)] += score, pack(booking)
            for booking in each.to_hasten:
                score = _milliseconds(each.soon)
                commands["ZADD", self._schedule_key(booking), "XX", "LT"] += score, pack(booking)
        await commands.send(self._connection)

    async def finish(self, rebookings: Iterable[Rebooking]) -> None:
        """Call it for the learners who were written."""
        unlistings = _Commands()
        commands = _Commands()
        for each in rebookings:
            for booking in each.spent:
                commands["ZREM", self._schedule_key(booking)].append(pack(booking))
                if booking.erased_until < each.learner.erased_until or booking in each.strays:
                    unlistings["SREM", self._index_key(booking)].append(booking.listing())
            for booking, due_at in each.made.items():
                if due_at > each.soon:
                    score = _milliseconds(due_at)
                    commands["ZADD", self._schedule_key(booking), "XX"] += score, pack(booking)
        await unlistings.send(self._connection)  # First, as a booking is all that leads to these.
        await commands.send(self._connection)

    async def postpone(self, bookings: Iterable[Booking], until: float) -> None:
        commands = _Commands()
        for booking in bookings:
            score = _milliseconds(until)
            commands["ZADD", self._schedule_key(booking), "XX"] += score, pack(booking)
        await commands.send(self._connection)

    async def due(self, shards: Sequence[int], now: float, limit: int) -> dict[Booking, float]:
        """The most overdue bookings, up to `limit` of each shard, and when they fell due."""
        window = "-inf", _milliseconds(now), "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        commands = [("ZRANGE", self._keys.schedule(shard), *window) for shard in shards]
        due = {}
        for reply in await read(self._connection, commands):
            for member, score in zip(reply[::2], reply[1::2], strict=True):
                due[_decode_booking(member)] = float(score) / 1000
        return due

    async def scan_shard(self, shard: int, cursor: int, count: int) -> tuple[int, list[DeckId]]:
        """One step through a shard's decks: the next cursor, which is 0 at the end, and some."""
        command = "ZSCAN", self._keys.schedule(shard), str(cursor), "COUNT", count
        ((next_cursor, found),) = await read(self._connection, [command])
        bookings = map(_decode_booking, found[::2])
        return int(next_cursor), [(booking.user_id, booking.set_id) for booking in bookings]

    async def search(self, learner: Learner, set_id: str, shards: Iterable[int]) -> list[Booking]:
        """Bookings that lead to all that names a deck. It reads through these shards' schedules."""
        # A member is one byte of MessagePack's, these two ids, and then the rest.
        pattern = b"?" + _escape_glob(pack(learner.user_id) + pack(set_id)) + b"*"
        found = []
        for shard in shards:
            # This one was never made. It stands for the deck's listing, if the shard has one.
            found.append(Booking(learner.user_id, set_id, shard, b"", learner.erased_until))
            cursor = None
            while cursor != b"0":
                options = "MATCH", lua_string(pattern), "COUNT", _SEARCH_STEP
                command = "ZSCAN", self._keys.schedule(shard), lua_string(cursor or b"0"), *options
                ((cursor, members),) = await read(self._connection, [command])
                found += map(_decode_booking, members[::2])
        return found

    async def scan_indexes(
        self, cursors: Mapping[Index, int], count: int
    ) -> tuple[dict[Index, int], list[DeckId]]:
        """One step through each index: the cursors of those that have more, and the decks."""
        commands = [
            ("SSCAN", self._keys.learners_of(*index), str(cursor), "COUNT", count)
            for index, cursor in cursors.items()
        ]
        left = {}
        decks = []
        for index, (cursor, listings) in zip(cursors, await self._scan(commands), strict=True):
            if int(cursor):
                left[index] = int(cursor)
            set_id, _ = index
            decks += [(user_id, set_id) for _, user_id in map(_decode_listing, listings)]
        return left, decks

    async def _scan(self, commands: Sequence[Command]) -> list[Any]:
        """An index of the wrong type counts as empty, so that other sets' edits go through."""
        try:
            return await read(self._connection, commands)
        except DamagedStateError:
            if len(commands) == 1:
                return [(0, [])]
            return [reply for command in commands for reply in await self._scan([command])]

    def _schedule_key(self, booking: Booking) -> str:
        return self._keys.schedule(booking.shard)

    def _index_key(self, booking: Booking) -> str:
        return self._keys.learners_of(booking.set_id, booking.shard)


class _Commands(defaultdict[Command, list[Any]]):
    """Arguments, by the start of the command that takes them all."""

    def __init__(self) -> None:
        super().__init__(list)

    async def send(self, connection: Connection) -> None:
        if self:
            await write(connection, [each for item in self.items() for each in split(*item)])


def _escape_glob(text: bytes) -> bytes:
    return re.sub(rb"[*?[\]\\]", rb"\\\g<0>", text)


def _new_ticket() -> bytes:
    return _TICKETS.randbytes(_TICKET_BYTES)


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
