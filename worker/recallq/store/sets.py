"""Set definitions, and the list of changes from which every replica learns of an edit."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from recallq.errors import DamagedStateError
from recallq.events.event import TermSet
from recallq.store.backoff import back_off
from recallq.store.checkpoints import UNKNOWN_LOG, Lineage
from recallq.store.commands import WRITE, read, writing
from recallq.store.connection import Connection, Script
from recallq.store.encoding import pack
from recallq.store.keys import Keys
from recallq.study.catalog import Catalog
from recallq.study.term_table import TermTable

_NOTE_CHANGE = Script("note_set_change")


class SetUpdate(NamedTuple):
    """A record of the sets topic."""

    set_id: str
    definition: TermSet | None  # None deletes the set
    partition: int
    offset: int
    timestamp: int
    lineage: Lineage = UNKNOWN_LOG.lineage  # of the log in which the offset counts
    beat: int = 0  # the partition's when the record was read; a later owner's is higher

    def replaces(self, stored: "SetUpdate") -> bool:
        """False for an older record, such as one that a woken zombie replica still holds."""
        if self.partition != stored.partition:
            return (self.timestamp, self.partition) > (stored.timestamp, stored.partition)
        if self.lineage != stored.lineage:  # whoever reads later goes on to the log's last record
            return self.beat >= stored.beat
        return self.offset >= stored.offset


_decode = msgspec.msgpack.Decoder(SetUpdate).decode


class SetStore:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._keys = keys
        self._table = TermTable()
        # A catalog lives for as long as a deck uses it.
        self.catalogs: WeakValueDictionary[str, Catalog] = WeakValueDictionary()
        self.bytes_read = 0  # a running total of the sizes of the catalogs made or changed

    async def load(self, set_ids: Iterable[str]) -> dict[str, Catalog]:
        held = {set_id: self.catalogs.get(set_id) for set_id in set(set_ids)}
        found = {set_id: catalog for set_id, catalog in held.items() if catalog is not None}
        missing = [set_id for set_id in held if set_id not in found]
        for set_id, record in zip(missing, await self._read(missing), strict=True):
            catalog = Catalog(self._table, set_id, _definition(record))
            found[set_id] = self.catalogs[set_id] = catalog
            self.bytes_read += catalog.size()
        return found

    async def reload(self, set_ids: Iterable[str]) -> None:
        """Bring up to date those of these sets that are in memory."""
        held = [catalog for set_id in set_ids if (catalog := self.catalogs.get(set_id))]
        records = await self._read([catalog.set_id for catalog in held])
        for catalog, record in zip(held, records, strict=True):
            catalog.define(_definition(record))
            self.bytes_read += catalog.size()

    async def save(self, updates: Sequence[SetUpdate]) -> None:
        latest: dict[str, SetUpdate] = {}
        for update in updates:
            if update.set_id not in latest or update.replaces(latest[update.set_id]):
                latest[update.set_id] = update
        pending = list(latest.values())
        losses = 0
        while pending := await self._try_to_save(pending):
            losses += 1
            await back_off(losses)
        # Also for a repeat: the replica that saved it may have died just here.
        changes = [self._keys.set_changes]
        now = time.time_ns() // 1000
        await self._connection.run(_NOTE_CHANGE, [(changes, (now, list(latest)))])
        await self.reload(latest)

    async def changes_after(self, revision: int, limit: int) -> list[tuple[str, int]]:
        """Sets and the revisions of their last changes, oldest first."""
        window = f"({revision}", "+inf", "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        (reply,) = await read(self._connection, [("ZRANGE", self._keys.set_changes, *window)])
        pairs = zip(reply[::2], reply[1::2], strict=True)
        return [(set_id.decode(), int(float(score))) for set_id, score in pairs]

    async def _try_to_save(self, updates: list[SetUpdate]) -> list[SetUpdate]:
        """Returns the updates that lost a race."""
        records = await self._read([update.set_id for update in updates])
        jobs = {
            update: writing(
                [self._keys.definition(update.set_id)], record or b"", [("SET", 1, pack(update))]
            )
            for update, record in zip(updates, records, strict=True)
            if _should_replace(record, update)
        }
        results = await self._connection.run(WRITE, list(jobs.values()))
        return [update for update, saved in zip(jobs, results, strict=True) if not saved]

    async def _read(self, set_ids: Sequence[str]) -> list[bytes | None]:
        keys = map(self._keys.definition, set_ids)
        return await read(self._connection, [("GET", key) for key in keys])


def _should_replace(record: bytes | None, update: SetUpdate) -> bool:
    try:
        return record is None or update.replaces(_decode(record))
    except ValueError:  # so sending a set again mends a damaged definition
        return True


def _definition(record: bytes | None) -> TermSet | None:
    try:
        return None if record is None else _decode(record).definition
    except ValueError:
        raise DamagedStateError("the stored set is damaged: send its definition again") from None
