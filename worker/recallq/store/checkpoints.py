"""Marks on every primary that show how much of which log it holds.

Redis replicates and saves writes in order. So a primary that still has a mark also has every write
that came before it, and one that has forgotten writes has an older mark, or none.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from redis.crc import key_slot

from recallq.store.commands import read
from recallq.store.connection import Connection, Script, outage
from recallq.store.keys import Keys
from recallq.store.routing import SLOTS

_ADVANCE = Script("checkpoint")
# A service may show its shards as one node, so each of this many ranges of slots gets a mark.
_HIDDEN_SHARDS: Final = 32


class Lineage(NamedTuple):
    """While it stays the same, a partition's log only grows."""

    topic: int  # a hash of the cluster's id and the topic's
    epoch: int  # changes with each election of the partition's leader


class Anchor(NamedTuple):
    """A record that has been applied, by which its log can be recognised."""

    offset: int
    digest: int


class Log(NamedTuple):
    lineage: Lineage
    anchor: Anchor | None = None  # read while the partition is known to have had that lineage


UNKNOWN_LOG: Final = Log(Lineage(0, 0))


class Mark(NamedTuple):
    beat: int  # rises with every checkpoint, so it covers writes that no record caused
    offset: int  # every record of the partition before this one is written
    log: Log = UNKNOWN_LOG


NO_MARK: Final = Mark(0, 0)


class Promise(NamedTuple):
    """A mark that Redis has acknowledged, and the tags of the keys that it went to."""

    mark: Mark
    tags: tuple[str, ...]


class Advance(NamedTuple):
    intact: bool
    servers: dict[str, str]  # by tag: the replication id, or "" where it cannot be read


class _Stored(NamedTuple):
    mark: Mark
    layout: int  # of the cluster's slots, when the mark was written


class Checkpoints:
    """Partitions are known by a name of the caller's choice. Methods raise OutageError."""

    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection = connection
        self._keys = Keys(namespace)
        self._tagged: tuple[object, tuple[str, ...]] = (None, ())

    async def locate(self) -> tuple[str, ...]:
        """Look up the primaries afresh, and give tags whose keys lie on every one of them."""
        nodes = self._connection.nodes
        with outage():
            await nodes.refresh()
        if self._tagged[0] is not nodes.primaries:
            self._tagged = (nodes.primaries, self._choose_tags())
        return self._tagged[1]

    async def survey(self, promises: Mapping[str, Promise]) -> dict[str, Mark]:
        """What is left of each promise: the least of its mark and of those found under its tags."""
        stored = await self._read({tag for promise in promises.values() for tag in promise.tags})
        return {
            name: self._least(promised, [stored[tag].get(name) for tag in tags])
            for name, (promised, tags) in promises.items()
        }

    async def find(self, names: Collection[str]) -> dict[str, Mark]:
        """The oldest mark on today's primaries, for those of `names` that have any."""
        stored = (await self._read(await self.locate())).values()
        found = {}
        for name in names:
            marks = [on_primary[name].mark for on_primary in stored if name in on_primary]
            if marks:
                found[name] = min(marks, key=lambda mark: mark.beat)
        return found

    async def highest_beat(self, tags: Collection[str]) -> int:
        """Of any partition, under any of `tags`."""
        stored = (await self._read(tags)).values()
        return max((each.mark.beat for marks in stored for each in marks.values()), default=0)

    async def advance(
        self, promises: Mapping[str, Promise], marks: Mapping[str, Mark], tags: Collection[str]
    ) -> Advance:
        """Write `marks` under `tags` and the promises' tags, wherever the promises still hold.

        Safe to repeat. With no marks, it still shows that every primary takes writes.
        """
        every_tag = sorted({*tags, *(tag for promise in promises.values() for tag in promise.tags)})
        layout = self._connection.nodes.layout_id
        texts = {name: _encode(_Stored(mark, layout)) for name, mark in marks.items()}
        parts = []
        for tag in every_tag:
            partitions = []
            for name, mark in marks.items():
                least = promises[name].mark if tag in promises[name].tags else NO_MARK
                partitions.append((name, least.beat, least.offset, mark.beat, texts[name]))
            parts.append(([self._keys.checkpoints(tag)], partitions))
        replies = await self._connection.run(_ADVANCE, parts)
        servers = {tag: reply[1].decode() for tag, reply in zip(every_tag, replies, strict=True)}
        return Advance(all(intact for intact, _ in replies), servers)

    def _choose_tags(self) -> tuple[str, ...]:
        nodes = self._connection.nodes
        may_hide_shards = nodes.sharded and len(nodes.primaries) == 1
        ranges = _HIDDEN_SHARDS if may_hide_shards else 1
        tags: dict[object, str] = {}
        number = 0
        while len(tags) < len(nodes.primaries) * ranges:
            slot = key_slot(b"%d" % number)
            tags.setdefault((nodes.owner(slot), slot * ranges // SLOTS), str(number))
            number += 1
        return tuple(tags.values())

    async def _read(self, tags: Collection[str]) -> dict[str, dict[str, _Stored]]:
        """The marks under each tag, by partition."""
        commands = [("HGETALL", self._keys.checkpoints(tag)) for tag in tags]
        replies = await read(self._connection, commands)
        return {
            tag: dict(zip(map(bytes.decode, reply[::2]), map(_decode, reply[1::2]), strict=True))
            for tag, reply in zip(tags, replies, strict=True)
        }

    def _least(self, promised: Mark, stored: Sequence[_Stored | None]) -> Mark:
        marks = []
        for each in stored:
            mark, layout = each or _Stored(NO_MARK, 0)
            # If slots have moved since this mark, the loss may include old decks that came here.
            if mark.beat < promised.beat and layout != self._connection.nodes.layout_id:
                mark = Mark(mark.beat, 0)
            marks.append(mark)
        oldest = min(marks, key=lambda mark: mark.beat, default=promised)
        offset = min(mark.offset for mark in (promised, *marks))
        return Mark(min(oldest.beat, promised.beat), offset, oldest.log)


def _encode(stored: _Stored) -> str:
    beat, offset, (lineage, anchor) = stored.mark
    numbers = (beat, offset, stored.layout, *lineage, *(anchor or ()))
    return " ".join(map(str, numbers))


def _decode(text: bytes) -> _Stored:
    beat, offset, layout, *log = map(int, text.split())
    if not log:
        return _Stored(Mark(beat, offset), layout)
    topic, epoch, *anchor = log
    named = Log(Lineage(topic, epoch), Anchor(*anchor) if anchor else None)
    return _Stored(Mark(beat, offset, named), layout)
