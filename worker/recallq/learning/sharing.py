"""Learning as one of several replicas.

Every replica adds to the terms' evidence. The weights are improved by one replica at a time, which
holds a lease, and the others follow them.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Final

from recallq.deck.catalog import Catalog
from recallq.deck.update import Lessons, table_of
from recallq.learning.teacher import Gains, add_gains, gains_of, regrade
from recallq.models.protocol import LearningModel
from recallq.store.learning import LearningStore
from recallq.store.sets import SetStore

SHARE_SECONDS: Final = 0.5
# Evidence for many terms waits longer, since a term costs the same however many answers it had.
FEW_TERMS: Final = 500
MANY_TERMS_SECONDS: Final = 3.0
REREAD_SECONDS: Final = 10.0  # how long other replicas' evidence may go unseen, in a small set
_TERMS_PER_EXTRA_SECOND: Final = 1000  # of that
_MOST_TERMS_TO_REREAD: Final = 50_000  # in one call, beside the first set's


class SharedLearning:
    """Its asynchronous methods raise OutageError."""

    def __init__(self, store: LearningStore, sets: SetStore, model: LearningModel) -> None:
        self.model = model  # with the latest weights
        self._store = store
        self._sets = sets
        self._name = os.urandom(8).hex().encode()
        self._is_leading = False
        self._lease_is_free = False
        self._has_unshared_weights = False
        self._unshared: Gains = {}
        self._next_share = 0.0
        self._evidence_shared_at = 0.0

    async def prepare(self, catalogs: Iterable[Catalog], now: float) -> None:
        """Have the shared weights, and the shared evidence for every term of these catalogs."""
        if not self._next_share:  # The weights have not been read yet.
            await self.share(now)
        unread = _unread_terms(catalogs, now)
        await read_evidence(self._store, self.model, unread)
        for catalog, first in unread.items():
            catalog.evidence_read = len(catalog.term_ids)
            if first == 0:
                catalog.evidence_read_at = now
                # Redis does not have this replica's latest gains yet.
                own = {catalog.set_id: self._unshared.get(catalog.set_id, {})}
                regrade(own, self._sets.catalog)

    async def learn(self, lessons: list[Lessons]) -> None:
        """Learn from one or more lessons, whose answers have been saved."""
        table = table_of(lessons)
        gains = gains_of(lessons, table)
        regrade(gains, self._sets.catalog)
        for set_id, by_term in gains.items():
            add_gains(self._unshared, set_id, by_term.items())

        if self._lease_is_free:
            self._lease_is_free = False
            self._is_leading = await self._take_lease(from_holder=b"")
        if self._is_leading:
            self.model = self.model.learn(table)
            self._has_unshared_weights = True

    async def share(self, now: float) -> None:
        """Exchange what has been learned, if it is time. An idle leader lets its lease lapse."""
        if now < self._next_share:
            return
        are_few = sum(map(len, self._unshared.values())) <= FEW_TERMS
        if are_few or now > self._evidence_shared_at + MANY_TERMS_SECONDS:
            # It is not retried: adding twice would harm an estimate more than not adding at all.
            gains, self._unshared = self._unshared, {}
            self._evidence_shared_at = now
            await self._store.add_evidence(gains)

        if self._has_unshared_weights:
            self._is_leading = await self._take_lease(self._name) or await self._take_lease(b"")
        if not (self._has_unshared_weights and self._is_leading):
            holder, self.model = await self._store.read_weights()
            self._is_leading = holder == self._name
            self._lease_is_free = not holder
        self._has_unshared_weights = False
        self._next_share = now + SHARE_SECONDS

    def forget(self) -> None:
        """Follow Redis again: the answers that it forgot are about to be learned from once more."""
        self._unshared = {}
        self._is_leading = self._lease_is_free = self._has_unshared_weights = False
        self._next_share = 0.0

    async def _take_lease(self, from_holder: bytes) -> bool:
        """Write the weights and hold the lease, if `from_holder` has it. Nobody is empty."""
        return await self._store.write_weights(self.model, from_holder, self._name)


async def read_evidence(
    store: LearningStore, model: LearningModel, firsts: Mapping[Catalog, int]
) -> None:
    """Give each catalog's terms, from a number on, the model file's evidence and the stream's."""
    if not firsts:
        return
    term_ids = {catalog.set_id: catalog.term_ids[first:] for catalog, first in firsts.items()}
    shared = await store.read_evidence(term_ids)
    for catalog, first in firsts.items():
        known = model.known_evidence(catalog.set_id, term_ids[catalog.set_id])
        catalog.set_evidence(slice(first, len(catalog.term_ids)), known + shared[catalog.set_id])


def _unread_terms(catalogs: Iterable[Catalog], now: float) -> dict[Catalog, int]:
    """The number of the first term to read, for each catalog that has new terms or is stale."""
    unread = {}
    to_reread = 0
    for catalog in catalogs:
        count = len(catalog.term_ids)
        stale_at = catalog.evidence_read_at + REREAD_SECONDS + count / _TERMS_PER_EXTRA_SECOND
        if count and now > stale_at and to_reread < _MOST_TERMS_TO_REREAD:
            unread[catalog] = 0
            to_reread += count
        elif catalog.evidence_read < count:
            unread[catalog] = catalog.evidence_read
    return unread
