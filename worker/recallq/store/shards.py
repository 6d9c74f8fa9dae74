"""How far each shard's decks have caught up with set edits and with the way of scoring."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from recallq.store.commands import read, write
from recallq.store.connection import Connection
from recallq.store.keys import Keys


class Ownership(NamedTuple):
    """The shards whose decks a replica keeps true, as it found them when it took them over."""

    shards: list[int]
    scoring: str  # the fingerprint of the replica's model, settings and code
    stale: list[int]  # the shards that have queues which were scored in another way
    set_revisions: dict[int, int]  # per shard, the last set change that has reached all its decks


class ShardStore:
    """Its methods raise OutageError."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._key = keys.shards

    async def take_over(
        self, partitions: Collection[int], partition_count: int, scoring: str
    ) -> Ownership:
        """Call it before any deck is written with this `scoring`.

        The shards include those that are left over from a topic that had more partitions.
        """
        scored_by, set_revisions = await self._read()
        left_over = {shard for shard in scored_by if shard % partition_count in partitions}
        shards = sorted({*partitions, *left_over})
        stale = [shard for shard in shards if scored_by.get(shard) != scoring]
        # Otherwise going back to the old scoring would leave the queues that this one writes.
        await self.set_scored_by(stale, "")
        revisions = {shard: set_revisions.get(shard, 0) for shard in shards}
        return Ownership(shards, scoring, stale, revisions)

    async def every_shard(self) -> list[int]:
        """Those that any replica has ever taken over."""
        scored_by, _ = await self._read()
        return sorted(scored_by)

    async def set_scored_by(self, shards: Iterable[int], scoring: str) -> None:
        """Record the scoring that all of these shards' queues have been through."""
        await self._set("scored_by", shards, scoring)

    async def set_revision(self, shards: Iterable[int], revision: int) -> None:
        await self._set("set_revision", shards, str(revision))

    async def _read(self) -> tuple[dict[int, str], dict[int, int]]:
        (reply,) = await read(self._connection, [("HGETALL", self._key)])
        scored_by, set_revisions = {}, {}
        for field, value in zip(reply[::2], reply[1::2], strict=True):
            kind, shard = field.split(b":")
            if kind == b"scored_by":
                scored_by[int(shard)] = value.decode()
            else:
                set_revisions[int(shard)] = int(value)
        return scored_by, set_revisions

    async def _set(self, kind: str, shards: Iterable[int], value: str) -> None:
        commands = [("HSET", self._key, f"{kind}:{shard}", value) for shard in shards]
        await write(self._connection, commands)
