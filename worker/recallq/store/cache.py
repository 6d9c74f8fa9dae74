"""The learners who were active last, so that their next answer needs no read."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Final

from recallq.store.format import StoredLearner
from recallq.store.sets import SetStore

_BYTES_PER_LEARNER: Final = 700


class LearnerCache:
    """It may be out of date at any time: the guard on every write makes that safe.

    A catalog lives for as long as a cached deck uses it, so the budget covers those too.
    """

    def __init__(self, sets: SetStore, budget: int) -> None:
        self._sets = sets
        self._budget = budget  # bytes
        self._learners: OrderedDict[str, StoredLearner] = OrderedDict()  # the next to go is first
        self._size = 0
        self.get = self._learners.get

    def put(self, saved: StoredLearner, is_active: bool) -> None:
        """Keep what was saved, beside the learner's other decks. Call `trim` afterwards.

        A learner who was read only for a refresh is the first to go.
        """
        user_id = saved.learner.user_id
        held = self._learners.get(user_id)
        decks = held.decks if held else {}
        if not held:
            self._size += _BYTES_PER_LEARNER
        for set_id, stored in saved.decks.items():
            if set_id in decks:
                self._size -= decks[set_id].deck.size
            self._size += stored.deck.size
            decks[set_id] = stored
        self._learners[user_id] = StoredLearner(saved.learner, saved.value, decks)
        if is_active or not held:
            self._learners.move_to_end(user_id, last=is_active)

    def drop(self, user_ids: Iterable[str]) -> None:
        for user_id in user_ids:
            if held := self._learners.pop(user_id, None):
                self._size -= _BYTES_PER_LEARNER
                self._size -= sum(stored.deck.size for stored in held.decks.values())

    def trim(self) -> None:
        """Let learners go until the rest fit. Nothing else should be holding their decks."""
        while self._learners and self._size + self._sets.catalog_bytes > self._budget:
            self.drop([next(iter(self._learners))])

    def clear(self) -> None:
        self._learners.clear()
        self._size = 0
        self._sets.forget_catalogs()
