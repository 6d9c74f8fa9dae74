"""Learning from the stream.

Every replica keeps its learners' profiles and adds to the terms' evidence. The weights are
improved by one replica at a time, which holds a lease, and the others follow them.
"""

import os
from collections.abc import Iterable

from recallq.models.protocol import LearningModel
from recallq.store.learning import LearningStore
from recallq.study.catalog import Catalog
from recallq.study.deck import Deck
from recallq.study.teaching import Observed, add_evidence

SHARE_SECONDS = 0.5
# Evidence for many terms waits longer, since a term costs the same however many answers it had.
FEW_TERMS, MANY_TERMS_SECONDS = 500, 3.0
REREAD_SECONDS = 10.0  # how long other replicas' evidence may go unseen, in a small set


class Learning:
    def __init__(self, store: LearningStore, model: LearningModel, live: bool) -> None:
        self.model = model
        self.live = live
        self._store = store
        self._name = os.urandom(8).hex().encode()
        self._leading = False
        self._lease_is_free = False
        self._unshared = False  # the weights have changed since they were last written
        self._evidence: dict[int, Catalog] = {}  # the slots with some that is not yet in Redis
        self._next_share = self._evidence_shared_at = 0.0

    async def prepare(self, decks: Iterable[Deck], now: float) -> None:
        """Have the weights, and the difficulty of every term of these decks."""
        await self.share(now)
        starts = {}
        for catalog in {deck.catalog for deck in decks}:
            # Reading a term takes about 1 µs, so large sets are read less often.
            if self.live and now > catalog.graded_at + REREAD_SECONDS + len(catalog.terms) / 1000:
                starts[catalog], catalog.graded_at = 0, now
            elif catalog.graded < len(catalog.terms):
                starts[catalog] = catalog.graded
        if 0 in starts.values():
            await self._share_evidence(now)  # or the read would undo what only this replica knows
        await self._store.grade(starts)

    async def learn(self, observed: Observed) -> None:
        """Learn from answers that have been saved."""
        if not observed.catalogs:
            return
        add_evidence(self.model, observed)
        self._evidence.update(zip(observed.slot.tolist(), observed.catalogs, strict=True))
        if self._lease_is_free:
            self._lease_is_free = False
            self._leading = await self._lead(b"")
        if self._leading:
            self.model, self._unshared = self.model.learn(observed.lesson.examples), True

    async def share(self, now: float) -> None:
        """Exchange what has been learned, if it is time. An idle leader lets its lease lapse."""
        if not self.live or now < self._next_share:
            return
        if len(self._evidence) <= FEW_TERMS or now > self._evidence_shared_at + MANY_TERMS_SECONDS:
            await self._share_evidence(now)
        if self._unshared:
            self._leading = await self._lead(self._name) or await self._lead(b"")
        if not (self._unshared and self._leading):
            holder, self.model = await self._store.read_weights()
            self._leading, self._lease_is_free = holder == self._name, not holder
        self._unshared, self._next_share = False, now + SHARE_SECONDS

    def forget(self) -> None:
        """Follow Redis again: the answers that it forgot are about to be learned from once more."""
        for slot, catalog in self._evidence.items():
            catalog.table.unshared[slot] = 0
        self._evidence.clear()
        self._leading = self._lease_is_free = self._unshared = False
        self._next_share = 0.0

    async def _lead(self, holder: bytes) -> bool:
        return await self._store.write_weights(self.model, holder, self._name)

    async def _share_evidence(self, now: float) -> None:
        # Not retried: adding twice would do more harm to an estimate than not adding at all.
        evidence, self._evidence, self._evidence_shared_at = self._evidence, {}, now
        await self._store.add_evidence(evidence)
