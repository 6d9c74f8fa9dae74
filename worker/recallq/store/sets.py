"""Set definitions, and the list of changes from which every replica learns of an edit."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary, finalize

import msgspec

from recallq.deck.catalog import Catalog
from recallq.errors import DamagedStateError
from recallq.events.event import TermSet
from recallq.models.protocol import Model
from recallq.store.backoff import back_off
from recallq.store.checkpoints import UNKNOWN_LOG, Lineage
from recallq.store.commands import WRITE, read, writing
from recallq.store.connection import Connection, Script
from recallq.store.format import pack
from recallq.store.keys import Keys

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
    """Its methods raise OutageError, or DamagedStateError for a definition that it cannot read."""

    def __init__(self, connection: Connection, keys: Keys, model: Model) -> None:
        self.catalog_bytes = 0  # of memory, roughly, in all the catalogs that are alive
        self._connection = connection
        self._keys = keys
        self._model = model
        # A catalog lives for as long as a deck uses it.
        self._catalogs: WeakValueDictionary[str, Catalog] = WeakValueDictionary()
        self._sizes: dict[int, int] = {}  # by each catalog's `id`
        self.catalog = self._catalogs.get

    async def load(self, set_ids: Collection[str]) -> dict[str, Catalog]:
        """The catalog of each set. One that has no definition has a catalog too."""
        catalogs = {set_id: catalog for set_id in set_ids if (catalog := self.catalog(set_id))}
        missing = [set_id for set_id in set_ids if set_id not in catalogs]
        for set_id, value in zip(missing, await self._read(missing), strict=True):
            catalog = Catalog(set_id, _definition(value), self._model)
            catalogs[set_id] = self._catalogs[set_id] = catalog
            finalize(catalog, self._set_size, id(catalog), 0)
            self._set_size(id(catalog), catalog.size)
        return catalogs

    def include(self, catalog: Catalog, term_ids: Iterable[str]) -> None:
        """Have a catalog number these terms."""
        catalog.include(term_ids)
        self._set_size(id(catalog), catalog.size)

    async def reload(self, set_ids: Iterable[str]) -> None:
        """Bring up to date those of these sets that are in memory."""
        for set_id in set_ids:
            if catalog := self.catalog(set_id):
                (value,) = await self._read([set_id])  # One at a time, as each may be large.
                catalog.define(_definition(value))
                self._set_size(id(catalog), catalog.size)

    def forget_catalogs(self) -> None:
        self._catalogs.clear()

    async def save(self, updates: Sequence[SetUpdate]) -> dict[int, DamagedStateError]:
        """Store those that are later than what is stored, and list the sets as changed.

        Returns why any could not be stored, by their positions.
        """
        try:
            await self._save(updates)
        except DamagedStateError as error:
            if len(updates) == 1:
                return {0: error}
            results = [await self.save([update]) for update in updates]
            return {position: errors[0] for position, errors in enumerate(results) if errors}
        return {}

    async def _save(self, updates: Sequence[SetUpdate]) -> None:
        latest: dict[str, SetUpdate] = {}
        for update in updates:
            if update.set_id not in latest or update.replaces(latest[update.set_id]):
                latest[update.set_id] = update
        pending = list(latest.values())
        losses = 0
        while pending := await self._try_to_save(pending):
            losses += 1
            await back_off(losses)

        # A repeat is listed too, since the replica that saved it may have died just here.
        now = time.time_ns() // 1000
        await self._connection.run(_NOTE_CHANGE, [([self._keys.set_changes], (now, list(latest)))])
        await self.reload(latest)

    async def changes_after(self, revision: int, limit: int) -> dict[str, int]:
        """Sets and the revisions of their last changes, oldest first."""
        window = f"({revision}", "+inf", "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        (reply,) = await read(self._connection, [("ZRANGE", self._keys.set_changes, *window)])
        pairs = zip(reply[::2], reply[1::2], strict=True)
        return {set_id.decode(): int(float(score)) for set_id, score in pairs}

    async def _try_to_save(self, updates: list[SetUpdate]) -> list[SetUpdate]:
        """Returns the updates that lost a race."""
        values = await self._read([update.set_id for update in updates])
        later = []
        parts = []
        for update, value in zip(updates, values, strict=True):
            if _should_replace(value, update):
                key = self._keys.definition(update.set_id)
                later.append(update)
                parts.append(writing([key], value or b"", [("SET", 1, pack(update))]))
        results = await self._connection.run(WRITE, parts)
        return [update for update, saved in zip(later, results, strict=True) if not saved]

    async def _read(self, set_ids: Sequence[str]) -> list[bytes | None]:
        keys = map(self._keys.definition, set_ids)
        return await read(self._connection, [("GET", key) for key in keys])

    def _set_size(self, catalog_id: int, size: int) -> None:
        self.catalog_bytes += size - self._sizes.pop(catalog_id, 0)
        if size:
            self._sizes[catalog_id] = size


def _should_replace(value: bytes | None, update: SetUpdate) -> bool:
    try:
        return value is None or update.replaces(_decode(value))
    except ValueError:  # So sending a set again mends a damaged definition.
        return True


def _definition(value: bytes | None) -> TermSet | None:
    try:
        return None if value is None else _decode(value).definition
    except ValueError:
        raise DamagedStateError("the stored set is damaged: send its definition again") from None
