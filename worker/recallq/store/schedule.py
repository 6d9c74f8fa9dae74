"""When each deck must be refreshed, and which decks each set has. Both are kept per shard.

On a cluster neither shares a slot with the deck, so they cannot change atomically with it. What
holds instead: the entry that a stored deck names is in the schedule, and is not late. A new entry
has a new ticket and goes in before the deck's write; the old one goes out after it. Both are due
within ORPHAN_SECONDS meanwhile, so whichever a crash or an outage leaves behind soon causes one
spare refresh, which removes it. A set's index is only added to, until its learner is erased.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from recallq.errors import DamagedStateError
from recallq.store.commands import Command, read, split, write
from recallq.store.connection import Connection
from recallq.store.decks import DeckId, Learners
from recallq.store.encoding import StoredDeck, pack
from recallq.store.keys import Keys

ORPHAN_SECONDS = 60


class Entry(NamedTuple):
    """A member of a shard's schedule."""

    user_id: str
    set_id: str
    shard: int
    ticket: bytes
    erased_until: int  # the learner's, when it was made

    def listing(self) -> bytes:
        """Its member in the set's index. It differs after an erasure, so that removing the old
        one cannot remove the new."""
        return pack((self.erased_until, self.user_id))


_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_decode_listing = msgspec.msgpack.Decoder(tuple[int, str]).decode


class Rescheduling:
    """The changes that go around one write of decks: `prepare` before it, `finish` after it."""

    def __init__(self, connection: Connection, keys: Keys, spent: Iterable[Entry]) -> None:
        """`spent` are entries to remove, once their learners have been written without them."""
        self._connection = connection
        self._keys = keys
        self._spent = set(spent)
        self._added: list[tuple[Entry, float]] = []  # and when they fall due
        self._hastened: list[Entry] = []
        self._listed: list[Entry] = []

    def move(self, deck: StoredDeck, shard: int, at: float, now: float) -> None:
        """Have `shard` refresh the deck at `at`."""
        self._retire(deck, now)
        entry = _entry(deck, shard, os.urandom(6))
        self._added.append((entry, at))
        # What was read from Redis may be missing from an index that another primary has lost.
        if not deck.refresh_at or deck.shards[-1] != shard:
            deck.shards = [*(other for other in deck.shards if other != shard), shard]
            self._listed.append(entry)
        deck.ticket, deck.refresh_at, deck.outline_changed = entry.ticket, at, True

    def erase(self, deck: StoredDeck, now: float) -> None:
        """Call it before the learner's `erased_until` moves."""
        self._retire(deck, now)
        for shard in deck.shards[:-1]:  # these entries exist only to have the indexes cleaned
            self._spent.add(entry := _entry(deck, shard, os.urandom(6)))
            self._added.append((entry, now + ORPHAN_SECONDS))

    async def prepare(self, now: float) -> None:
        commands, keys, soon = _Commands(), self._keys, now + ORPHAN_SECONDS
        for entry in self._listed:
            commands["SADD", keys.learners_of(entry.set_id, entry.shard)].append(entry.listing())
        for entry, at in self._added:
            commands["ZADD", keys.schedule(entry.shard)] += _ms(min(at, soon)), pack(entry)
        for entry in self._hastened:
            commands["ZADD", keys.schedule(entry.shard), "XX", "LT"] += _ms(soon), pack(entry)
        await commands.send(self._connection)

    async def finish(self, saved: Learners, now: float) -> list[Entry]:
        """Returns the new entries of the learners who were not saved."""
        listings, commands, keys = _Commands(), _Commands(), self._keys
        for entry in self._spent:
            if entry.user_id in saved:
                commands["ZREM", keys.schedule(entry.shard)].append(pack(entry))
                if entry.erased_until < saved[entry.user_id].erased_until:
                    index = keys.learners_of(entry.set_id, entry.shard)
                    listings["SREM", index].append(entry.listing())
        for entry, at in self._added:
            if entry.user_id in saved and at > now + ORPHAN_SECONDS:
                commands["ZADD", keys.schedule(entry.shard), "XX"] += _ms(at), pack(entry)
        await listings.send(self._connection)  # first, as the entry is all that leads to it
        await commands.send(self._connection)
        return [entry for entry, _ in self._added if entry.user_id not in saved]

    def _retire(self, deck: StoredDeck, now: float) -> None:
        if deck.ticket and (entry := _entry(deck, deck.shards[-1], deck.ticket)) not in self._spent:
            self._spent.add(entry)
            if not 0 < deck.refresh_at <= now + ORPHAN_SECONDS:
                self._hastened.append(entry)


class _Commands(defaultdict[Command, list[Any]]):
    """Arguments, by the start of the command that takes them all."""

    def __init__(self) -> None:
        super().__init__(list)

    async def send(self, connection: Connection) -> None:
        await write(connection, [each for item in self.items() for each in split(*item)])


class Schedule:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._keys = keys

    async def due(self, shards: Sequence[int], now: float, limit: int) -> list[dict[Entry, float]]:
        """Per shard, the entries that are most overdue, up to `limit`, and when they fell due."""
        window = "-inf", _ms(now), "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        commands = [("ZRANGE", self._keys.schedule(shard), *window) for shard in shards]
        return [
            {
                _decode_entry(entry): float(score) / 1000
                for entry, score in zip(reply[::2], reply[1::2], strict=True)
            }
            for reply in await read(self._connection, commands)
        ]

    async def postpone(self, entries: Iterable[Entry], until: float) -> None:
        commands = [
            ("ZADD", self._keys.schedule(entry.shard), "XX", _ms(until), pack(entry))
            for entry in entries
        ]
        await write(self._connection, commands)

    async def scan_shard(self, shard: int, cursor: int, count: int) -> tuple[int, list[DeckId]]:
        command = "ZSCAN", self._keys.schedule(shard), str(cursor), "COUNT", count
        ((cursor, found),) = await read(self._connection, [command])
        return int(cursor), [_decode_entry(entry)[:2] for entry in found[::2]]

    async def scan_sets(
        self, cursors: Mapping[tuple[str, int], int], count: int
    ) -> tuple[dict[tuple[str, int], int], list[DeckId]]:
        """One step through the index of each set and shard: the cursors left, and the decks."""
        commands = [
            ("SSCAN", self._keys.learners_of(*index), str(cursor), "COUNT", count)
            for index, cursor in cursors.items()
        ]
        replies = list(zip(cursors, await self._scan(commands), strict=True))
        left = {index: int(cursor) for index, (cursor, _) in replies if int(cursor)}
        decks = [
            (_decode_listing(listing)[1], set_id)
            for (set_id, _), (_, listings) in replies
            for listing in listings
        ]
        return left, decks

    async def _scan(self, commands: Sequence[Command]) -> list[Any]:
        """An index of the wrong type counts as empty, so that other sets' edits go through."""
        try:
            return await read(self._connection, commands)
        except DamagedStateError:
            if len(commands) == 1:
                return [(0, [])]
            return [reply for command in commands for reply in await self._scan([command])]


def _entry(deck: StoredDeck, shard: int, ticket: bytes) -> Entry:
    learner = deck.learner
    return Entry(learner.user_id, deck.catalog.set_id, shard, ticket, learner.erased_until)


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
