"""Reading learners and their decks. `save` writes them."""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Final

import msgspec

from recallq.deck.fold import fold_log
from recallq.deck.log import read_log
from recallq.deck.values import Learner
from recallq.errors import DamagedStateError
from recallq.events.reasons import brief
from recallq.models.protocol import Model
from recallq.store import format2
from recallq.store.commands import read
from recallq.store.connection import Connection
from recallq.store.format import (
    HEADER,
    DecodedDeck,
    StoredDeck,
    StoredLearner,
    decode_deck,
    decode_learner,
)
from recallq.store.keys import Keys
from recallq.store.sets import SetStore

_MATCHES_NOTHING: Final = b"?"  # as a learner's value, it makes their next write lose

# The work and memory that a byte of a set's definition brings, in bytes of a log.
_SET_WEIGHT: Final = 32

DeckId = tuple[str, str]  # user id, set id


class WholeLearner(msgspec.Struct, frozen=True):
    """All that Redis holds of a learner, with no deck folded."""

    learner: Learner
    value: bytes
    decks: dict[str, DecodedDeck | DamagedStateError]


class Loader:
    """Its methods raise OutageError, or DamagedStateError for a key that it cannot read."""

    def __init__(self, connection: Connection, keys: Keys, sets: SetStore, model: Model) -> None:
        self._connection = connection
        self._keys = keys
        self._sets = sets
        self._model = model

    async def weigh(self, deck_ids: Sequence[DeckId]) -> dict[DeckId, int]:
        """What loading each deck would cost, in bytes of a log. A set counts at its first deck."""
        first_decks: dict[str, DeckId] = {}
        for user_id, set_id in deck_ids:
            if not self._sets.catalog(set_id):
                first_decks.setdefault(set_id, (user_id, set_id))
        deck_keys = [self._keys.deck(*deck_id) for deck_id in deck_ids]
        set_keys = [self._keys.definition(set_id) for set_id in first_decks]
        sizes = await read(self._connection, [("STRLEN", key) for key in deck_keys + set_keys])

        weights: dict[DeckId, int] = dict(zip(deck_ids, sizes, strict=False))
        for deck_id, size in zip(first_decks.values(), sizes[len(deck_ids) :], strict=True):
            weights[deck_id] += _SET_WEIGHT * size
        return weights

    async def load(
        self, wanted: Mapping[str, Collection[str]], held: Mapping[str, StoredLearner]
    ) -> dict[str, StoredLearner]:
        """Each user with the decks of these sets. A deck that does not exist is an empty one.

        A learner in `held` gains them beside the decks that they have. If that learner is out of
        date, their next write loses.
        """
        catalogs = await self._sets.load({set_id for ids in wanted.values() for set_id in ids})
        groups = [
            [self._keys.learner(user_id), *(self._keys.deck(user_id, each) for each in set_ids)]
            for user_id, set_ids in wanted.items()
        ]
        values = iter(await self._connection.read_strings(groups))

        loaded = {}
        for user_id, set_ids in wanted.items():
            stored = _beside(held.get(user_id), user_id, next(values) or b"")
            for set_id in set_ids:
                decoded = _decode(user_id, set_id, next(values))
                log, entries = read_log(user_id, set_id, decoded.log)
                self._sets.include(catalogs[set_id], log.rows)
                deck = fold_log(catalogs[set_id], log, entries, self._model)
                stored.decks[set_id] = StoredDeck(deck, deck.size, decoded.booked, decoded.extent)
            loaded[user_id] = stored
        return loaded

    async def load_whole(self, user_id: str) -> WholeLearner:
        # The learner comes first, so that any change during the other reads makes a write lose.
        (value,) = await self._connection.read_strings([[self._keys.learner(user_id)]])
        decks: dict[str, DecodedDeck | DamagedStateError] = {}
        set_ids = await self.set_ids(user_id)
        groups = [[self._keys.deck(user_id, set_id) for set_id in set_ids]] if set_ids else []
        for set_id, data in zip(set_ids, await self._connection.read_strings(groups), strict=True):
            try:
                decks[set_id] = _decode(user_id, set_id, data)
            except DamagedStateError as error:
                decks[set_id] = error
        return WholeLearner(decode_learner(user_id, value or b""), value or b"", decks)

    async def set_ids(self, user_id: str) -> list[str]:
        """Of the sets in which the learner has a deck."""
        (members,) = await read(self._connection, [("SMEMBERS", self._keys.sets_of(user_id))])
        return sorted(member.decode() for member in members)


def _beside(held: StoredLearner | None, user_id: str, value: bytes) -> StoredLearner:
    """A learner to add decks to, that were read at the same instant as `value`."""
    if held is None:
        return StoredLearner(decode_learner(user_id, value), value, {})
    # Either may be the older, since a cluster can delay a read.
    agreed = value if value == held.value else _MATCHES_NOTHING
    return StoredLearner(held.learner, agreed, dict(held.decks))


def _decode(user_id: str, set_id: str, data: bytes | None) -> DecodedDeck:
    if data is None:
        return DecodedDeck()
    try:
        if data.startswith(HEADER):
            return decode_deck(data)
        return format2.decode_deck(user_id, set_id, data)
    except (ValueError, IndexError, struct.error) as error:
        problem = f"the stored deck of set {brief(set_id)} is damaged: {error}"
        raise DamagedStateError(problem) from None
