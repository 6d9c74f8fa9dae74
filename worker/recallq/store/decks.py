"""Reading decks. `saving` writes them."""

from collections.abc import Sequence

from recallq.errors import DamagedStateError
from recallq.store.commands import read
from recallq.store.connection import Connection
from recallq.store.encoding import (
    StoredDeck,
    StoredLearner,
    decode_deck,
    decode_learner,
)
from recallq.store.keys import Keys
from recallq.store.sets import SetStore

DeckId = tuple[str, str]  # user id, set id
Learners = dict[str, StoredLearner]

_DECKS_AT_ONCE = 256  # Redis serves no reader during a call, and its reply takes memory
_NO_MATCH = b"?"  # no learner's record


class DeckStore:
    def __init__(self, connection: Connection, keys: Keys, sets: SetStore) -> None:
        self._connection = connection
        self._keys = keys
        self._sets = sets

    async def list_decks(self, user_ids: Sequence[str], learners: Learners) -> list[DeckId]:
        """All of these learners' decks. Adds the learners that `learners` lacks to it."""
        if not user_ids:
            return []
        # The records come first, so a deck that is added in between makes the next write fail.
        record_keys = [[self._keys.learner(user_id)] for user_id in user_ids]
        records = await self._connection.read_strings(record_keys)
        listings = [("SMEMBERS", self._keys.sets_of(user_id)) for user_id in user_ids]
        listed = await read(self._connection, listings)
        deck_ids = []
        for user_id, record, set_ids in zip(user_ids, records, listed, strict=True):
            if user_id not in learners:
                learners[user_id] = self._learner(user_id, self._keys.learner(user_id), record)
            deck_ids += [(user_id, set_id.decode()) for set_id in sorted(set_ids)]
        return deck_ids

    async def load(
        self, deck_ids: Sequence[DeckId], learners: Learners
    ) -> dict[DeckId, DamagedStateError]:
        """Put each deck into its learner in `learners`. Returns why any had to be left empty.

        A learner who is there already keeps the record that they were read with. If that is out
        of date, or a deck comes with another, their next write fails.
        """
        damaged: dict[DeckId, DamagedStateError] = {}
        for start in range(0, len(deck_ids), _DECKS_AT_ONCE):
            damaged |= await self._load_some(deck_ids[start : start + _DECKS_AT_ONCE], learners)
        return damaged

    async def _load_some(
        self, deck_ids: Sequence[DeckId], learners: Learners
    ) -> dict[DeckId, DamagedStateError]:
        user_ids, set_ids = zip(*deck_ids, strict=True)
        catalogs = await self._sets.load(set_ids)
        records, states, _, statuses = self._keys.of_decks(user_ids, range(len(user_ids)), set_ids)
        values = await self._connection.read_strings(
            list(zip(records, states, statuses, strict=True))
        )
        damaged = {}
        columns = user_ids, set_ids, records, values[::3], values[1::3], values[2::3]
        for user_id, set_id, key, record, state, status in zip(*columns, strict=True):
            if (learner := learners.get(user_id)) is None:
                learner = learners[user_id] = self._learner(user_id, key, record)
            elif learner.record != (record or b""):
                learner.record = _NO_MATCH  # either may be the older: a cluster can delay a read
            try:
                deck = decode_deck(learner, catalogs[set_id], state, status)
            except DamagedStateError as error:
                deck, damaged[user_id, set_id] = StoredDeck(learner, catalogs[set_id]), error
            learner.decks[set_id] = deck
        return damaged

    def _learner(self, user_id: str, key: str, record: bytes | None) -> StoredLearner:
        learner = decode_learner(user_id, record)
        learner.slot = self._connection.slot(key)
        return learner
