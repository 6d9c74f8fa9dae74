"""Merging events into decks, in any order and any number of times, with the same result.

An event that is the deck's latest and has a new id is one more step of the fold. Anything else
(a late answer, a repeated id, an undo, another model) refolds the terms that it affects.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recallq.events.event import (
    ANSWER,
    MAX_TERMS_PER_DECK,
    OPEN,
    UNDO,
    UNDO_PREFIX,
    Event,
)
from recallq.models.protocol import Answers, Ints, State
from recallq.study.answer_log import fold_order
from recallq.study.deck import RECENT_EVENTS, Deck
from recallq.study.records import Record, encode_records
from recallq.study.refold import refold
from recallq.study.rows import RowFormat, take
from recallq.study.steps import (
    ROW_BITS,
    ROW_MASK,
    ChangedRows,
    Steps,
    answers_of,
    as_answers,
    columns_of,
    take_steps,
)

_NO_ROW = -1  # for an open, and for a term that the deck has no room for


class Merged(NamedTuple):
    """The first five list the new answers that count, oldest first."""

    decks: list[Deck]
    rows: Ints  # in those decks
    events: list[Event]
    answers: Answers
    before: State  # the model's state ahead of each
    changed: ChangedRows
    duplicates: list[Event]
    late: list[Event]
    refused: list[Event]  # they would take a deck past MAX_TERMS_PER_DECK


def merge(
    decks: Sequence[Deck], events: Sequence[Event], places: Sequence[int], row_format: RowFormat
) -> Merged:
    """Bring distinct decks up to date with events of any kind but `erase`.

    `places` gives each event's deck, as a position in `decks`.
    """
    if len(set(places)) < len(places):
        keys = list(map(fold_order, events))
        order = sorted(range(len(events)), key=keys.__getitem__)
        events, places = [events[i] for i in order], [places[i] for i in order]
    return _Merge(decks, row_format).run(events, places)


class _Merge:
    """Collects the steps of many decks, so that the model takes them all as one array."""

    def __init__(self, decks: Sequence[Deck], row_format: RowFormat) -> None:
        self.decks = decks
        self.row_format = row_format
        self.others: dict[int, list[tuple[Event, Record]]] = defaultdict(list)  # by place
        self.behind: set[Event] = set()  # those of the others that precede an earlier batch's
        self.restarts: dict[int, str] = {}  # rows that start from nothing, and their terms
        self.renumbered: list[int] = []  # rows whose turn has been set
        self.duplicates: list[Event] = []
        self.late: list[Event] = []
        self.refused: list[Event] = []

    def run(self, events: Sequence[Event], places: Sequence[int]) -> Merged:
        steps = self._log(events, places)
        fingerprint = self.row_format.fingerprint
        for place, deck in enumerate(self.decks):
            if deck.folded_by != fingerprint:
                self.others.setdefault(place, [])
        if self.others:
            steps = self._refold(steps)
        before, changed = take_steps(
            self.decks, steps, self.restarts, self.renumbered, self.row_format
        )

        new = np.flatnonzero(steps.is_new)
        new = new[np.argsort(steps.answers["at"][new], kind="stable")]
        events, answers, rows, *_ = steps.only(new)
        decks = list(map(self.decks.__getitem__, (rows >> ROW_BITS).tolist()))
        outcomes = self.duplicates, self.late, self.refused
        state = take(before, new)["state"]
        return Merged(decks, rows & ROW_MASK, list(events), answers, state, changed, *outcomes)

    def _log(self, events: Sequence[Event], places: Sequence[int]) -> Steps:
        """Log the events that follow their deck's last, and set the others aside."""
        columns, decks = columns_of(events), list(map(self.decks.__getitem__, places))
        ids, times, terms = columns["event_id"], columns["at"], columns["term_id"]
        rows = [deck.row_of.get(term, _NO_ROW) for deck, term in zip(decks, terms, strict=True)]
        if _NO_ROW in rows:
            rows = list(map(self._row, places, events))
        answers, row = answers_of(columns), np.array(rows, int)
        records, names = encode_records(row.clip(0), ids, times, answers, columns["source"])

        # The batch is in order, so its events need only be later than those of earlier batches.
        follows = np.array(times, int) > np.array([deck.latest_at for deck in decks], int)
        follows &= (answers["kind"] < UNDO) & (row != _NO_ROW)
        turns = []  # -1 for an event that is not a step
        each = zip(decks, follows.tolist(), events, rows, records, names, strict=True)
        for deck, is_next, event, own_row, record, name in each:
            if is_next and deck.log.add_new(own_row, record, name):
                deck.latest_at = event.at
                deck.turns += event.kind == ANSWER
                turns.append(deck.turns)
                deck.recent.append(event.event_id)
            else:
                self._set_aside(places[len(turns)], event, own_row, record)
                turns.append(-1)
            if len(deck.recent) > RECENT_EVENTS:
                del deck.recent[0]

        turn, is_answer = np.array(turns, int), answers["kind"] == ANSWER
        row |= np.array(places, int) << ROW_BITS
        steps = Steps(events, answers, row, turn * is_answer, is_answer)
        return steps if turn.min(initial=0) >= 0 else steps.only(np.flatnonzero(turn >= 0))

    def _row(self, place: int, event: Event) -> int:
        """The row of the event's term, which is added if it is new."""
        deck, term = self.decks[place], event.term_id
        if term in deck.row_of:
            return deck.row_of[term]
        if event.kind == OPEN or (row := len(deck.slots)) >= MAX_TERMS_PER_DECK:
            return _NO_ROW
        if not row:
            deck.folded_by = self.row_format.fingerprint
        deck.add_term(term)
        deck.rows += bytes(self.row_format.width)
        self.restarts[place << ROW_BITS | row] = term
        return row

    def _set_aside(self, place: int, event: Event, row: int, record: bytes) -> None:
        deck = self.decks[place]
        if event.kind == OPEN:
            deck.open(event)
        elif row == _NO_ROW:
            self.refused.append(event)
            return
        else:
            self.others[place].append((event, Record(row, event.at, record)))
            if event.at < deck.latest_at:
                self.behind.add(event)
        deck.recent.append(UNDO_PREFIX * (event.kind == UNDO) + event.event_id)

    def _refold(self, steps: Steps) -> Steps:
        """The steps, with those of each deck that has other events worked out afresh."""
        place = steps.row >> ROW_BITS
        is_redone = np.isin(place, list(self.others))
        logged: dict[int, list[Event]] = defaultdict(list)
        for position in np.flatnonzero(is_redone).tolist():
            logged[place.item(position)].append(steps.events[position])
        redone = [step for each in self.others for step in self._refold_deck(each, logged[each])]
        steps = steps.only(np.flatnonzero(~is_redone))
        if not redone:
            return steps
        events, rows, is_new = zip(*redone, strict=True)
        turns = np.zeros(len(rows), int)
        return steps.then(
            Steps(events, as_answers(events), np.array(rows), turns, np.array(is_new))
        )

    def _refold_deck(self, place: int, logged: list[Event]) -> list[tuple[Event, int, bool]]:
        deck, base = self.decks[place], place << ROW_BITS
        whole = deck.folded_by != self.row_format.fingerprint
        if whole:
            deck.folded_by, deck.outline_changed = self.row_format.fingerprint, True
            deck.rows = bytearray(len(deck.slots) * self.row_format.width)
        deck.turns -= sum(event.kind == ANSWER for event in logged)
        result = refold(deck, logged, self.others[place], whole)
        deck.turns = result.turns
        if result.turn_of:
            deck.shortlist = None  # with the turns renumbered, a parked term may be resting
        self.duplicates += result.duplicates
        self.late += [event for event in result.new if event in self.behind]
        self.restarts.update({base | deck.row_of[term]: term for term in result.restarts})
        renumbered = [deck.row_of[term] for term in result.turn_of]
        self.row_format.read(deck.rows)["turn"][renumbered] = list(result.turn_of.values())
        self.renumbered += [base | row for row in renumbered]
        return [(event, base | deck.row_of[event.term_id], new) for event, new in result.steps]
