"""A log's events as columns, which take less memory than the events themselves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Final

import numpy as np

from recallq.events.event import Event
from recallq.models.answers import as_answers
from recallq.models.protocol import ANSWER_DTYPE, Ints

_CHUNK: Final = 1024  # So many events fit in the processor's cache.


class EventTable:
    """`is_event` has an item for each row of the log, and the other columns one for each event.

    A row that is None is no event. Exams are not kept.
    """

    def __init__(self, rows: Iterable[Event | None]) -> None:
        # Each gives the next free number to a key that it has not seen.
        learner_of: dict[str, int] = defaultdict(count().__next__)
        term_of: dict[tuple[str, str], int] = defaultdict(count().__next__)

        self._ids: list[str] = []
        self._sources: list[str] = []
        is_event: list[bool] = []
        learners: list[int] = []
        terms: list[int] = []
        answers = [np.empty(0, ANSWER_DTYPE)]
        times = [np.empty(0, int)]
        for chunk in _chunks(rows):
            is_event += [row is not None for row in chunk]
            events = [row for row in chunk if row is not None]
            self._ids += [event.event_id for event in events]
            self._sources += [event.source for event in events]
            learners += [learner_of[event.user_id] for event in events]
            terms += [term_of[event.set_id, event.term_id] for event in events]
            answers.append(as_answers(events))
            times.append(np.array([event.at for event in events], int))

        self.is_event = np.array(is_event, bool)
        self.answers = np.concatenate(answers)
        self.id_hash = np.fromiter(map(hash, self._ids), int)
        self.learner = np.array(learners, int)
        self.term = np.array(terms, int)
        self._microseconds = np.concatenate(times)
        self._user_ids = list(learner_of)
        self._terms = list(term_of)

    def events(self, positions: Ints) -> list[Event]:
        """Return the events at these positions."""
        columns = zip(
            positions.tolist(),
            self.learner[positions].tolist(),
            self.term[positions].tolist(),
            self._microseconds[positions].tolist(),
            self.answers.take(positions).tolist(),
            strict=True,
        )
        events = []
        for position, learner, term, at, answer in columns:
            set_id, term_id = self._terms[term]
            _, kind, direction, question_type, choices, score, grade, trials = answer
            event = Event(
                kind=kind,
                user_id=self._user_ids[learner],
                set_id=set_id,
                term_id=term_id,
                event_id=self._ids[position],
                at=at,
                direction=direction,
                question_type=question_type,
                choices=choices,
                score=score,
                grade=grade,
                trials=trials,
                source=self._sources[position],
            )
            events.append(event)
        return events


def _chunks(rows: Iterable[Event | None]) -> Iterator[list[Event | None]]:
    unread = iter(rows)
    while chunk := list(islice(unread, _CHUNK)):
        yield chunk
