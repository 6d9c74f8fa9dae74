"""The learners who were active last, so that their next answer needs no read."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Final

from recallq.store.format import StoredLearner
from recallq.store.save import Write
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

    def put(self, saved: Write, is_active: bool) -> None:
        """Keep what was saved, beside the learner's other decks. Call `trim` afterwards.

        A learner who was read only for a refresh is the first to go.
        """
        user_id = saved.learner.user_id
        held = self._learners.get(user_id)
        if held is None:
            held = self._learners[user_id] = StoredLearner(saved.learner, saved.value, {})
            self._size += _BYTES_PER_LEARNER
            self._learners.move_to_end(user_id, last=is_active)
        elif is_active:
            self._learners.move_to_end(user_id)

        held.learner = saved.learner
        held.value = saved.value
        for stored in saved.decks:
            set_id = stored.deck.log.set_id
            if replaced := held.decks.get(set_id):
                self._size -= replaced.size
            self._size += stored.size
            held.decks[set_id] = stored

    def drop(self, user_ids: Iterable[str]) -> None:
        for user_id in user_ids:
            if held := self._learners.pop(user_id, None):
                self._size -= _BYTES_PER_LEARNER
                self._size -= sum(stored.size for stored in held.decks.values())

    def trim(self) -> None:
        """Let learners go until the rest fit. Nothing else should be holding their decks."""
        while self._learners and self._size + self._sets.catalog_bytes > self._budget:
            self.drop([next(iter(self._learners))])

    def clear(self) -> None:
        self._learners.clear()
        self._size = 0
        self._sets.forget_catalogs()
