"""The learners who were active last, so that their next answer needs no read."""

from collections import OrderedDict
from collections.abc import Collection, Iterable

from recallq.store.encoding import StoredLearner
from recallq.store.sets import SetStore


class LearnerCache:
    """May be out of date at any time: the guard on every write makes that safe."""

    def __init__(self, sets: SetStore, budget: int) -> None:
        self.sets = sets
        self._budget = budget  # bytes
        # The next to go comes first. Whoever adds one must `put` them; whoever changes one and does
        # not save them must `drop` them.
        self.learners: OrderedDict[str, StoredLearner] = OrderedDict()
        self._size = 0
        self._catalog_size = 0
        self._grown = 0  # a running total of bytes: catalogs grow as their decks do
        self._measured_at = 0

    def note_use(self, learners: Iterable[StoredLearner]) -> None:
        for learner in learners:
            learner.in_use = True

    def make_room(self, user_ids: Collection[str]) -> None:
        """For those of these learners who are not here, if they are of the usual size."""
        held = [self.learners[each] for each in user_ids if each in self.learners]
        self.note_use(held)
        self._trim((len(user_ids) - len(held)) * self._size // max(len(self.learners), 1))

    def put(self, learners: Iterable[StoredLearner], active: bool) -> None:
        """Weigh them, and make room. One read only for a refresh is the first to go."""
        for learner in learners:
            size = 500
            for deck in learner.decks.values():
                size += deck.size()
            if not (active or learner.cached_size):
                self.learners.move_to_end(learner.user_id, last=False)
            self._grown += size - learner.cached_size
            self._size += size - learner.cached_size
            learner.cached_size = size
        self._trim()

    def drop(self, user_ids: Iterable[str]) -> None:
        """Learners and their decks refer to each other: parted, they go without a collection."""
        for user_id in user_ids:
            if learner := self.learners.pop(user_id, None):
                self._size -= learner.cached_size
                learner.decks.clear()

    def clear(self) -> None:
        self.drop(list(self.learners))
        self.sets.catalogs.clear()
        self._catalog_size = 0

    def _trim(self, spare: int = 0) -> None:
        # Measuring the catalogs takes a pass over them all, so it waits until they may have grown.
        if (growth := self._grown + self.sets.bytes_read) > self._measured_at + self._budget // 32:
            self._catalog_size = sum(catalog.size() for catalog in self.sets.catalogs.values())
            self._measured_at = growth
        while self.learners and self._size + self._catalog_size + spare > self._budget:
            learner = next(iter(self.learners.values()))
            if learner.in_use:  # a second chance costs less than a move at every answer
                learner.in_use = False
                self.learners.move_to_end(learner.user_id)
            else:
                self.drop([learner.user_id])
        # A catalog keeps every term that it has met, so one that is always in use must start again.
        if self._catalog_size > self._budget:
            self.clear()
