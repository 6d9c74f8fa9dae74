"""The learners who were active last, so that their next answer needs no read."""

from collections import OrderedDict
from collections.abc import Iterable

from recallq.store.decks import Learners
from recallq.store.encoding import StoredLearner
from recallq.store.sets import SetStore


class LearnerCache:
    """May be out of date at any time: the guard on every write makes that safe."""

    def __init__(self, sets: SetStore, budget: int) -> None:
        self.sets = sets
        self._budget = budget  # bytes
        self._learners: OrderedDict[str, StoredLearner] = OrderedDict()  # the next to go first
        self._size = 0
        self._catalog_size = 0
        self._grown = 0  # a running total of bytes: catalogs grow as their decks do
        self._measured_at = 0

    def find(self, user_ids: Iterable[str]) -> Learners:
        """Those who are held. A learner who is then changed but not saved must be dropped."""
        get = self._learners.get
        found = {user_id: learner for user_id in user_ids if (learner := get(user_id))}
        for learner in found.values():
            learner.in_use = True
        return found

    def put(self, learners: Iterable[StoredLearner], active: bool) -> None:
        """Add or weigh again. One read only for a refresh goes first, and pushes out nobody."""
        for learner in learners:
            size = 500
            for deck in learner.decks.values():
                size += deck.size()
            self._learners[learner.user_id] = learner
            if not (active or learner.cached_size):
                self._learners.move_to_end(learner.user_id, last=False)
            self._grown += size - learner.cached_size
            self._size += size - learner.cached_size
            learner.cached_size = size
        self._trim()

    def drop(self, learners: Iterable[StoredLearner]) -> None:
        """Learners and their decks refer to each other: parted, they go without a collection."""
        for learner in learners:
            self._learners.pop(learner.user_id, None)
            self._size -= learner.cached_size
            learner.cached_size = 0
            learner.decks.clear()

    def clear(self) -> None:
        self.drop(list(self._learners.values()))
        self.sets.catalogs.clear()
        self._catalog_size = 0

    def _trim(self) -> None:
        # Measuring the catalogs takes a pass over them all, so it waits until they may have grown.
        if (growth := self._grown + self.sets.bytes_read) > self._measured_at + self._budget // 32:
            self._catalog_size = sum(catalog.size() for catalog in self.sets.catalogs.values())
            self._measured_at = growth
        while self._learners and self._size + self._catalog_size > self._budget:
            learner = next(iter(self._learners.values()))
            if learner.in_use:  # a second chance costs less than a move at every answer
                learner.in_use = False
                self._learners.move_to_end(learner.user_id)
            else:
                self.drop([learner])
