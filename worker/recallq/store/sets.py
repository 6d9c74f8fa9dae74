"""Set definitions, and the list of changes from which every replica learns of an edit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from recallq.events.event import TermSet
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

    def replaces(self, stored: "SetUpdate") -> bool:
        """False for an older record, such as one that a woken zombie replica still holds."""
        later_in_log = self.partition == stored.partition and self.offset >= stored.offset
        return later_in_log or self.timestamp > stored.timestamp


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
        while pending:
            pending = await self._try_to_save(pending)
        # Also for a repeat: the replica that saved it may have died just here.
        changes = [self._keys.set_changes]
        await self._connection.run(_NOTE_CHANGE, [(changes, list(latest))])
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
            if record is None or update.replaces(_decode(record))
        }
        results = await self._connection.run(WRITE, list(jobs.values()))
        return [update for update, saved in zip(jobs, results, strict=True) if not saved]

    async def _read(self, set_ids: Sequence[str]) -> list[bytes | None]:
        keys = map(self._keys.definition, set_ids)
        return await read(self._connection, [("GET", key) for key in keys])


def _definition(record: bytes | None) -> TermSet | None:
    return None if record is None else _decode(record).definition
