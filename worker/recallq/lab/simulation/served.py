"""recallq as a policy: the worker's own merging, learning and ranking, without Kafka or Redis."""

from collections.abc import Sequence

import numpy as np

from recallq.events.event import ANSWER, MICROSECONDS, OPEN, Event, TermSet
from recallq.models.protocol import Bools, Ints, LearningModel, Model
from recallq.study.catalog import Catalog
from recallq.study.deck import Deck, Learner
from recallq.study.merge import merge
from recallq.study.ranking import Ranker
from recallq.study.rows import RowFormat
from recallq.study.teaching import add_evidence, teach
from recallq.study.term_table import TermTable


class Served:
    """One fresh worker, and clients that ask the head of the queue.

    `classes` gives each learner's class. Classmates share a set, and so its learned difficulty.
    """

    def __init__(
        self, model: Model, classes: Sequence[int], terms: int, start: float, exam_at: float = 0
    ) -> None:
        self._model = model
        self._ranker = Ranker(RowFormat(model), queue_size=1, tolerance=1)  # never refreshed
        self._names = tuple(map(str, range(terms)))
        table, sets = TermTable(), {each: TermSet(str(each), self._names) for each in classes}
        catalogs = {each: Catalog(table, str(each), sets[each]) for each in sets}
        self._decks = [
            Deck(Learner(str(learner)), catalogs[each]) for learner, each in enumerate(classes)
        ]
        at, exam_at = round(start * MICROSECONDS), round(exam_at * MICROSECONDS)
        for deck in self._decks:
            deck.open(Event(OPEN, *_ids(deck), "", "open", at, exam_at=exam_at))

    def choose(self, learners: Ints, now: float) -> Ints:
        decks = [self._decks[learner] for learner in learners.tolist()]
        rankings = self._ranker.rank(decks, self._model, now)
        return np.array([int(each.members[0].partition(":")[2]) for each in rankings.each()])

    def record(self, learners: Ints, terms: Ints, right: Bools, now: float) -> None:
        at, decks = round(now * MICROSECONDS), [self._decks[each] for each in learners.tolist()]
        events = [
            Event(ANSWER, *_ids(deck), self._names[term], str(at), at, score=float(is_right))
            for deck, term, is_right in zip(decks, terms.tolist(), right.tolist(), strict=True)
        ]
        merged = merge(decks, events, range(len(decks)), self._ranker.row_format)
        if isinstance(self._model, LearningModel):
            observed = teach(self._model, merged)
            add_evidence(self._model, observed)
            self._model = self._model.learn(observed.lesson.examples)


def _ids(deck: Deck) -> tuple[str, str]:
    return deck.learner.user_id, deck.catalog.set_id
