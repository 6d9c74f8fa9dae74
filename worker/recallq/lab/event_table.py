"""A log's events as columns, which take less memory than tuples."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recallq.events.event import Event
from recallq.models.protocol import Ints
from recallq.study.steps import answers_of, columns_of

Key = TypeVar("Key", bound=Hashable)

_CHUNK = 1024  # events that fit in the processor's cache
_NO_EXAM = 0


class EventTable:
    """The columns have an item per event. A row that is None has none; an exam is not kept."""

    def __init__(self, rows: Iterable[Event | None]) -> None:
        users: dict[str, int] = defaultdict(count().__next__)
        terms: dict[tuple[str, str], int] = defaultdict(count().__next__)
        self._ids: list[str] = []
        self._sources: list[str] = []
        chunks: list[tuple[NDArray[Any], ...]] = []
        unread = iter(rows)
        while (some := list(islice(unread, _CHUNK))) or not chunks:
            columns = columns_of(list(filter(None, some)))
            self._ids += columns["event_id"]
            self._sources += columns["source"]
            chunks.append(
                (
                    np.fromiter(map(bool, some), bool),
                    answers_of(columns),
                    np.array(columns["at"], int),
                    np.fromiter(map(hash, columns["event_id"]), int),
                    _numbered(users, columns["user_id"]),
                    _numbered(terms, zip(columns["set_id"], columns["term_id"], strict=True)),
                )
            )
        self.is_event, self.answers, self._at, self.id_hash, self.learner, self.term = map(
            np.concatenate, zip(*chunks, strict=True)
        )
        self._users, self._terms = list(users), list(terms)

    def events(self, positions: Ints) -> list[Event]:
        answers = self.answers.take(positions)
        columns = (self.learner[positions], self.term[positions], positions, self._at[positions])
        content = answers[["direction", "question_type", "choices", "score", "grade", "trials"]]
        rows = zip(
            *(column.tolist() for column in (answers["kind"], *columns, content)), strict=True
        )
        events = []
        for kind, learner, term, place, at, rest in rows:
            ids = self._users[learner], *self._terms[term], self._ids[place]
            events.append(Event._make((kind, *ids, at, *rest, _NO_EXAM, self._sources[place])))
        return events


def _numbered(number: dict[Key, int], keys: Iterable[Key]) -> Ints:
    return np.fromiter(map(number.__getitem__, keys), int)
