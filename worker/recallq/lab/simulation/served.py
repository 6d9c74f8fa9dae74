"""recallq as a policy: the worker's own core, without Kafka or Redis."""

from collections.abc import Sequence

import numpy as np

from recallq.local import Local
from recallq.models.protocol import Bools, Ints, Model


class Served:
    """One fresh worker, and clients that ask the head of the queue.

    `classes` gives each learner's class. Classmates share a set, and so its learned difficulty.
    """

    def __init__(
        self, model: Model, classes: Sequence[int], terms: int, start: float, exam_at: float = 0
    ) -> None:
        self._local = Local(model, queue_size=1)
        self._set_ids = list(map(str, classes))
        for set_id in dict.fromkeys(self._set_ids):
            self._local.define_set(set_id, list(map(str, range(terms))))
        opens = [
            {"type": "open", "user_id": learner, "set_id": set_id, "exam_at": exam_at or None}
            for learner, set_id in enumerate(self._set_ids)
        ]
        self._local.apply(opens, start)

    def choose(self, learners: Ints, now: float) -> Ints:
        terms = []
        for learner in learners.tolist():
            (head,) = self._local.next_questions(str(learner), self._set_ids[learner], now=now)
            terms.append(int(head.term_id))
        return np.array(terms)

    def record(self, learners: Ints, terms: Ints, right: Bools, now: float) -> None:
        outcomes = zip(learners.tolist(), terms.tolist(), right.tolist(), strict=True)
        answers = [
            {"user_id": learner, "set_id": self._set_ids[learner], "term_id": term, "correct": hit}
            for learner, term, hit in outcomes
        ]
        self._local.apply(answers, now)
