"""Folding events into the rows of many decks, which the model takes as one array."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recallq.events.event import MICROSECONDS, Event
from recallq.models.fold import fold
from recallq.models.protocol import ANSWER_DTYPE, Answers, Bools, Ints, State
from recallq.study.deck import Deck
from recallq.study.rows import RowFormat, take

ROW_BITS = 20  # a row of the batch is named by its deck's place and its own, in one integer
ROW_MASK = (1 << ROW_BITS) - 1

Columns = dict[str, Sequence[Any]]  # of events, by field


class Steps(NamedTuple):
    """Events to fold, in order."""

    events: Sequence[Event]
    answers: Answers
    row: Ints  # named for the batch
    turn: Ints  # 0 to leave the row's as it is
    is_new: Bools  # whether it is an answer that has not been folded before

    def only(self, kept: Ints) -> "Steps":
        events = list(map(self.events.__getitem__, kept.tolist()))
        columns: Any = (column[kept] for column in self[2:])
        return Steps(events, take(self.answers, kept), *columns)

    def then(self, more: "Steps") -> "Steps":
        columns: Any = map(np.concatenate, zip(self[1:], more[1:], strict=True))
        return Steps([*self.events, *more.events], *columns)


class ChangedRows(NamedTuple):
    place: Ints  # the deck's
    start: Ints  # in the deck's rows, in bytes
    data: list[bytes]


def as_answers(events: Sequence[Event]) -> Answers:
    return answers_of(columns_of(events))


def columns_of(events: Sequence[Event]) -> Columns:
    columns = zip(*events, strict=True) if events else [()] * len(Event._fields)
    return dict(zip(Event._fields, columns, strict=True))


def answers_of(columns: Columns) -> Answers:
    answers = np.empty(len(columns["at"]), ANSWER_DTYPE)
    for name in ANSWER_DTYPE.names or ():
        answers[name] = columns[name]
    answers["at"] /= MICROSECONDS
    return answers


def take_steps(
    decks: Sequence[Deck],
    steps: Steps,
    restarts: Mapping[int, str],
    also_changed: Sequence[int],
    row_format: RowFormat,
) -> tuple[State, ChangedRows]:
    """Returns the row before each step, and the rows that have changed, deck by deck.

    `restarts` are the rows to start from nothing, with their terms.
    """
    others = np.array([*restarts, *also_changed], int)
    named, row = np.unique(np.concatenate([steps.row, others]), return_inverse=True)
    row, restarted = row[: len(steps.row)], row[len(steps.row) :][: len(restarts)]
    place, width = named >> ROW_BITS, row_format.width
    start = (named & ROW_MASK) * width
    owners = list(map(decks.__getitem__, place.tolist()))
    spans = list(map(slice, start.tolist(), (start + width).tolist()))

    stored = [deck.rows[span] for deck, span in zip(owners, spans, strict=True)]
    rows = row_format.read(bytearray().join(stored))
    if restarts:
        row_format.restart(rows, restarted, list(restarts.values()))
    before = fold(row_format.update, rows, row, steps.answers)
    np.maximum.at(rows["turn"], row, steps.turn.astype(np.uint32))
    changed = ChangedRows(place, start, rows.view(f"V{width}").tolist())
    for deck, span, data in zip(owners, spans, changed.data, strict=True):
        deck.rows[span] = data
        if deck.shortlist:
            deck.shortlist.wake(span.start // width)
    return before, changed
