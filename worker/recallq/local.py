"""The worker's own core, with no servers and a clock that the caller gives.

It is for an app's unit tests, for notebooks, and for simulation. Times are epoch seconds.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from recallq.client.results import (
    Progress,
    check_count,
    choose_questions,
    definition_of,
    progress_of,
)
from recallq.deck.catalog import Catalog
from recallq.deck.erase import erase
from recallq.deck.explain import explain
from recallq.deck.fold import fold_log
from recallq.deck.log import RefusedEvent, read_log
from recallq.deck.rank import Queue, Rules, rank, scoring_time
from recallq.deck.update import DeckInput, Lessons, Report, ability_of, table_of, update
from recallq.deck.values import Deck, Learner
from recallq.events.arrival import Arrival
from recallq.events.decode import event_from_fields
from recallq.events.event import MICROSECONDS, OPEN
from recallq.learning.teacher import gains_of, regrade
from recallq.models.protocol import LearningModel, Model
from recallq.models.registry import load_model
from recallq.settings import Settings
from recallq.store.queues import Question, question_of
from recallq.store.save import status_of
from recallq.tasks import Task, tasks_for_arrivals

_DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}


class Local:
    """One worker and its Redis, in memory. It reads no RECALLQ_* setting.

    Methods raise RecallqError for a wrong model, set or event. Threads may not share it.
    """

    def __init__(
        self,
        model: str | Model = _DEFAULTS["model"],
        learn: bool = _DEFAULTS["learn"],
        queue_size: int = _DEFAULTS["queue_size"],
    ) -> None:
        """`model` is a model's name, the path of a model file, or a model."""
        check_count(queue_size, "queue_size")
        loaded = load_model(model) if isinstance(model, str) else model
        self._rules = Rules(loaded, queue_size, _DEFAULTS["tolerance"], learn)
        self._catalogs: dict[str, Catalog] = {}
        self._learners: dict[str, Learner] = {}
        self._decks: dict[str, dict[str, Deck]] = defaultdict(dict)  # by user id and set id
        self._next_offset = 0

    def define_set(
        self, set_id: str, terms: Sequence[str], directions: Sequence[str] = ("forward",)
    ) -> None:
        """Create a set, or replace its terms."""
        definition = definition_of(set_id, terms, directions)
        self._catalog(definition.set_id).define(definition)

    def apply(self, events: Iterable[Mapping[str, Any]], now: float) -> None:
        """Apply native events, as if they were published at `now` in this order.

        If any is invalid, none is applied. If one passes a deck's limits, the others are.
        """
        stamp = round(now * MICROSECONDS)
        arrivals = [
            Arrival(event_from_fields(dict(fields), stamp), partition=0, offset=offset, stamp=stamp)
            for offset, fields in enumerate(events, self._next_offset)
        ]
        self._next_offset += len(arrivals)

        lessons: list[Lessons] = []
        refused: list[RefusedEvent] = []
        for task in tasks_for_arrivals(arrivals):
            if task.erasure:
                self._erase(task.erasure, now)
            else:
                report = self._update(task, now)
                lessons += report.lessons
                refused += report.refused
        self._learn(lessons)
        for _, error in refused:
            raise error

    def next_questions(
        self,
        user_id: str,
        set_id: str,
        count: int | None = None,
        *,
        exclude: Collection[str] = (),
        now: float,
    ) -> list[Question]:
        """The first `count` cards of the queue, or all of it, without the terms in `exclude`."""
        check_count(count)
        deck = self._decks[user_id].get(set_id)
        if deck is None:
            return []
        queue = self._rank(deck, now)
        cards = zip(queue.members, queue.scores, strict=True)
        return choose_questions([question_of(set_id, *card) for card in cards], count, exclude)

    def weakest(self, user_id: str, count: int = 10, *, now: float) -> list[Question]:
        """The weakest queued cards across all of a learner's sets."""
        check_count(count)
        questions = []
        for set_id in self.sets(user_id):
            questions += self.next_questions(user_id, set_id, count, now=now)
        return sorted(questions, key=lambda question: question.recall)[:count]

    def sets(self, user_id: str) -> list[str]:
        """The ids of the sets in which the learner has a deck."""
        return sorted(self._decks[user_id])

    def progress(self, user_id: str, set_id: str, *, now: float) -> Progress | None:
        """None if the learner has no deck for the set."""
        deck = self._decks[user_id].get(set_id)
        if deck is None:
            return None
        return progress_of(status_of(deck, self._rank(deck, now), self._rules.model.model, now))

    def explain(self, user_id: str, set_id: str, *, now: float) -> list[dict[str, Any]]:
        """Every card of a deck, weakest first, as `recallq explain --json` lists them."""
        deck = self._decks[user_id].get(set_id)
        if deck is None:
            return []
        return explain(deck, self._rules.model, self._ability(user_id), scoring_time(deck, now))

    def _update(self, task: Task, now: float) -> Report:
        decks = self._decks[task.user_id]
        inputs = []
        for set_id, arrivals in task.decks.items():
            deck = decks.get(set_id) or self._fold(task.user_id, set_id, b"")
            deck.catalog.include(each.event.term_id for each in arrivals if each.event.kind != OPEN)
            inputs.append(DeckInput(deck, arrivals, horizon=0.0))  # Nothing is ever refreshed.
        change = update(self._learner(task.user_id), inputs, self._rules, now)
        self._learners[task.user_id] = change.learner
        decks.update({deck.log.set_id: deck for deck in change.decks if deck.log.size})
        return change.report

    def _erase(self, erasure: Arrival, now: float) -> None:
        user_id = erasure.event.user_id
        decks = self._decks[user_id]
        logs = {set_id: deck.log.data for set_id, deck in decks.items()}
        erased = erase(self._learner(user_id), logs, erasure, now)
        self._learners[user_id] = erased.learner
        for set_id, data in erased.logs.items():
            del decks[set_id]
            if data:
                decks[set_id] = self._fold(user_id, set_id, data)

    def _learn(self, lessons: list[Lessons]) -> None:
        model = self._rules.model
        if lessons and self._rules.learn and isinstance(model, LearningModel):
            table = table_of(lessons)
            regrade(gains_of(lessons, table), self._catalogs.get)
            self._rules = replace(self._rules, model=model.learn(table))

    def _rank(self, deck: Deck, now: float) -> Queue:
        return rank(deck, self._rules, self._ability(deck.log.user_id), now, horizon=0.0)

    def _ability(self, user_id: str) -> float:
        return ability_of(self._learner(user_id), self._rules.model, self._rules.learn)

    def _fold(self, user_id: str, set_id: str, data: bytes) -> Deck:
        return fold_log(self._catalog(set_id), *read_log(user_id, set_id, data), self._rules.model)

    def _learner(self, user_id: str) -> Learner:
        return self._learners.get(user_id) or Learner(user_id)

    def _catalog(self, set_id: str) -> Catalog:
        if set_id not in self._catalogs:
            self._catalogs[set_id] = Catalog(set_id, None, self._rules.model)
        return self._catalogs[set_id]
